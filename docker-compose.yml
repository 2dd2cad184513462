# MyBank with Weir, Postgres and Redis. docs/deployment.md says how to start it and what to try.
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
      WEIR_ADMIN_TOKEN: ${WEIR_ADMIN_TOKEN:?put a secret of 16 or more characters in .env, as docs/deployment.md shows}
    ports: ["127.0.0.1:${WEIR_PORT:-8080}:8080"]
    volumes: ["weir:/var/lib/weir"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --show-error, "http://127.0.0.1:8080/readyz"]
      interval: 2s
      retries: 30
    # Longer than --shutdown-timeout.
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  postgres:
  redis:
  weir:
