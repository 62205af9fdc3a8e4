"""Runs handlers and listeners, on threads that never hold up the protocol."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import sys
import threading
import time
import traceback
from base64 import b64encode
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from typing import Callable, Optional

from ._context import Context, Result, Stop, StopReason
from ._fields import Json
from ._inputs import InputsCache
from ._output import Output
from ._results import RESULT_BYTES, encode_result
from ._runner import Runner, log

Handler = Callable[[Context], object]
Listener = Callable[[Context], object]
CompleteListener = Callable[[Context, Optional[BaseException]], object]


@dataclass
class Application:
    """The code that a worker calls."""

    handlers: dict[str, Handler] = field(default_factory=dict)
    on_start: list[Listener] = field(default_factory=list)
    on_stop: list[Listener] = field(default_factory=list)
    on_complete: list[CompleteListener] = field(default_factory=list)


class Attempt:
    def __init__(
        self,
        grant: Json,
        worker: str,
        application: Application,
        runner: Runner,
        inputs: InputsCache,
    ) -> None:
        self.output = Output()
        self._stop = Stop()
        self._result = Result()
        self._context = Context(grant, worker, self.output, self._stop, inputs, self._result)
        self._has_children: bool = grant["handler"].get("has_children", False)
        self._handler: str = grant["handler"]["name"]
        self._application = application
        self._runner = runner
        self._task: asyncio.Task[object] | None = None
        self._thread: int | None = None

    def run(self, may_run: Callable[[], bool], finished: Callable[[Json | None], None]) -> None:
        """Calls `finished` once the handler has returned, with no report if it never began."""
        if not may_run():
            finished(None)
            return
        context, started = self._context, time.monotonic()
        self._thread = threading.get_ident()
        self._tell(self._application.on_start, context)
        # A listener may have taken long enough for the hold to run out.
        if self._application.on_start and not may_run():
            finished(None)
            self._tell(self._application.on_complete, context, None)
            return
        returned, error = self._call()
        if isinstance(error, asyncio.CancelledError) and context.stopped:
            error = None
        if error is not None:
            lines = traceback.format_exception(type(error), error, error.__traceback__)
            context.log("".join(lines).rstrip())
            log.error("run %s of job %s failed", context.run, context.job, exc_info=error)
        elapsed = int((time.monotonic() - started) * 1000)
        ending: Json = {"result": "error"}
        if error is None:
            ending, error = self._ending_after(returned)
        finished({**ending, "elapsed_ms": elapsed, **self.output.close()})
        self._tell(self._application.on_complete, context, error)

    def stop(self, reason: StopReason) -> None:
        """It never waits."""
        self._stop.give(reason)
        if task := self._task:
            # The application may have closed its loop, and ended the task with it.
            with contextlib.suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(task.cancel)
        if listeners := self._application.on_stop:
            self._runner.submit(lambda: self._tell(listeners, self._context))

    def warn_of_ignored_stop(self, seconds: float) -> None:
        """Says in the log where the handler is, and in the output why the attempt goes on."""
        context = self._context
        trouble = (
            f"was told to stop ({context.stop_reason}) {seconds:.0f} s ago, and has not returned."
            " It keeps its slot, and its shard waits"
        )
        context.log(f"quorate: the handler {trouble}")
        # The thread of an `async` handler only waits for the loop.
        frame = None if self._task else sys._current_frames().get(self._thread or 0)
        stack = "".join(["\n", *traceback.format_stack(frame)]).rstrip() if frame else ""
        name = f"shard {context.shard} of job {context.job}, run {context.run},"
        log.warning("the handler of %s %s%s", name, trouble, stack)

    def _ending_after(self, returned: object) -> tuple[Json, Exception | None]:
        """What the report says of a handler that has returned, and the cause if that is a failure.

        A handler may return something with no thought of a result, so that fails no job that has no
        children. The cluster fails the shard that takes a run past its limit, so each shard of such
        a job keeps to an equal share.
        """
        context, encoded = self._context, self._result.encoded
        if self._result.skipped:
            return {"result": "skipped"}, None
        if context.stopped:
            return {"result": context.stop_reason}, None
        if encoded is None and returned is not None:
            limit = RESULT_BYTES if self._has_children else RESULT_BYTES // max(1, context.shards)
            try:
                encoded = encode_result(returned, limit)
            except Exception as error:
                cause = f"what the handler returned cannot be kept: {error}"
                if self._has_children:
                    context.log(f"quorate: {cause}")
                    log.error("run %s of job %s failed: %s", context.run, context.job, cause)
                    return {"result": "bad_result"}, error
                context.log(f"quorate: there is no result, since {cause}")
        value = {} if encoded is None else {"value": b64encode(encoded).decode()}
        return {"result": "succeeded", **value}, None

    def _call(self) -> tuple[object, BaseException | None]:
        """Gives what the handler returned, and what it raised."""
        try:
            result = self._application.handlers[self._handler](self._context)
            if result is None:
                return None, None
            if inspect.isgenerator(result) or inspect.isasyncgen(result):
                raise TypeError("a handler cannot be a generator, as nothing would run it")
            if inspect.isawaitable(result):
                loop = self._runner.loop()
                return asyncio.run_coroutine_threadsafe(self._await(result), loop).result()
        except BaseException as error:
            return None, error
        return result, None

    async def _await(self, result: Awaitable[object]) -> tuple[object, BaseException | None]:
        self._task = asyncio.current_task()
        try:
            if not self._context.stopped:
                return await result, None
            if inspect.iscoroutine(result):
                result.close()
        # Left to rise, a SystemExit would end the loop that other handlers run on.
        except BaseException as error:
            return None, error
        return None, None

    def _tell(self, listeners: Iterable[Callable[..., object]], *arguments: object) -> None:
        for listener in listeners:
            try:
                result = listener(*arguments)
                if inspect.iscoroutine(result):
                    asyncio.run_coroutine_threadsafe(result, self._runner.loop()).result()
            except BaseException:
                log.exception("a listener failed in run %s", self._context.run)
