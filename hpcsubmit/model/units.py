"""Sizes and durations, read and written. Readers raise ValueError with a message fit for users."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from hpcsubmit.model.regexes import lazy_re

MIB = 1 << 20
GIB = 1 << 30

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})(?:[eE][-+]?[0-9]{1,2})?"
_SIGNED = lazy_re(rf"[-+]?{_NUMBER}")
_SIZE = lazy_re(rf"([-+]?{_NUMBER})\s*(?:([kmgtp])(i?))?(b?)", re.I | re.A)
_CLOCK = lazy_re(r"(?:([0-9]{1,6})-)?([0-9]{1,6}):([0-5]?[0-9]):([0-5]?[0-9])")
_SPAN = lazy_re(rf"({_NUMBER})\s*([a-z]+)\s*")
_MINUTES = {
    name: Fraction(minutes)
    for names, minutes in (
        ("s sec secs second seconds", "1/60"),
        ("m min mins minute minutes", "1"),
        ("h hr hrs hour hours", "60"),
        ("d day days", "1440"),
        ("w week weeks", "10080"),
    )
    for name in names.split()
}


def as_number(value: object) -> Fraction | None:
    """Returns the value as an exact number, if it is one or is text that spells one."""
    if isinstance(value, bool):
        return None
    if isinstance(value, int | float):
        return Fraction(value if isinstance(value, int) else str(value)) if abs(value) < 1e30 else None
    if isinstance(value, str) and _SIGNED.fullmatch(value.strip()):
        return Fraction(value.strip())
    return None


def parse_size(value: object, *, bare: str = "B", decimal: bool = False) -> int:
    """Returns a size in bytes. `GB` and `G` are 2^30 unless `decimal`; a number with no unit is in `bare`."""
    if (number := as_number(value)) is not None:
        return math.ceil(number * unit_bytes(bare, decimal=decimal))
    match = _SIZE.fullmatch(" ".join(value.split())) if isinstance(value, str) else None
    if not match:
        raise ValueError(f'{value!r} is not a size such as "16 GiB" or "500 MB"')
    digits, prefix, binary, _ = match.groups()
    power = "kmgtp".index(prefix.lower()) + 1 if prefix else 0
    base: int = 1000 if decimal and not binary else 1024
    scale: int = base**power
    return int(digits) * scale if digits.isdecimal() else math.ceil(Fraction(digits) * scale)


@lru_cache(maxsize=64)
def unit_bytes(unit: str, *, decimal: bool = False) -> int:
    """Returns the bytes in one of a unit, such as "GiB". Raises ValueError."""
    return parse_size(f"1{unit}", decimal=decimal)


def ceil_div(amount: int, share: int) -> int:
    return -(-amount // share)


def to_mib(size: int) -> int:
    return ceil_div(size, MIB)


def parse_minutes(value: object, *, bare: str | None = None) -> int:
    """Returns a time in whole minutes, rounded up. A number with no unit is in `bare`, or refused."""
    if (number := as_number(value)) is not None:
        if bare is None:
            raise ValueError(f'{value!r} names no unit: write "{value}m" or "{value}h"')
        return math.ceil(number * _MINUTES[bare])
    text = value.strip().lower() if isinstance(value, str) else ""
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return days * 1440 + hours * 60 + minutes + (seconds > 0)
    if re.fullmatch(r"[0-9]+[:-][0-9]+", text):
        raise ValueError(f'{value!r} is ambiguous, since schedulers read it differently: write "HH:MM:SS" or "90m"')
    spans = _SPAN.findall(text) if len(text) < 80 and not _SPAN.sub("", text) else []
    if not spans or any(unit not in _MINUTES for _, unit in spans):
        raise ValueError(f'{value!r} is not a time such as "90m", "4h", "2d" or "HH:MM:SS"')
    return math.ceil(sum(Fraction(digits) * _MINUTES[unit] for digits, unit in spans))


def format_mib(mib: float) -> str:
    """Writes a size for people, rounded to two decimals. `exact_mib` loses nothing."""
    for unit, size in (("TiB", 1 << 20), ("GiB", 1 << 10)):
        if mib >= size:
            return f"{mib / size:.2f}".rstrip("0").rstrip(".") + f" {unit}"
    return f"{mib:.0f} MiB"


def format_bytes(size: float) -> str:
    if size >= MIB:
        return format_mib(size / MIB)
    return f"{size / 1024:.0f} KiB" if size >= 1024 else f"{size:.0f} B"


def exact_mib(mib: int) -> str:
    """Returns text that reads back as the same size."""
    return f"{mib // 1024} GiB" if mib % 1024 == 0 else f"{mib} MiB"


def format_seconds(seconds: float) -> str:
    """Writes a time as "1d 2h" or "45s". From an hour up, seconds are left out."""
    left = round(seconds) if seconds < 3600 else round(seconds / 60) * 60
    parts = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, left = divmod(left, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return " ".join(parts) or "0s"


def format_minutes(minutes: float) -> str:
    return format_seconds(minutes * 60)


def version_tuple(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"[0-9]{1,9}", text))
