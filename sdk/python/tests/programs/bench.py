"""The benchmark's worker. bench/src/handlers.rs says what it prints."""

import time

from quorate import Context, Worker

worker = Worker("bench", slots=10_000)
lines: list[str] = []


@worker.handler("empty")
def note(context: Context) -> None:
    due, now = round(context.due.timestamp() * 1000), time.time_ns() // 1_000_000
    lines.append(f"{context.job} {due} {now}\n")


with worker:
    while True:
        time.sleep(0.1)
        # Handlers go on adding to the end meanwhile.
        taken = lines[:]
        del lines[: len(taken)]
        print("".join(taken), end="", flush=True)
