"""Several processes share a job's three shards. Start it three times; stop one, and add one."""

import asyncio

from quorate import Context, Worker

worker = Worker("regions")


@worker.job(
    "tally", cron="0/2 * * * * ?", shards=["Beijing", "Shanghai", "Guangzhou"], overlap="skip"
)
async def tally(context: Context) -> None:
    line = f"{context.local_time:%H:%M:%S} {context.shard_param} on {context.worker}\n"
    # In one write, so that the lines of shards that run together stay whole.
    print(line, end="", flush=True)
    if context.shard_param == "Guangzhou":
        await asyncio.sleep(3)


if __name__ == "__main__":
    worker.run()
