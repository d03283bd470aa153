# Two coordinators on one PostgreSQL database, and the three nodes of compose.yaml. Services give the SDK both
# addresses: http://coordinator-1:7070 and http://coordinator-2:7070. In production, give each its own machine.
#
#   export REDIS_PASSWORD=$(openssl rand -hex 16) SLOTWISE_ADMIN_TOKEN=$(openssl rand -hex 24)
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f deploy/compose.standby.yaml up --detach --wait
#   docker compose -f deploy/compose.standby.yaml exec coordinator-1 slotwise apply /etc/slotwise/cluster.yaml
name: slotwise-standby

x-coordinator: &coordinator
  build: { context: .., dockerfile: deploy/Dockerfile }
  environment:
    SLOTWISE_ADMIN_TOKEN: ${SLOTWISE_ADMIN_TOKEN:?set SLOTWISE_ADMIN_TOKEN}
    SLOTWISE_DATABASE: postgres://slotwise@postgres/slotwise
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    SLOTWISE_NODE_PASSWORD: ${REDIS_PASSWORD}
  volumes: ['./cluster.yaml:/etc/slotwise/cluster.yaml:ro']
  depends_on:
    postgres: { condition: service_healthy }
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7070/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 5s
  stop_grace_period: 30s
  restart: unless-stopped

services:
  redis-1: { extends: { file: compose.yaml, service: redis-1 } }
  redis-2: { extends: { file: compose.yaml, service: redis-2 } }
  redis-3: { extends: { file: compose.yaml, service: redis-3 } }
  postgres:
    image: postgres:17
    environment: { POSTGRES_USER: slotwise, POSTGRES_PASSWORD: '${POSTGRES_PASSWORD}' }
    volumes: ['postgres:/var/lib/postgresql/data']
    healthcheck: { test: 'pg_isready --host 127.0.0.1 --username slotwise', interval: 2s, start_period: 1m }
    restart: unless-stopped
  coordinator-1:
    <<: *coordinator
    command: [serve, --data, /data, --host, 0.0.0.0, --allow-plaintext, --advertise, 'http://coordinator-1:7070']
    ports: ['127.0.0.1:7070:7070']
  coordinator-2:
    <<: *coordinator
    command: [serve, --data, /data, --host, 0.0.0.0, --allow-plaintext, --advertise, 'http://coordinator-2:7070']
    ports: ['127.0.0.1:7071:7070']

volumes:
  postgres:
  redis-1:
  redis-2:
  redis-3:
