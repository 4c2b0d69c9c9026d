"""A script's variables, as they are at one point of it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.expansion import variables_in
from hpcsubmit.shell.quoting import quote

# The variables that a loop sets or counts with, whose earlier values do not hold in it.
_CHANGED = lazy_re(r"\b(?:(?<=for )|(?=\w+(?:=\$\(\(|\+\+|--\)|\+=\d)))(\w+)")
_IN_ARITHMETIC = lazy_re(r"\(\((?<!\$\(\() *(\w+) *(?:[-+*/]?=(?!=)|\+\+|--)")
_MOST_SOURCES = 20
_MOST_TEXT = 20_000


class Assignment(NamedTuple):
    """Where a variable is set."""

    name: str
    start: int
    end: int


class Variables:
    """A script's variables: the values that are known, and the assignments that each comes from."""

    def __init__(self, script: str) -> None:
        self.values: dict[str, str] = {}  # an array is under NAME[@], as quoted words
        self._sources: dict[str, tuple[Assignment, ...]] = {}
        self._counters = _IN_ARITHMETIC.findall(script)  # what `((n += 1))` does is not followed

    def sources_of(self, word: str) -> tuple[Assignment, ...]:
        """Returns the sources of a word as it is written."""
        found = (each for name in variables_in(word) for each in self._sources.get(name, ()))
        return tuple(dict.fromkeys(found))[:_MOST_SOURCES]

    def assign(self, place: Assignment, value: str | list[str], via: Sequence[Assignment], surely: bool) -> None:
        """A name that ends in `+` appends. Unless `surely`, the assignment is in a branch that may not run."""
        name = key = place.name.removesuffix("+")
        if isinstance(value, list):
            key, value = f"{name}[@]", "".join(f" {quote(item)}" for item in value)
        appends = name != place.name
        if appends:
            value = self.values.get(key, f"${name}" if name in self._sources else "") + value
        earlier = self._sources.get(name, ()) if appends or not surely else ()
        self._sources[name] = (place._replace(name=name), *via, *earlier)[:_MOST_SOURCES]
        if surely and not re.search(r"[`(]", value) and name not in self._counters and len(value) < _MOST_TEXT:
            self.values[key] = value
        elif not surely and (kept := self.values.get(key)) and value.startswith(f"{kept} "):
            self.values[key] = f"{kept} ${name}"  # a command that a branch adds words to
        else:
            self.forget([name])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.values.pop(name, None)
            self.values.pop(f"{name}[@]", None)

    def enter_loop(self, text: str) -> None:
        self.forget(_CHANGED.findall(text))

    def set_arguments(self, arguments: Sequence[str] | None) -> None:
        """Sets the script's arguments, which are None if they are not known."""
        self.forget([name for name in self.values if name.isdecimal() or name in "@*"])
        if arguments is not None:
            self.values |= dict.fromkeys("123456789", "") | {str(n): text for n, text in enumerate(arguments, 1)}
            self.values |= dict.fromkeys("@*", " ".join(map(quote, arguments)))
