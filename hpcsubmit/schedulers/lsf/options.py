"""The flags of bsub."""

import re
from functools import partial

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import ceil_div, parse_size, to_mib
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.schedulers import values
from hpcsubmit.schedulers.flags import FlagReader, Option, Refused
from hpcsubmit.schedulers.values import DECIMAL, DIGITS

_PLAIN = lazy_re(r"-(?:[BHKNVhrx]|I[SX]?[ps]?|Ne|XF|Zs|ar|rn|ti|tty|ul)")
_SINGLE = ("-G", "-J", "-M", "-P", "-W", "-e", "-gpu", "-n", "-o", "-q", "-v")
# A bare limit is in KB unless the site has chosen another unit, as most have. A million or more can only be KB.
_OF_UNKNOWN_UNIT = lazy_re(r"[0-9]{1,6}!?")
# In `rusage`, from before there was -gpu.
_GPUS = ("ngpus_physical", "ngpus_excl_p", "ngpus_excl_t", "ngpus_shared", "ngpus")


def read(reader: FlagReader) -> None:
    _gather(reader)
    per_slot = bool(reader.site and reader.site.memory_per_cpu)
    reader.copy("queue", lambda text: ",".join(values.named(text).split()) or None, "-q")
    reader.copy("account", lambda text: text or None, "-P")
    reader.copy("time_minutes", _minutes, "-W")
    reader.copy("array_size", _array_size, "-J")
    _read_cores(reader)
    _read_memory(reader, per_slot)
    if "-gpu" in reader.given:
        _gpu(reader, per_slot)
    elif name := next((name for name in _GPUS if name in reader.given), None):
        amount = reader.get(name, lambda text: values.number(re.split("[./]", text)[0]), "gpus")
        _per_host(reader, "gpus", amount, name, per_slot)
    reader.limit_addresses("-v")


def _read_cores(reader: FlagReader) -> None:
    """Reads the slots of `-n`, which LSF may spread over hosts unless `span[...]` says how."""
    slots = reader.get("-n", lambda text: values.positive(text.partition(",")[0]), "cpu")
    per_host = reader.get("ptile", values.number, "cpu")
    reader.set("cpu", slots and min(slots, per_host or slots), "-n")
    if per_host:
        reader.set("nodes", ceil_div(slots or 1, per_host), "ptile")
    elif reader.get("hosts", values.number, "nodes") == 1:
        reader.set("nodes", 1, "hosts")
    elif slots != 1 and "-n" in reader.given:
        reader.totals.add("cpu")


def _read_memory(reader: FlagReader, per_slot: bool) -> None:
    """Reads what `rusage[mem=...]` reserves, or else the limit of `-M`."""
    given = reader.given
    unit = reader.site.memory.unit if reader.site else None
    if "mem" in given:
        limit = reader.get("-M", partial(_memory, unit=unit))
        amount = reader.get("mem", lambda text: _memory(text.partition("/")[0], unit or "MB"), "memory_mib")
        _per_host(reader, "memory_mib", amount, "mem", per_slot)
        _compare_limit(reader, limit, amount, unit)
    elif not unit and "-M" in given and _OF_UNKNOWN_UNIT.fullmatch(given["-M"].value):
        reader.flags.unknown.add("memory_mib")
        reader.flags.where["memory_mib"] = given["-M"].index
    else:
        reader.copy("memory_mib", partial(_memory, unit=unit or "KB"), "-M")


def _compare_limit(reader: FlagReader, limit: int | None, reserved: int | None, unit: str | None) -> None:
    """With no unit known, a bare limit can be compared only with a reservation that is bare too."""
    if not limit or not reserved:
        return
    option, reservation = reader.given["-M"], reader.given["mem"]
    if not unit and option.value.isdecimal() and reservation.value.isdecimal():
        limit, reserved = int(option.value), int(reservation.value)
    elif not unit and (option.value[-1:].isdigit() or reservation.value[-1:].isdigit()):
        return
    if 2 * limit < reserved:
        message = f"`{option}` limits the job to less than half of the `{reservation}` that it reserves"
        reader.suspicious(option.index, message, f"write -M {reservation.value.partition('/')[0]}")


def _gather(reader: FlagReader) -> None:
    for word, index in reader.options(strays_refused=False):
        option: Option | None = None
        if word[:2] in _SINGLE and word[2:3].isdigit():
            option = Option(word[:2], word[2:], index)
        elif word == "-gpu" and reader.upcoming != "-" and (reader.upcoming or "-").startswith("-"):
            option = Option(word, "-", index)
        elif word in (*_SINGLE, "-R") or not (_PLAIN.fullmatch(word) or (reader.upcoming or "-").startswith("-")):
            option = reader.take(word)
        if option and option.name in _SINGLE:
            # In a script, each line can set only what is still unset.
            reader.keep(option, first_wins=reader.lines is not None)
        elif option and option.name == "-R":
            if option.value.count("[") != option.value.count("]"):
                reader.invalid(option.index, f"the brackets of `{option}` do not match", "quote the whole value")
            for body in re.findall(r"\b(?:rusage|span) ?\[([^\[\]]*)\]", option.value):
                for name, value in re.findall(r"\b(\w+) ?= ?([^\s:,|]*)", body.partition("||")[0]):
                    if name in ("mem", "hosts", "ptile", *_GPUS):
                        reader.given[name] = Option(name, value, option.index)


def _gpu(reader: FlagReader, per_slot: bool) -> None:
    option = reader.given["-gpu"]
    parts = [part.partition("=") for part in option.value.split(":") if part not in ("-", "")]
    if any(not equals and UNKNOWN not in key for key, equals, _ in parts):
        amount = option.value if option.value.isdigit() else "1"
        reader.invalid(option.index, f"LSF refuses `{option}`: it takes key=value pairs", f'write -gpu "num={amount}"')
        return
    reader.given |= {key: Option(key, value, option.index) for key, _, value in parts if key in ("num", "gmodel")}
    if "num" in reader.given:
        number = reader.get("num", lambda text: values.whole(text.partition("/")[0]), "gpus")
        _per_host(reader, "gpus", number, "num", per_slot)
    elif any(UNKNOWN in key for key, _, _ in parts):
        reader.flags.unknown.add("gpus")
    else:
        reader.set("gpus", 1, "-gpu")
    reader.copy("gpu_type", lambda text: text or None, "gmodel")


def _per_host(reader: FlagReader, setting: str, amount: int | None, name: str, per_slot: bool) -> None:
    scope = reader.given[name].value.partition("/")[2]
    if scope == "task" or (per_slot and not scope):
        reader.scale(setting, amount, "cpu", name)
    else:
        reader.set(setting, amount and ceil_div(amount, (scope == "job" and reader.flags.nodes) or 1), name)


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
