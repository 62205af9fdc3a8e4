"""The same application as App.java, on pyxxl. Arguments: app name, port, token, admin address."""

import asyncio
import sys
from pathlib import Path

from pyxxl import ExecutorConfig, PyxxlRunner  # type: ignore[import-untyped]
from pyxxl.ctx import g  # type: ignore[import-untyped]

name, port, token, admin = sys.argv[1:]
runner = PyxxlRunner(
    ExecutorConfig(
        xxl_admin_baseurl=f"{admin}/api/",
        executor_app_name=name,
        executor_listen_host="127.0.0.1",
        executor_listen_port=int(port),
        access_token=token,
        dotenv_try=False,
    )
)


def append(file: str, line: str) -> None:
    with open(file, "a") as lines:
        print(line, file=lines)


async def count() -> None:
    run = g.xxl_run_data
    append(str(run.executorParams), f"{run.broadcastIndex}/{run.broadcastTotal}")


async def wait() -> None:
    file = Path(str(g.xxl_run_data.executorParams))
    g.logger.info("等待 %s", file)
    while not file.exists():
        await asyncio.sleep(0.05)


async def fail() -> None:
    raise ValueError("bad data")


for handler in (count, wait, fail):
    runner.register(name=handler.__name__)(handler)
runner.run_executor()
