"""An application with a Django cache and sessions, Celery chords and RQ jobs.

`frameworks.py URL DATABASES` leaves data and waiting jobs on the server at URL, and prints a line. It then reads the URL
to work through from standard input. The next line adds workers on a new host, with a new queue. At the end of the
input it waits for its jobs, stops the workers and prints how many rounds of work it sent.
"""
import json
import multiprocessing
import select
import sys
import time

import django
import redis
import rq
from celery import Celery, chord
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache

DATABASES = json.loads(sys.argv[2])
PAGES, SESSIONS, ROUNDS_BEFORE = 3000, 1000, 3
QUEUES = ["default", "video"]
app = Celery("frameworks")
clients = {}


def connect(server):
    urls = {name: f"{server}/{db}" for name, db in DATABASES.items()}
    caches = {name: {"BACKEND": "django_redis.cache.RedisCache", "TIMEOUT": 3600} for name in ["default", "sessions"]}
    caches["default"]["LOCATION"], caches["sessions"]["LOCATION"] = urls["cache"], urls["sessions"]
    settings.configure(CACHES=caches, SESSION_CACHE_ALIAS="sessions", SECRET_KEY="none")
    django.setup()
    app.conf.update(broker_url=urls["celery"], result_backend=urls["celery"], task_default_queue="default")
    clients.update({name: redis.Redis.from_url(urls[name]) for name in ["celery", "rq"]})


def note(system, number):
    clients[system].rpush(f"noted-by-{system}", number)
    return number


part = app.task(name="part", acks_late=True)(note)


@app.task(name="whole")
def whole(numbers, number):
    note("celery", number)
    return numbers


def send(round, queue):
    """Each round notes three numbers through Celery, and two through RQ."""
    jobs = rq.Queue(queue, connection=clients["rq"])
    first = jobs.enqueue("__main__.note", "rq", 2 * round)
    jobs.enqueue("__main__.note", "rq", 2 * round + 1, depends_on=first)
    parts = [part.s("celery", 3 * round + i).set(queue=queue, priority=3 * i) for i in range(2)]
    return chord(parts)(whole.s(3 * round + 2).set(queue=queue))


def page(number):
    return f"<p>Page {number}</p>" * 20


def leave_data(server):
    connect(server)
    cache.set_many({f"page:{number}": page(number) for number in range(PAGES)})
    for number in range(SESSIONS):
        session = SessionStore()
        session["user"] = number
        session.create()
    for round in range(ROUNDS_BEFORE):
        send(round, QUEUES[0])


def serve_request(round, session_key):
    numbers = [(round * 7 + i * 1001) % PAGES for i in range(3)]
    assert cache.get_many([f"page:{n}" for n in numbers]) == {f"page:{n}": page(n) for n in numbers}
    cache.delete_many([f"page:{n}" for n in numbers])
    for number in numbers:
        assert cache.add(f"page:{number}", page(number))
    with cache.lock("menus"):
        cache.set_many({f"menu:{round % 5}": round, "banner": round})
    assert cache.incr("banner") == round + 1
    session = SessionStore(session_key)
    assert session.get("round", ROUNDS_BEFORE - 1) == round - 1
    session["round"] = round
    session.cycle_key()
    session.save()
    return session.session_key


def work(system, host, queue, may_start):
    may_start.wait()
    if system == "celery":
        options = ["--pool", "solo", "--without-mingle", "--hostname", f"celery@{host}", "--queues", queue]
        app.worker_main(["--quiet", "worker", *options])
    else:
        rq.SimpleWorker([queue], name=host, connection=clients["rq"]).work(logging_level="ERROR")


def start(function, *args):
    process = multiprocessing.get_context("fork").Process(target=function, args=args, daemon=True)
    process.start()
    return process


def main():
    start(leave_data, sys.argv[1]).join()
    print("The data is there.", flush=True)
    connect(sys.stdin.readline().strip())
    # All workers are forked before this process has a connection that they could inherit.
    hosts = [("web-1", QUEUES[0], multiprocessing.Event()), ("7f3c9e1a52b8", QUEUES[1], multiprocessing.Event())]
    workers = [start(work, system, *host) for system in ["celery", "rq"] for host in hosts]
    hosts[0][2].set()
    round, session_key, queues, chords = ROUNDS_BEFORE, None, QUEUES[:1], []
    while True:
        if select.select([sys.stdin], [], [], 0.1)[0]:
            if not sys.stdin.readline():
                break
            hosts[1][2].set()
            queues = QUEUES
        session_key = serve_request(round, session_key)
        chords.append((round, send(round, queues[round % len(queues)])))
        round += 1
        while len(chords) > 2:
            sent, result = chords.pop(0)
            assert result.get(timeout=60) == [3 * sent, 3 * sent + 1]
    for _, result in chords:
        result.get(timeout=60)
    while clients["rq"].llen("noted-by-rq") < 2 * round:
        time.sleep(0.05)
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join()
    print(round)


main()
