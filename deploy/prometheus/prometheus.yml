# Prometheus for the Compose stack. Elsewhere, copy the job and load alerts.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: driftcr
    static_configs:
      - targets: [driftcr:8471]
        # Where alerts link to: the address in a browser, outside the stack.
        labels: {page: "http://127.0.0.1:8471/"}

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]
