# The whole path on one machine, with a shift planted every few minutes:
#   docker compose -f deploy/compose.yaml up --build
# Nothing here is secured, so every port is on loopback.
name: driftcr

x-driftcr: &driftcr
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  volumes:
    - ./compose:/demo:ro
    - driftcr:/var/lib/driftcr

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 6
    ports: [127.0.0.1:9092:9092]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, kafka:19092, --list]
      interval: 15s
      timeout: 15s
      retries: 10

  fit:
    <<: *driftcr
    entrypoint: [sh, -ec]
    command:
      - |
        python /demo/shuttle.py labelled > labelled.csv
        driftcr fit labelled.csv --label class -o shuttle.ref
    healthcheck: {disable: true}

  producer:
    <<: *driftcr
    entrypoint: [python, /demo/shuttle.py]
    command: [produce, kafka:19092, shuttle]
    healthcheck: {disable: true}
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}

  driftcr:
    <<: *driftcr
    command: [run, --config, /demo/driftcr.toml]
    ports: [127.0.0.1:8471:8471]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      fit: {condition: service_completed_successfully}
      producer: {condition: service_started}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: [127.0.0.1:9090:9090]
    volumes: [./prometheus:/etc/prometheus:ro]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: [127.0.0.1:9093:9093]
    volumes:
      - ./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ./prometheus/slack.tmpl:/etc/alertmanager/slack.tmpl:ro

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/driftcr/dashboards/driftcr-class-mix.json
    ports: [127.0.0.1:3000:3000]
    volumes:
      - ./compose/grafana/datasource.yml:/etc/grafana/provisioning/datasources/driftcr.yml:ro
      - ./compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/driftcr.yml:ro
      - ../dashboards:/etc/driftcr/dashboards:ro

volumes:
  driftcr:
  kafka:
