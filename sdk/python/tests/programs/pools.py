"""An application whose handlers use processes and thread pools, for test_processes.py.

Its group is $GROUP, and so is the start of each job's name. Files in the working folder say how far
it has got, and tell it to go on.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path
from typing import Callable

from quorate import Context, Worker

GROUP = os.environ["GROUP"]
worker = Worker(GROUP, name=GROUP)
# The main thread starts this pool's thread, which is therefore not a daemon.
shared_pool = concurrent.futures.ThreadPoolExecutor(1)
shared_pool.submit(int)


def square(number: int) -> int:
    return number * number


def wait_for_go() -> None:
    Path("waiting").touch()
    while not Path("go").exists():
        time.sleep(0.01)


@worker.job(f"{GROUP}-pool")
def pool(context: Context) -> list[int]:
    # A thread of the pool's own, and not the handler's, forks each replacement.
    with multiprocessing.get_context(context.payload).Pool(2, maxtasksperchild=1) as processes:
        squares = processes.map(square, [1, 2, 3])
        # Leaving the block must end the process that is busy with this.
        processes.apply_async(time.sleep, [3600])
        processes.apply(square, [0])
    return squares


@worker.job(f"{GROUP}-terminate")
def terminate(context: Context) -> list[int | None]:
    codes = []
    for _ in range(20):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
        child.start()
        child.terminate()
        child.join()
        codes.append(child.exitcode)
    return codes


@worker.job(f"{GROUP}-child")
def child(context: Context) -> None:
    with multiprocessing.get_context("fork").Pool(1) as processes:
        processes.apply(wait_for_go)


@worker.job(f"{GROUP}-executors")
async def executors(context: Context) -> list[int]:
    await asyncio.to_thread(wait_for_go)
    squares = [await asyncio.to_thread(square, 1), shared_pool.submit(square, 2).result()]
    with concurrent.futures.ThreadPoolExecutor() as threads:
        squares.append(threads.submit(square, 3).result())
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as others:
        squares.append(others.submit(square, 4).result())
    return squares


def application() -> Callable[..., list[bytes]]:
    """What gunicorn loads. No test sends it a request."""
    worker.start()
    return lambda *_: []


def outlive_main_thread() -> None:
    threading.main_thread().join()
    wait_for_go()


if sys.argv[1:] == ["run"]:
    # With no test of `__name__`, so that a child which imports this module comes here too.
    worker.run()
elif sys.argv[1:] == ["thread"]:
    worker.start()
    threading.Thread(target=outlive_main_thread).start()
