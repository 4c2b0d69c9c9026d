"""The errors that reach users. The command line turns them into one message and an exit code."""

from hpcsubmit.model.source import Place


class HpcsubmitError(Exception):
    """Something is wrong with what was asked for, or it failed."""

    exit_code = 1

    def __init__(self, message: str, place: Place | None = None, help: str = "") -> None:
        super().__init__(message, place, help)
        self.message = message
        self.place = place
        self.help = help

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place and self.place.file else self.message


class InputError(HpcsubmitError):
    """Wrong usage, or a file that the command cannot work without is unreadable."""

    exit_code = 2
