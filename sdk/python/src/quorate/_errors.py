"""The ways in which a call to the cluster can fail."""


class QuorateError(Exception):
    """A call to the cluster failed."""


class Refused(QuorateError):
    """The cluster answered, and changed nothing. `code` is the API's, such as `invalid`."""

    def __init__(self, detail: str, status: int = 0, code: str = "") -> None:
        super().__init__(detail)
        self.status = status
        self.code = code


class NotFound(Refused):
    """There is no such job, run or timer."""


class NameTaken(Refused):
    """A job of that name exists already."""


class Unavailable(QuorateError):
    """No node could answer. If `in_doubt`, the change may have been made all the same."""

    def __init__(self, detail: str, in_doubt: bool = False) -> None:
        super().__init__(detail)
        self.in_doubt = in_doubt
