"""Regular expressions that a module keeps as constants. A command uses few of them, so each is compiled on use."""

import re
from typing import Any, AnyStr, cast


class _Regex:
    __class__ = re.Pattern  # type: ignore[assignment]  # so that the functions of `re` take it

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> Any:
        """Takes a method from the compiled expression and keeps it, so that later calls cost nothing more."""
        method = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, method)
        return method


def lazy_re(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Returns what `re.compile` would, and puts off the work until the expression is first used."""
    return cast("re.Pattern[AnyStr]", _Regex(pattern, flags))
