"""Finding a row of totals in a table, which would otherwise be run as a sample."""

import re
from collections.abc import Sequence
from fractions import Fraction

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import as_number

_LABEL = lazy_re(
    r"((?P<mean>mean|average|avg)|(grand |sub-?)?(totals?|totale|sum|summe|gesamt))([ :(].*)?", re.IGNORECASE
)
_COUNT_IN_LABEL = lazy_re(r"[:=] ?(\d+)|(\d+) samples")
# Sums up to this one come about by chance, as among the replicates 1, 2 and 3.
_LARGEST_CHANCE_SUM = 3


def row_of_totals(rows: Sequence[Sequence[str]], has_decimal_commas: bool) -> int | None:
    """Gives the position of a row that sums up those above it.

    A sample may be named `Total`, as RNA fractions are. So the row must also have no other text, and one of its numbers
    must follow from the rows above. Subtotals are found by the first of them.
    """
    labels = {position: label for position, cells in enumerate(rows) if (label := _label_of(cells))}
    for position in dict.fromkeys([min(labels), max(labels)]) if labels else ():
        above = [cells for number, cells in enumerate(rows[:position]) if number not in labels]
        if len(above) > 1 and _sums_up(rows[position], labels[position], above, has_decimal_commas):
            return position
    return None


def _label_of(cells: Sequence[str]) -> re.Match[str] | None:
    """Finds a word such as `Total` in the first cell that is filled, if no other cell has a letter."""
    filled = filter(None, cells)
    label = _LABEL.fullmatch(next(filled))
    return label if label and not any(sign.isalpha() for cell in filled for sign in cell) else None


def _sums_up(
    cells: Sequence[str], label: re.Match[str], above: Sequence[Sequence[str]], has_decimal_commas: bool
) -> bool:
    """Says whether a row has the count of those above, or the sum or the mean of one of their columns."""
    if (stated := _COUNT_IN_LABEL.search(label[0])) and as_number(stated[1] or stated[2]) == len(above):
        return True
    for column, cell in enumerate(cells):
        own = _plain(cell, has_decimal_commas)
        if (number := as_number(own)) is None:
            continue
        texts = [row[column] for row in above if column < len(row) and row[column]]
        numbers = [each for text in texts if (each := as_number(_plain(text, has_decimal_commas))) is not None]
        if texts and not numbers and number == len(texts):
            return True
        if len(numbers) > 1 and _follows_from(numbers, number, len(own.partition(".")[2]), bool(label["mean"])):
            return True
    return False


def _follows_from(numbers: list[Fraction], shown: Fraction, decimals: int, is_mean: bool) -> bool:
    """A spreadsheet rounds what it shows, and its own last digits are not exact."""
    expected = Fraction(sum(numbers), len(numbers) if is_mean else 1)
    is_equal = abs(shown - expected) <= Fraction(1, 2 * 10 ** min(decimals, 6))
    is_telling = is_mean or decimals > 0 or shown > _LARGEST_CHANCE_SUM
    return is_equal and is_telling and sum(map(bool, numbers)) > 1


def _plain(cell: str, has_decimal_commas: bool) -> str:
    """Gives a number without its groups of digits and its percent sign, and with a decimal point."""
    cell = re.sub(r"[\s%]", "", cell)
    return cell.replace(".", "").replace(",", ".") if has_decimal_commas and "," in cell else cell.replace(",", "")
