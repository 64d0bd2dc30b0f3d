# For docker-compose.yml, which mounts this folder at /etc/prometheus.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lapse
    static_configs:
      - targets: ["api:8080"]
    # One address for each replica, however far the service is scaled.
    dns_sd_configs:
      - {names: [consumer], type: A, port: 8080, refresh_interval: 15s}
