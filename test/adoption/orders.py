"""Passes numbered orders through two lists until standard input closes, and prints how many."""
import select
import sys

import redis

client = redis.Redis.from_url(sys.argv[1])
count = 0
while not select.select([sys.stdin], [], [], 0.005)[0]:
    client.lpush("orders:new", count)
    order = client.brpoplpush("orders:new", "orders:working", 5)
    client.pipeline().lrem("orders:working", 1, order).rpush("orders:done", order).execute()
    count += 1
print(count)
