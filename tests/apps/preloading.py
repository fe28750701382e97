"""A web server in the manner of `gunicorn --preload`: it uses its app, and then forks workers.

Each child serves requests from many threads, and every request is the same bytes in every child.
"""

import asyncio
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

from tests.apps import actors

PATIENCE = 60


def serve(app, counter, threads):
    def request(number):
        assert app.enqueue("echo", [number]).result(PATIENCE) == [[number], {}]
        return counter.using(timeout=PATIENCE).ask("add")

    with ThreadPoolExecutor(threads) as pool:
        counts = list(pool.map(request, range(threads)))
    for _ in range(2):
        counts.append(asyncio.run(counter.using(timeout=PATIENCE).aask("add")))
    os.write(1, "".join(f"{count}\n" for count in counts).encode())


def fork(work):
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def main(url, realm, children, threads):
    app = actors.make(url, realm, deadline=PATIENCE)
    counter = app.spawn(actors.Actor())
    serve(app, counter, 1)
    pids = [fork(lambda: serve(app, counter, int(threads))) for _ in range(int(children))]
    serve(app, counter, 1)
    sys.exit(sum(os.waitpid(pid, 0)[1] != 0 for pid in pids))


if __name__ == "__main__":
    main(*sys.argv[1:])
