"""The Python worker of the conformance suite."""

import os
import time
from pathlib import Path

from quorate import Context, Worker

folder = Path(os.environ["CONFORMANCE_DIR"])
group = os.environ["CONFORMANCE_GROUP"]
worker = Worker(
    group,
    name=os.environ["CONFORMANCE_NAME"],
    slots=int(os.environ["CONFORMANCE_SLOTS"]),
    drain=int(os.environ["CONFORMANCE_DRAIN_MS"]) / 1000,
)


def note(word: str, context: Context) -> None:
    facts = (word, context.job, context.run, context.shard, context.attempt, context.worker)
    with open(folder / "notes", "a") as notes:
        notes.write(" ".join(map(str, facts)) + "\n")


def describe(context: Context) -> None:
    same = "job namespace run shard shards attempt fence worker timer payload idempotency_key"
    facts = {name: getattr(context, name) for name in same.split()}
    facts.update(due_ms=round(context.due.timestamp() * 1000), param=context.shard_param)
    for name, value in facts.items():
        context.log(f"{name}={'' if value is None else value}")


def wait(context: Context, obey: bool) -> None:
    context.log("waiting")
    told = False
    while not (folder / f"{context.job}.open").exists():
        if context.stopped and not told:
            note("stopped", context)
            told = True
        if told and obey:
            return
        time.sleep(0.02)
    context.log("released")
    note("end", context)


@worker.job(group, every="1h")
@worker.handler("act")
def act(context: Context) -> object:
    note("start", context)
    if context.param == "context":
        describe(context)
    elif context.param == "fail" or (context.param == "flaky" and context.attempt < 3):
        raise RuntimeError("broken on purpose")
    elif context.param in ("wait", "stubborn"):
        wait(context, obey=context.param == "wait")
    elif context.param == "chatty":
        for number in range(5000):
            context.log(f"line {number} 对账")
    elif context.param == "flood":
        for _ in range(4096):
            context.log("x" * 1023)
    elif context.param == "skip":
        context.skip("nothing to do")
    elif context.param == "local":
        context.log(f"{context.date} {context.local_time.isoformat()} {context.timezone}")
    elif context.param == "give":
        return [context.shard_param, str(context.attempt)]
    elif context.param == "echo":
        return context.inputs
    return None


worker.run()
