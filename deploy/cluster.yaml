name: main
nodes:
  - { id: redis-1, url: 'redis-1:6379', passwordFrom: 'env:SLOTWISE_NODE_PASSWORD' }
  - { id: redis-2, url: 'redis-2:6379', passwordFrom: 'env:SLOTWISE_NODE_PASSWORD' }
  - { id: redis-3, url: 'redis-3:6379', passwordFrom: 'env:SLOTWISE_NODE_PASSWORD' }
