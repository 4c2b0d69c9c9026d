"""One reader per setting: a runtime value in, the setting's value out, or ValueError."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import as_number, parse_minutes, parse_size, to_mib

# Far above any real job, and within what schedulers' integers hold.
MAX_COUNT = 1_000_000
MAX_MIB = 1 << 40
MAX_MINUTES = 1 << 30

_NAME = lazy_re(r"\w[\w.@/+:,-]*", re.A)


class Units(NamedTuple):
    """The unit of a bare number, and whether GB is 10^9 bytes."""

    bare: str
    decimal: bool


def _within(number: int, lowest: int, highest: int, value: object) -> int:
    if number < lowest:
        raise ValueError(f"{value!r} is {'negative' if lowest == 0 else 'not above zero'}")
    if number > highest:
        raise ValueError(f"{value!r} is more than any cluster has")
    return number


def _cpu(value: Any, _: Units) -> int:
    if (number := as_number(value)) is None:
        raise ValueError(f"{value!r} is not a number of cores")
    return _within(math.ceil(number), 1, MAX_COUNT, value)


def _whole(value: Any, _: Units) -> int:
    number = as_number(value)
    if number is None or number.denominator != 1:
        raise ValueError(f"{value!r} is not a whole number")
    return _within(int(number), 0, MAX_COUNT, value)


def _memory(value: Any, units: Units) -> int:
    return _within(to_mib(parse_size(value, bare=units.bare, decimal=units.decimal)), 1, MAX_MIB, value)


def _time(value: Any, units: Units) -> int:
    return _within(parse_minutes(value, bare=units.bare), 1, MAX_MINUTES, value)


def _disk(value: Any, units: Units) -> int:
    """Returns the sum of "local-disk 100 HDD", "/mnt 4 GiB" and similar."""
    total = 0
    for disk in value if isinstance(value, list) else str(value).split(","):
        size = re.sub(r"^\s*(local-disk|/\S*)\s+|\s+(HDD|SSD|LOCAL)\s*$", "", str(disk), flags=re.I)
        total += parse_size(size, bare=units.bare, decimal=units.decimal)
    return _within(to_mib(total), 0, MAX_MIB, value)


def _line(value: Any, _: Units) -> str:
    if not isinstance(value, str) or not value.strip().isprintable():
        raise ValueError(f"{value!r} is not one line of text")
    return value.strip()


def checked_name(value: Any) -> str:
    """Returns a queue's or an account's name: safe in any scheduler's directive without quoting."""
    if isinstance(value, bool) or not _NAME.fullmatch(str(value).strip(" ")):
        raise ValueError(f"{value!r} is not a name: keep to letters, digits and . _ - + @ / : ,")
    return str(value).strip(" ")


def checked_account(value: Any) -> str:
    """Returns a name, parts of which may be variables such as `$PROJECT`."""
    if isinstance(value, str) and _NAME.fullmatch(re.sub(r"\$\w+|\$\{\w+(:-[^}]*)?\}", "x", value)):
        return value
    return checked_name(value)


def _constraint(value: Any, _: Units) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w.:,&|*()\[\]-]+", value, re.A):
        raise ValueError(f"{value!r} is not a list of node features")
    return value


def image_reference(text: str) -> str:
    """Returns an image's reference. A path stays a path, and any other reference with no scheme is a Docker one."""
    if "://" in text or text.startswith(("/", ".")) or text.endswith((".sif", ".simg")):
        return text
    return f"docker://{text}"


def _image(value: Any, units: Units) -> str:
    reference = image_reference(_line(value[0] if isinstance(value, list) else value, units))
    if "://" in reference and not reference.startswith("file://") and " " in reference:
        raise ValueError(f"{value!r} is not an image reference: it holds a space")
    return reference.removeprefix("file://")


def _modules(value: Any, _: Units) -> tuple[str, ...]:
    return tuple(map(checked_name, value if isinstance(value, list) else str(value).split()))


def _return_codes(value: Any, _: Units) -> tuple[int, ...]:
    if str(value).lower() in ("true", "false", "*"):
        return (0,) if str(value).lower() == "false" else ()
    numbers = [as_number(code) for code in (value if isinstance(value, list) else [value])]
    if not all(number is not None and number.denominator == 1 for number in numbers):
        raise ValueError(f'{value!r} is not an exit code, a list of them, or "*"')
    return tuple(int(number or 0) % 256 for number in numbers)


READERS: dict[str, Callable[[Any, Units], Any]] = {
    "cpu": _cpu,
    "memory_mib": _memory,
    "time_minutes": _time,
    "gpus": _whole,
    "gpu_type": _line,
    "container": _image,
    "conda": _line,
    "modules": _modules,
    "queue": lambda value, _: checked_name(value),
    "account": lambda value, _: checked_name(value),
    "qos": lambda value, _: checked_name(value),
    "constraint": _constraint,
    "disk_mib": _disk,
    "retries": _whole,
    "return_codes": _return_codes,
}


def read_value(setting: str, value: Any, units: Units) -> Any:
    """Pipelines repeat a few values thousands of times."""
    return (_remembered if isinstance(value, str | int) else _remembered.__wrapped__)(setting, value, units)


@lru_cache(maxsize=4096, typed=True)
def _remembered(setting: str, value: Any, units: Units) -> Any:
    return READERS[setting](value, units)
