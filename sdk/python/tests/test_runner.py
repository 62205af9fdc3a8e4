"""The threads on which handlers run."""

from __future__ import annotations

import functools
import queue
import threading

import pytest

from quorate._runner import Runner

PATIENCE = 30


def test_no_task_waits_for_the_end_of_another_and_closing_ends_every_thread() -> None:
    runner, threads = Runner(None), set[threading.Thread]()
    all_started = threading.Barrier(51, timeout=PATIENCE)

    def block() -> None:
        threads.add(threading.current_thread())
        all_started.wait()

    # The second round finds the first one's threads idle, or about to be.
    for is_last in (False, True):
        for _ in range(50):
            runner.submit(block)
        if is_last:
            runner.close()
        all_started.wait()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()


def test_tasks_share_the_threads_that_there_are_when_no_more_can_start(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    runner, done, go_on = Runner(None), queue.SimpleQueue[int](), threading.Event()

    def block() -> None:
        done.put(0)
        go_on.wait(PATIENCE)

    def refuse(_: threading.Thread) -> None:
        raise RuntimeError("can't start new thread")

    runner.submit(block)
    assert done.get(timeout=PATIENCE) == 0
    monkeypatch.setattr(threading.Thread, "start", refuse)
    for number in (1, 2, 3):
        runner.submit(functools.partial(done.put, number))
    go_on.set()
    assert [done.get(timeout=PATIENCE) for _ in range(3)] == [1, 2, 3]
    runner.close()
