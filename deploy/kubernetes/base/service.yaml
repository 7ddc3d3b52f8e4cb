apiVersion: v1
kind: Service
metadata:
  name: driftcr
  labels: {app.kubernetes.io/name: driftcr, app.kubernetes.io/part-of: driftcr}
spec:
  clusterIP: None
  # The page and the metrics matter most while the pod is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftcr}
  ports:
    - {name: http, port: 8471, targetPort: http}
