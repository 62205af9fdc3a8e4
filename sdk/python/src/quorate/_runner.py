"""The threads and the event loop on which the application's code runs."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import queue
import threading
from collections import deque
from typing import Callable

log = logging.getLogger("quorate")


class Runner:
    """Threads, made as needed, and the event loop for what handlers leave to await.

    While tasks wait, one thread is always on its way to them, and it calls the next before it
    starts one. So no task waits for another's end, yet a few threads get through a burst of short
    ones. They are daemons, unlike an executor's, so one that never returns cannot block the exit.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._tasks: deque[Callable[[], None]] = deque()
        # It is held from when a thread is called until that thread comes.
        self._calling = threading.Lock()
        self._idle = threading.Semaphore(0)
        # Each wakes one idle thread: True to work, and False to end.
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._closed = False
        self._lock = threading.Lock()
        self._loop = loop
        self._owns_loop = False

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.append(task)
        self._call_thread()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop, self._owns_loop = asyncio.new_event_loop(), True
                arguments = (self._loop,)
                threading.Thread(target=_spin, args=arguments, daemon=True).start()
            return self._loop

    def close(self) -> None:
        self._closed = True
        self._end_idle_threads()
        if self._loop and self._owns_loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _call_thread(self) -> None:
        if not (self._tasks and self._calling.acquire(False)):
            return
        if self._idle.acquire(blocking=False):
            self._calls.put(True)
            return
        try:
            threading.Thread(target=self._work, name="quorate-handler", daemon=True).start()
        except RuntimeError as error:
            self._calling.release()
            log.warning("attempts must wait for the threads that there are: %s", error)

    def _work(self) -> None:
        while True:
            self._calling.release()
            self._run_tasks()
            self._idle.release()
            if self._closed:
                self._end_idle_threads()
            if not self._calls.get():
                return

    def _run_tasks(self) -> None:
        while True:
            try:
                task = self._tasks.popleft()
            except IndexError:
                return
            self._call_thread()
            task()

    def _end_idle_threads(self) -> None:
        while self._idle.acquire(blocking=False):
            self._calls.put(False)


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()
