apiVersion: 1
providers:
  - name: lapse
    type: file
    options:
      path: /var/lib/grafana/dashboards
