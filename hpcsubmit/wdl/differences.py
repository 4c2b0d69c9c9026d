"""Results that depend on the engine. They are noticed while evaluating, so only where the values really differ."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hpcsubmit.model.units import unit_bytes
from hpcsubmit.wdl.patterns import sub_in_cromwell
from hpcsubmit.wdl.values import Unknown, as_text


class Difference(NamedTuple):
    """One result that Cromwell would not give. It is `slight` if it is within a few percent."""

    message: str
    help: str
    slight: bool = False


def of_printing(data: Any) -> Difference | None:
    """Notices a Float that changes by more than 1% when it is printed with the specification's six decimal places."""
    numbers = data if isinstance(data, list) else [data]
    for number in numbers:
        is_tiny = isinstance(number, float) and abs(number) < 1e-4
        if is_tiny and abs(float(as_text(number)) - number) > abs(number) / 100:
            message = f"{number!r} is written as {as_text(number)} by hpcsubmit and miniwdl, and in full by Cromwell"
            return Difference(message, f'declare it as a String: "{number!r}"')
    return None


def _both(ours: Any, cromwells: Any, help: str) -> Difference | None:
    if ours == cromwells:
        return None
    message = f"this gives {json.dumps(ours)} under hpcsubmit and miniwdl, and {json.dumps(cromwells)} under Cromwell"
    return Difference(message, help)


def _of_quotient(result: Any, left: Any, right: Any) -> Difference | None:
    """Cromwell rounds a negative quotient of two Ints towards zero, and the others round it down."""
    if type(left) is not int or type(right) is not int or not left % right or result >= 0:
        return None
    return _both(result, result + 1, "divide by a Float, and choose floor() or ceil()")


def _of_remainder(result: Any, left: Any, right: Any) -> Difference | None:
    """Cromwell's remainder has the sign of the left side, and that of the others has the sign of the right."""
    if type(left) is not int or type(right) is not int or not result or (left < 0) == (right < 0):
        return None
    return _both(result, result - right, "keep both numbers positive")


def _of_sum(result: Any, *terms: Any) -> Difference | None:
    return of_printing(list(terms)) if isinstance(result, str) else None


def _of_sub(result: Any, text: Any, pattern: Any, replacement: Any) -> Difference | None:
    """Cromwell's sub() takes Java's patterns, which differ in groups, alternatives and classes of characters."""
    if not isinstance(pattern, str) or not isinstance(replacement, str) or result is None:
        return None
    help = "write no groups in the replacement, put the longest alternative first, and avoid `*?` and `[[:digit:]]`"
    if isinstance(text, Unknown):
        if re.search(r"(?<!\\)\(", pattern) and (group := re.search(r"(?<!\\)[$\\][1-9]", replacement)):
            engines = "Cromwell" if group[0][0] == "$" else "hpcsubmit and miniwdl"
            return Difference(f"`{group[0]}` stands for a group only under {engines}", help)
        return None
    if isinstance(result, Unknown) or not (re.search(r"[|?]|\[:", pattern) or re.search(r"[$\\]", replacement)):
        return None
    try:
        return _both(result, sub_in_cromwell(text, pattern, replacement), help)
    except (ValueError, IndexError, TimeoutError):
        return None


def _of_size(result: Any, _: Any, unit: Any = "B") -> Difference | None:
    """Cromwell's size() counts 1024 bytes to the KB, and the others count 1000."""
    if not isinstance(result, float) or not isinstance(unit, str):
        return None
    binary = result * unit_bytes(unit, decimal=True) / unit_bytes(unit)
    if math.ceil(binary) == math.ceil(result):
        return None
    message = f"this size is {result:,.1f} under hpcsubmit and miniwdl, and {binary:,.1f} under Cromwell"
    return Difference(message, f'write "{unit[0].upper()}iB", which means the same everywhere', slight=True)


# Each takes the result, and then the arguments.
OF_FUNCTION: dict[str, Callable[..., Difference | None]] = {
    "/": _of_quotient,
    "%": _of_remainder,
    "+": _of_sum,
    "sub": _of_sub,
    "size": _of_size,
}
