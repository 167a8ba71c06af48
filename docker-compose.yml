# Demur on an NVIDIA GPU, watched by Prometheus, Alertmanager and Grafana. See docs/deployment.md.
# Without a GPU: docker compose -f docker-compose.yml -f docker-compose.cpu.yml up
name: demur

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  demur:
    <<: *confined
    image: demur:0.2.0-gpu
    build:
      context: .
      target: gpu
    # Never pulled, and rebuilt when the checkout has changed.
    pull_policy: build
    init: true
    read_only: true
    tmpfs: [/tmp]
    # Longer than a request's deadline, so that every accepted request can finish.
    stop_grace_period: 40s
    environment:
      # Set it empty to keep nothing.
      - DEMUR_STORE=${DEMUR_STORE-/store/demur.db}
      # Each of the others comes from the shell or .env, and is left unset if neither has it.
      - DEMUR_MODEL_FILE
      - DEMUR_NAME
      - DEMUR_DEFAULT
      - DEMUR_RELOAD
      - DEMUR_DEVICE
      - DEMUR_WORKERS
      - DEMUR_THREADS
      - DEMUR_API_KEYS
      - DEMUR_API_KEYS_FILE
      - DEMUR_REVIEW_KEYS
      - DEMUR_REVIEW_KEYS_FILE
      - DEMUR_WHEN_BROKEN
      - DEMUR_AUDIT_SHARE
      - DEMUR_STORE_INPUTS
      - DEMUR_STORE_REQUIRED
      - DEMUR_RETAIN_DAYS
      - DEMUR_MAX_BODY_BYTES
      - DEMUR_MAX_INSTANCES
      - DEMUR_MAX_QUEUE
      - DEMUR_MAX_QUEUE_BYTES
      - DEMUR_MAX_CONNECTIONS
      - DEMUR_DEADLINE_SECONDS
      - DEMUR_LOG_FORMAT
      - DEMUR_ACCESS_LOG
      # For a fallback's key_env.
      - LLM_KEY
    ports:
      - ${DEMUR_BIND:-127.0.0.1}:${DEMUR_PORT:-8000}:8000
    volumes:
      # The folder and not the file: a mounted file never sees itself replaced by a rename.
      - type: bind
        source: ${DEMUR_MODEL_DIR:-./demur/demo}
        target: /models
        read_only: true
        bind:
          create_host_path: false
      - store:/store
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://localhost:${PROMETHEUS_PORT:-9090}
    ports:
      - ${PROMETHEUS_BIND:-127.0.0.1}:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://localhost:${ALERTMANAGER_PORT:-9093}
    ports:
      - ${ALERTMANAGER_BIND:-127.0.0.1}:${ALERTMANAGER_PORT:-9093}:9093
    volumes:
      - ./deploy/alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:13.2.1
    environment:
      # grafana.ini creates no administrator. Choosing a password overrides that; an empty variable doesn't.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: ${GRAFANA_ADMIN_PASSWORD:+false}
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_AUTH_ANONYMOUS_ENABLED: ${GRAFANA_ANONYMOUS:-true}
    ports:
      - ${GRAFANA_BIND:-127.0.0.1}:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./deploy/grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/providers:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  traffic:
    <<: *confined
    profiles: [traffic]
    image: demur:0.2.0-traffic
    build:
      context: .
      target: cpu
    pull_policy: build
    init: true
    read_only: true
    restart: "no"
    command: [demur, traffic, --url, "http://demur:8000"]
    environment: [DEMUR_API_KEYS]
    healthcheck:
      disable: true
    depends_on:
      demur:
        condition: service_healthy

volumes:
  store:
  prometheus:
  alertmanager:
  grafana:
