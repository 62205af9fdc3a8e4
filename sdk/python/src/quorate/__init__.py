"""Run Quorate's jobs inside a Python application, and manage jobs and timers from it."""

from ._client import Client, Job, Timer
from ._context import Context, StopReason
from ._errors import NameTaken, NotFound, QuorateError, Refused, Unavailable
from ._fields import JobFields
from ._worker import Worker

__all__ = [
    "Client",
    "Context",
    "Job",
    "JobFields",
    "NameTaken",
    "NotFound",
    "QuorateError",
    "Refused",
    "StopReason",
    "Timer",
    "Unavailable",
    "Worker",
]
