"""The flags of Torque's qsub."""

import re

from hpcsubmit.model.units import ceil_div
from hpcsubmit.schedulers import values
from hpcsubmit.schedulers.flags import UNKNOWN, Reading, Refused
from hpcsubmit.schedulers.pbs import resources

_VALUED = "aAbcCdDeFijJkKlLmMNopPqrStTuvwW"
# Words after `gpus=` that set a mode, and so are not node properties.
_GPU_MODES = ("default", "shared", "exclusive", "exclusive_process", "exclusive_thread", "reseterr")


def read(reading: Reading) -> None:
    resources.gather(reading, _VALUED, first_wins=False, strays_refused=False)
    given = reading.given
    reading.copy("queue", lambda text: text.partition("@")[0] or None, "-q")
    reading.copy("account", lambda text: text or None, "-A")
    reading.copy("time_minutes", _walltime, "walltime")
    reading.copy("array_size", values.array_size, "-t")
    reading.get("-N", _name)
    if "-P" in given:
        reading.invalid(given["-P"].index, "on Torque `-P` names a proxy user, which only managers may do", "write -A")
    elif "-J" in given:
        reading.invalid(given["-J"].index, "`-J` is PBS Pro's flag for arrays", "write -t")
    if "select" in given:
        message = "Torque accepts `select` and ignores it, so the job gets none of what it lists"
        reading.suspicious(given["select"].index, message, "write -l nodes=1:ppn=N and -l mem=SIZE")

    if "nodes" in given:
        read_nodes(reading)
    else:
        reading.copy("cpu", values.number, "ncpus", "procs")
        reading.totals |= {"cpu"} if "procs" in given else set()
    if "nodes:gpus" not in given:
        reading.copy("gpus", values.number, "gpus")
    reading.scale("memory_mib", reading.get("pmem", resources.memory, "memory_mib"), "cpu", "pmem")
    if total := reading.get("mem", resources.memory, "memory_mib"):
        reading.set("memory_mib", ceil_div(total, reading.flags.nodes or 1), "mem")
    reading.limit_addresses("vmem", "pvmem")


def read_nodes(reading: Reading) -> None:
    """`nodes=1:ppn=4:gpus=2:a100`, which PBS Pro also takes."""
    parts = resources.unpack(reading, "nodes", {"ppn": "cpu", "gpus": "gpus"})
    reading.copy("cpu", lambda text: values.whole(text.partition("#")[0]) or None, "nodes:ppn")
    reading.copy("gpus", values.number, "nodes:gpus")
    if "gpus" in parts:
        after = list(parts)[list(parts).index("gpus") + 1 :]
        kind = next((word for word in after if not parts[word] and word not in _GPU_MODES), None)
        if kind and UNKNOWN in kind:
            reading.flags.unknown.add("gpu_type")
        elif kind and _is_gpu_type(reading, kind):
            reading.set("gpu_type", kind, "nodes")
    if "mem" in parts:
        reading.invalid(reading.given["nodes"].index, "memory cannot be part of `nodes`", "give it a -l of its own")


def _is_gpu_type(reading: Reading, word: str) -> bool:
    """A node property can stand for anything."""
    from hpcsubmit.model.gpus import models_in
    from hpcsubmit.sites.placement import site_gpu_types

    return bool(models_in(word)) or (reading.site is not None and word in site_gpu_types(reading.site))


def _walltime(text: str) -> int | None:
    if match := re.fullmatch(rf"({values.DIGITS}):([0-9]+:[0-9]+:[0-9]+)", text):  # with days
        return int(match[1]) * 1440 + ceil_div(resources.seconds(match[2]), 60) or None
    return resources.walltime(text)


def _name(text: str) -> str:
    if not re.fullmatch(r"\S{1,256}", text):
        raise Refused("a name is up to 256 characters, with no spaces", "keep to letters, digits and _ - .")
    return text
