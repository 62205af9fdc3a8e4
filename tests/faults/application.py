"""The application that serves the handlers. Its attempts behave, and record themselves, as job.sh does.

Arguments: the trial's folder, and the worker's slots.
"""

import os
import random
import sys
import time

from quorate import Context, Worker

folder, slots = sys.argv[1], int(sys.argv[2])
log = os.open(f"{folder}/attempts.log", os.O_WRONLY | os.O_APPEND)
worker = Worker("app", name="app", namespace="*", slots=slots, drain=2)


@worker.handler("work")
def work(context: Context) -> None:
    def note(at: float, *fields: object) -> None:
        text = "|".join("" if field is None else str(field) for field in fields)
        os.write(log, f"{at:.3f}|{os.getpid()}-{context.fence}|{text}\n".encode())

    started, c = time.time(), context
    due = c.due.strftime("%Y-%m-%dT%H:%M:%S.%f")[:-3] + "Z"
    note(started, "start", c.job, c.run, due, c.shard, c.shard_param, c.attempt, c.fence, c.worker, c.timer, c.payload)

    longest, failing = map(int, context.param.split())
    draw = random.Random(context.fence)
    # Most are quick, so that a queue which the long ones build up drains again.
    end = started + draw.randrange(longest if draw.randrange(4) == 0 else min(longest, 50)) / 1000
    while (now := time.time()) < end and not os.path.exists(f"{folder}/healed"):
        if context.wait(min(0.1, end - now)):
            return
        note(now, "alive")
    fails = draw.randrange(100) < failing
    note(now, "end", int(fails))
    if fails:
        raise RuntimeError("as drawn")


@worker.handler("hang")
def hang(context: Context) -> None:
    context.wait()


worker.run()
