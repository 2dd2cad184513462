# Scrapes a Weir on this machine: prometheus --config.file=examples/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-rules.yml

scrape_configs:
  - job_name: weir
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # With authentication on, give it a token that has "monitor": true.
    # authorization:
    #   credentials_file: /etc/prometheus/weir-token
