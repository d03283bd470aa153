# A coordinator and three nodes on one private network. Services that use the SDK join that network.
#
#   export REDIS_PASSWORD=$(openssl rand -hex 16) SLOTWISE_ADMIN_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --detach --wait
#   docker compose -f deploy/compose.yaml exec coordinator slotwise apply /etc/slotwise/cluster.yaml
#
# For other Redis clients, add the proxy. Its token is also their password.
#
#   export PROXY_TOKEN=$(docker compose -f deploy/compose.yaml exec -T coordinator slotwise token create proxy --role client --cluster main)
#   docker compose -f deploy/compose.yaml --profile proxy up --detach --wait
name: slotwise

x-node: &node
  image: redis:8
  command: [redis-server, --appendonly, 'yes', --requirepass, '${REDIS_PASSWORD:?set REDIS_PASSWORD}']
  environment: { REDISCLI_AUTH: '${REDIS_PASSWORD}' }
  healthcheck:
    # The seal switches `default` off on a server with an AOF, and slotwise-operator takes its place.
    test: redis-cli --user slotwise-operator ping | grep -q PONG || redis-cli ping | grep -q PONG
    interval: 5s
    start_period: 5m
  restart: unless-stopped

services:
  redis-1: { <<: *node, volumes: ['redis-1:/data'] }
  redis-2: { <<: *node, volumes: ['redis-2:/data'] }
  redis-3: { <<: *node, volumes: ['redis-3:/data'] }
  coordinator:
    build: { context: .., dockerfile: deploy/Dockerfile }
    command: [serve, --data, /data, --host, 0.0.0.0, --allow-plaintext, --allow-host, coordinator]
    environment:
      SLOTWISE_ADMIN_TOKEN: ${SLOTWISE_ADMIN_TOKEN:?set SLOTWISE_ADMIN_TOKEN}
      SLOTWISE_NODE_PASSWORD: ${REDIS_PASSWORD}
    ports: ['127.0.0.1:7070:7070']
    volumes: ['coordinator:/data', './cluster.yaml:/etc/slotwise/cluster.yaml:ro']
    depends_on: [redis-1, redis-2, redis-3]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:7070/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 5s
    # Requests under way get 10 s, and a freeze is undone after that.
    stop_grace_period: 30s
    restart: unless-stopped
  proxy:
    profiles: [proxy]
    build: { context: .., dockerfile: deploy/Dockerfile }
    command:
      [proxy, --cluster=main, --host=0.0.0.0, --allow-plaintext, --metrics-port=9380, --map-cache-file=/data/map.json]
    environment:
      SLOTWISE_URL: http://coordinator:7070
      SLOTWISE_TOKEN: ${PROXY_TOKEN:-}
    ports: ['127.0.0.1:6380:6380']
    volumes: ['proxy:/data']
    depends_on: [coordinator]
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9380/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 5s
    # Draining takes at most the command timeout and 5 s.
    stop_grace_period: 20s
    restart: unless-stopped

volumes:
  coordinator:
  proxy:
  redis-1:
  redis-2:
  redis-3:
