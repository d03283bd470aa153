# A coordinator and three nodes on one private network. Services that use the SDK join that network.
#
#   export REDIS_PASSWORD=$(openssl rand -hex 16) SLOTWISE_ADMIN_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose.yaml up --detach --wait
#   docker compose -f deploy/compose.yaml exec coordinator slotwise apply /etc/slotwise/cluster.yaml
name: slotwise

x-node: &node
  image: redis:7.0
  command: [redis-server, --appendonly, 'yes', --requirepass, '${REDIS_PASSWORD:?set REDIS_PASSWORD}']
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
    restart: unless-stopped

volumes:
  coordinator:
  redis-1:
  redis-2:
  redis-3:
