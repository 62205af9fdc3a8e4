"""The ways in which a call to the cluster can fail."""

from __future__ import annotations


class QuorateError(Exception):
    """A call to the cluster failed."""

    #: How many jobs or timers a bulk call had written, in the parts before the one that failed.
    written = 0


class Refused(QuorateError):
    """The cluster answered, and changed nothing beyond `written`.

    `code` is the API's, such as `invalid`. In a bulk call, `index` is that of the item at fault.
    """

    def __init__(
        self, detail: str, status: int = 0, code: str = "", index: int | None = None
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.index = index


class NotFound(Refused):
    """There is no such job, run or timer."""


class NameTaken(Refused):
    """A job of that name exists already."""


class Unavailable(QuorateError):
    """No node could answer. If `in_doubt`, the change may have been made all the same."""

    def __init__(self, detail: str, in_doubt: bool = False) -> None:
        super().__init__(detail)
        self.in_doubt = in_doubt
