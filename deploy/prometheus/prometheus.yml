global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The rules expect this job name. List every replica, not a load balancer in front of them.
  - job_name: demur
    static_configs:
      - targets: [demur:8000]
