# The job is named after the service: driftcr, and driftcr-sketch for workers.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: driftcr
spec:
  selector:
    matchLabels: {app.kubernetes.io/part-of: driftcr}
  endpoints:
    - port: http
      interval: 15s
      # The pod's name outlasts its address, so a restart does not raise every alert anew.
      relabelings:
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
          targetLabel: instance
          action: replace
        # Where alerts link to. This address works wherever `kubectl proxy` runs; if the page has
        # an Ingress, put that here.
        - sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /pods/
          targetLabel: page
          replacement: http://127.0.0.1:8001/api/v1/namespaces/${1}:8471/proxy/
          action: replace
