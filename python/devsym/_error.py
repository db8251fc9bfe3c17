"""The exception for the library's own failures."""


class Error(RuntimeError):
    """The library refused a call. `status` is its name in C, such as "DEVSYM_ERROR_SHAPE"."""

    __module__ = "devsym"

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])
