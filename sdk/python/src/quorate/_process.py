"""What running workers need of their process: a drain at its exit, and children that can be ended.

Python has no public hook that runs before it closes its executors, and no public way to tell their
threads from the application's, or a child's import of the main module from a real start. This
module alone uses the private ones.
"""

from __future__ import annotations

import atexit
import concurrent.futures
import contextlib
import importlib
import multiprocessing
import os
import signal
import sys
import threading
from typing import Callable

# The thread of each running worker, and the event that makes it drain.
_workers: dict[threading.Thread, threading.Event] = {}


class _Forking(threading.local):
    #: The signal mask to go back to, while this thread forks with SIGTERM blocked.
    mask: set[int | signal.Signals] | None = None


_forking = _Forking()


def start_worker(serve: Callable[[], None], stopping: threading.Event) -> threading.Thread:
    """Calls `serve` on a new thread. The exit sets `stopping`, and waits for it to return."""

    def run() -> None:
        try:
            serve()
        finally:
            _workers.pop(thread, None)

    thread = threading.Thread(target=run, name="quorate-worker", daemon=True)
    _workers[thread] = stopping
    thread.start()
    atexit.register(_drain)
    # Each of these raises if the main thread has ended already.
    with contextlib.suppress(RuntimeError):
        # Exit hooks run in reverse, so the executors must register theirs first.
        importlib.import_module("concurrent.futures.thread")
        importlib.import_module("concurrent.futures.process")
        threading._register_atexit(_drain_unless_others_go_on)  # type: ignore[attr-defined]
    return thread


def is_importing_main_for_child() -> bool:
    """Whether `multiprocessing` is running the main module again, only to define its functions."""
    return getattr(multiprocessing.current_process(), "_inheriting", False)


def _drain() -> None:
    workers = dict(_workers)
    # If a second Ctrl-C ends this wait, the next hook must not begin it again.
    _workers.clear()
    for stopping in workers.values():
        stopping.set()
    for thread in workers:
        thread.join()


def _drain_unless_others_go_on() -> None:
    """Runs when the main thread ends, while executors still take work.

    If the application goes on in another thread, so do its workers, until `atexit`.
    """
    for thread in threading.enumerate():
        ends_now = (
            thread.daemon
            or thread is threading.main_thread()
            or thread in concurrent.futures.thread._threads_queues
            or thread in concurrent.futures.process._threads_wakeups
        )
        if not ends_now:
            return
    _drain()


if sys.platform != "win32":
    # `multiprocessing` ends a child with SIGTERM, and then waits for it. A handler that the child
    # inherits, ours or a server's, would only ask a loop that is not there to stop. SIGINT keeps
    # its handler, because Ctrl-C reaches the children too, and an attempt that drains needs them.

    def _before_fork() -> None:
        # Python forgets a signal that a child catches in its first moments, so it has to wait.
        if _workers and callable(signal.getsignal(signal.SIGTERM)):
            _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def _restore_mask() -> None:
        if _forking.mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)
            _forking.mask = None

    def _after_fork_in_child() -> None:
        _workers.clear()
        if _forking.mask is not None:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _restore_mask()

    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_restore_mask,
        after_in_child=_after_fork_in_child,
    )
