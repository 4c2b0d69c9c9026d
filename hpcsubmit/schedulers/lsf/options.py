"""The flags of bsub."""

import re
from functools import partial

from hpcsubmit.model.units import ceil_div, parse_size, to_mib
from hpcsubmit.schedulers import values
from hpcsubmit.schedulers.flags import UNKNOWN, Option, Reading, Refused
from hpcsubmit.schedulers.values import DECIMAL, DIGITS

_PLAIN = re.compile(r"-(?:[BHKNVhrx]|I[SX]?[ps]?|Ne|XF|Zs|ar|rn|ti|tty|ul)")
_SINGLE = ("-G", "-J", "-M", "-P", "-W", "-e", "-gpu", "-n", "-o", "-q", "-v")
# In `rusage`, from before there was -gpu.
_GPUS = ("ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared", "ngpus")


def read(reading: Reading) -> None:
    _gather(reading)
    given, site = reading.given, reading.site
    per_slot, unit = bool(site and site.memory_per_cpu), site.memory.unit if site else None
    reading.copy("queue", lambda text: ",".join(values.named(text).split()) or None, "-q")
    reading.copy("account", lambda text: text or None, "-P")
    reading.copy("time_minutes", _minutes, "-W")
    reading.copy("array_size", _array_size, "-J")

    slots = reading.get("-n", lambda text: values.positive(text.partition(",")[0]), "cpu")
    tile = reading.get("ptile", values.number, "cpu")
    reading.set("cpu", slots and min(slots, tile or slots), "-n")
    if tile:
        reading.set("nodes", ceil_div(slots or 1, tile), "ptile")
    elif reading.get("hosts", values.number, "nodes") == 1:
        reading.set("nodes", 1, "hosts")
    elif slots != 1 and "-n" in given:
        reading.totals.add("cpu")

    if "mem" in given:
        reading.get("-M", partial(_memory, unit=unit))
        amount = reading.get("mem", lambda text: _memory(text.partition("/")[0], unit or "MB"), "memory_mib")
        _per_host(reading, "memory_mib", amount, "mem", per_slot)
    else:
        reading.copy("memory_mib", partial(_memory, unit=unit or "KB"), "-M")

    if "-gpu" in given:
        _gpu(reading, per_slot)
    elif name := next((name for name in _GPUS if name in given), None):
        amount = reading.get(name, lambda text: values.number(re.split("[./]", text)[0]), "gpus")
        _per_host(reading, "gpus", amount, name, per_slot)
    reading.limit_addresses("-v")


def _gather(reading: Reading) -> None:
    for word, index in reading.options(strays_refused=False):
        option: Option | None = None
        if word[:2] in _SINGLE and word[2:3].isdigit():
            option = Option(word[:2], word[2:], index)
        elif word == "-gpu" and reading.upcoming != "-" and (reading.upcoming or "-").startswith("-"):
            option = Option(word, "-", index)
        elif word in (*_SINGLE, "-R") or not (_PLAIN.fullmatch(word) or (reading.upcoming or "-").startswith("-")):
            option = reading.take(word)
        if option and option.name in _SINGLE:
            # In a script, each line can set only what is still unset.
            reading.keep(option, first_wins=reading.lines is not None)
        elif option and option.name == "-R":
            if option.value.count("[") != option.value.count("]"):
                reading.invalid(option.index, f"the brackets of `{option}` do not match", "quote the whole value")
            for body in re.findall(r"\b(?:rusage|span) ?\[([^\[\]]*)\]", option.value):
                for name, value in re.findall(r"\b(\w+) ?= ?([^\s:,|]*)", body.partition("||")[0]):
                    if name in ("mem", "hosts", "ptile", *_GPUS):
                        reading.given[name] = Option(name, value, option.index)


def _gpu(reading: Reading, per_slot: bool) -> None:
    option = reading.given["-gpu"]
    parts = [part.partition("=") for part in option.value.split(":") if part not in ("-", "")]
    if any(not equals and UNKNOWN not in key for key, equals, _ in parts):
        amount = option.value if option.value.isdigit() else "1"
        reading.invalid(option.index, f"LSF refuses `{option}`: it takes key=value pairs", f'write -gpu "num={amount}"')
        return
    reading.given |= {key: Option(key, value, option.index) for key, _, value in parts if key in ("num", "gmodel")}
    if "num" in reading.given:
        number = reading.get("num", lambda text: values.whole(text.partition("/")[0]), "gpus")
        _per_host(reading, "gpus", number, "num", per_slot)
    elif any(UNKNOWN in key for key, _, _ in parts):
        reading.flags.unknown.add("gpus")
    else:
        reading.set("gpus", 1, "-gpu")
    reading.copy("gpu_type", lambda text: text or None, "gmodel")


def _per_host(reading: Reading, figure: str, amount: int | None, name: str, per_slot: bool) -> None:
    scope = reading.given[name].value.partition("/")[2]
    if scope == "task" or (per_slot and not scope):
        reading.scale(figure, amount, "cpu", name)
    else:
        reading.set(figure, amount and ceil_div(amount, (scope == "job" and reading.flags.nodes) or 1), name)


def _memory(text: str, unit: str | None) -> int | None:
    """A bare number is in `unit`; with none, it is not judged."""
    text = text.removesuffix("!")
    if text.startswith("("):  # a reservation in phases
        return None
    if not (match := re.fullmatch(rf"{DECIMAL}([KMGTP]B?)?", text, re.I | re.A)):
        raise Refused("it is not a number followed by KB, MB, GB or TB", values.bad_size(text, "MB").args[1])
    mib = to_mib(parse_size(text, bare=unit or "KB"))
    return (values.bare_size(mib, text, unit, "GB") if unit and not match[1] else mib) or None


def _minutes(text: str) -> int | None:
    if not (match := re.fullmatch(rf"(?:({DIGITS}):)?({DIGITS})(?:/.+)?", text)):
        raise values.bad_time(text, "HH:MM")
    return int(match[1] or 0) * 60 + int(match[2]) or None


def _array_size(text: str) -> int | None:
    if not (match := re.fullmatch(r"[^\[]*\[([^\]]*)\](?:%[0-9]+)?", text)):
        return None
    if not re.match(r"\s*[0-9]", match[1]):
        raise Refused("brackets in a name hold the indexes of an array", "write name[1-10], or leave them out")
    return values.array_size(match[1], lowest=1)
