# MyBank with Weir, Postgres and Redis. docs/deployment.md says how to start it and what to try.
# The profile "cluster" is two gateways on three Kafka brokers; see docs/scaling.md.
# Nothing here uses TLS, so ports are published on loopback only.
name: weir

services:
  postgres:
    image: postgres:17
    # The limit on a slot's WAL keeps a stopped Weir from filling the disk.
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_DB: mybank
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mybank}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5433}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first-run server listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=postgres, --dbname=mybank]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, -u, "redis://127.0.0.1:6379", ping]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    build: .
    command: [migrate]
    environment:
      WEIR_POSTGRES: &database postgres://postgres:${POSTGRES_PASSWORD:-mybank}@postgres:5432/mybank?sslmode=disable
    depends_on:
      postgres: {condition: service_healthy}

  weir:
    build: .
    command: [serve, --config, /etc/weir/mybank.yaml]
    environment:
      MYBANK_POSTGRES: *database
      WEIR_REDIS: redis://redis:6379
      # A published port reaches a container from outside its loopback.
      WEIR_LISTEN: 0.0.0.0:8080
      WEIR_ADMIN_TOKEN: &token ${WEIR_ADMIN_TOKEN:?put a secret of 16 or more characters in .env, as docs/deployment.md shows}
    ports: ["127.0.0.1:${WEIR_PORT:-8080}:8080"]
    volumes: ["weir:/var/lib/weir"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck: &ready
      test: [CMD, curl, --fail, --silent, --show-error, "http://127.0.0.1:8080/readyz"]
      interval: 2s
      retries: 30
    # Longer than --shutdown-timeout.
    stop_grace_period: 30s
    restart: unless-stopped

  kafka-1: &kafka
    profiles: [cluster]
    image: apache/kafka:3.8.0
    environment: &kafka-settings
      KAFKA_NODE_ID: "1"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:9092
      CLUSTER_ID: d2Vpci1leGFtcGxlLWlkMQ
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data/log
      KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
      KAFKA_MIN_INSYNC_REPLICAS: "2"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes: ["kafka-1:/var/lib/kafka/data"]
    healthcheck:
      # A broker opens this port once the controllers have let it in.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/9092"]
      interval: 2s
      retries: 60
    restart: unless-stopped

  kafka-2:
    <<: *kafka
    environment:
      <<: *kafka-settings
      KAFKA_NODE_ID: "2"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:9092
    volumes: ["kafka-2:/var/lib/kafka/data"]

  kafka-3:
    <<: *kafka
    environment:
      <<: *kafka-settings
      KAFKA_NODE_ID: "3"
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:9092
    volumes: ["kafka-3:/var/lib/kafka/data"]

  gateway-1: &gateway
    profiles: [cluster]
    build: .
    command: [serve]
    environment:
      WEIR_KAFKA: kafka-1:9092,kafka-2:9092,kafka-3:9092
      WEIR_REDIS: redis://redis:6379
      WEIR_LISTEN: 0.0.0.0:8080
      WEIR_ADMIN_TOKEN: *token
    ports: ["127.0.0.1:8081:8080"]
    depends_on:
      kafka-1: {condition: service_healthy}
      kafka-2: {condition: service_healthy}
      kafka-3: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck: *ready
    stop_grace_period: 30s
    restart: unless-stopped

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8082:8080"]

volumes:
  kafka-1:
  kafka-2:
  kafka-3:
  postgres:
  redis:
  weir:
