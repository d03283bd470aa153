"""A Celery application whose one task notes its argument in Redis. `python celery_app.py FROM TO` sends tasks."""
import os
import sys

import redis
from celery import Celery

url = os.environ["REDIS_URL"]
app = Celery("celery_app", broker=url, backend=url)
client = redis.Redis.from_url(url)


@app.task(name="note", acks_late=True)
def note(number):
    client.rpush("noted", number)
    return 2 * number


if __name__ == "__main__":
    numbers = range(int(sys.argv[1]), int(sys.argv[2]))
    results = [note.apply_async([number], priority=number % 10) for number in numbers]
    print(sum(result.get(timeout=60) for result in results))
