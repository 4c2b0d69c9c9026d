"""Naming the rows of a sheet by their samples."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from hpcsubmit.model.regexes import lazy_re

# Column names, the likeliest first.
_NAMING = (r"sample[\W_]*(name|id)?", r".*sample[\W_]*(name|id)", r"name|id", r".*[\W_](name|id)|.*prefix")
_OF_SAMPLES = 2  # the first so many of them
_UNFIT_FOR_A_FOLDER = lazy_re(r"^\.|[^\w.+=@-]+")


def sample_names(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """Names the rows by a column named like `sample`, where a repeat gets a number.

    Else it takes the first that tells all rows apart.

    With neither, a row has its number. Of a path, the file's name is taken. Each name is also fit to name a folder.
    """
    for column in sorted(rows[0] if rows else (), key=_rank):
        names = [_name(row.get(column)) for row in rows]
        if _rank(column) < _OF_SAMPLES and all(names):
            names = _numbered(names)
        if all(names) and len({name.lower() for name in names}) == len(rows):
            return names
    return [str(number) for number in range(1, len(rows) + 1)]


def names_a_sample(rows: Sequence[Mapping[str, object]]) -> bool:
    """Says whether a column that is named like `sample` gives all these rows their names."""
    return any(_rank(column) < _OF_SAMPLES and all(_name(row.get(column)) for row in rows) for column in rows[0])


def is_naming(column: str) -> bool:
    return _rank(column) < len(_NAMING)


@cache
def _rank(column: str) -> int:
    name = column.rpartition(".")[2].lower()
    return next((rank for rank, pattern in enumerate(_NAMING) if re.fullmatch(pattern, name)), len(_NAMING))


def _numbered(names: Sequence[str]) -> list[str]:
    """So a row that is added at the end renames no other."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name.lower()] += 1
        numbered.append(name if seen[name.lower()] == 1 else f"{name}+{seen[name.lower()]}")
    return numbered


def _name(cell: object) -> str:
    if not isinstance(cell, str | int) or isinstance(cell, bool):
        return ""
    text = os.path.basename(str(cell).rstrip("/")) if "/" in str(cell) else str(cell)
    return _UNFIT_FOR_A_FOLDER.sub("_", text) if len(text) <= 60 else ""
