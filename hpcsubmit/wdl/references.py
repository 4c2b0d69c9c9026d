"""`${this.COLUMN}` in an inputs file, which stands for a cell of each row of a sheet, as in Terra."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from hpcsubmit.model.json_data import texts_in
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.wdl.json_values import Cell

_COLUMN = lazy_re(r"\$\{\s*this\.([^{}]*?)\s*\}")
# Terra's other expressions. `${HOME}` and `${TMPDIR}/x` are left for a shell, and so is a name within other text.
_OTHER = lazy_re(r"(?i:\$\{\s*(this|workspace)\b[^{}]*\}?)|\A\$\{(?![A-Z_][A-Z\d_]*[}:%#/])[^{}]*\}\Z")


def expressions_in(data: Any) -> Iterator[str]:
    """Yields each `${...}` that is not meant as text."""
    for text in _texts(data):
        yield from (found[0] for found in _OTHER.finditer(text))


def column_of(expression: str) -> str | None:
    found = _COLUMN.fullmatch(expression)
    return found[1] if found else None


def filled(data: Any, cell_in: Callable[[str], Any]) -> Any:
    """Puts a row's cells in. An empty cell, which is None, gives no item to an array. Raises ValueError."""
    if isinstance(data, dict):
        return {_as_text(key, cell_in): filled(member, cell_in) for key, member in data.items()}
    if isinstance(data, list):
        items = ((item, filled(item, cell_in)) for item in data)
        return [now for before, now in items if now is not None or before is None]
    if not isinstance(data, str) or "${" not in data:
        return data
    whole = _COLUMN.fullmatch(data)
    return cell_in(whole[1]) if whole else _as_text(data, cell_in)


def _as_text(text: str, cell_in: Callable[[str], Any]) -> str:
    def part(found: re.Match[str]) -> str:
        if (cell := cell_in(found[1])) is None:
            raise ValueError(f"needs the column `{found[1]}`, which is empty in this row")
        return cell if isinstance(cell, str) else json.dumps(cell)

    return _COLUMN.sub(part, text)


def _texts(data: Any) -> Iterator[str]:
    """Yields the texts that may refer to a column. A sheet's own cells never do."""
    return (text for text in texts_in(data, with_keys=True) if "${" in text and not isinstance(text, Cell))
