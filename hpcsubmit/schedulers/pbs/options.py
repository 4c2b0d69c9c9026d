"""The flags of PBS Pro's qsub."""

import re

from hpcsubmit.model.units import ceil_div
from hpcsubmit.schedulers import values
from hpcsubmit.schedulers.flags import Reading, Refused
from hpcsubmit.schedulers.pbs import resources
from hpcsubmit.schedulers.torque.options import read_nodes

_VALUED = "aAcCejJklmMNopPqrRSuvW"
_IN_CHUNK = {"ncpus": "cpu", "mem": "memory_mib", "ngpus": "gpus"}
_GPU_TYPES = ("select:gpu_type", "select:gpu_model", "gpu_type", "gpu_model")


def read(reading: Reading) -> None:
    resources.gather(reading, _VALUED + "t", first_wins=True, strays_refused=True)
    given = reading.given
    reading.copy("queue", lambda text: text.partition("@")[0] or None, "-q")
    reading.copy("account", lambda text: text or None, "-A", "-P")
    reading.copy("time_minutes", resources.walltime, "walltime")
    reading.copy("array_size", _array_size, "-J")
    reading.get("-N", _name)
    if "-t" in given:
        reading.invalid(given["-t"].index, "`-t` is Torque's flag for arrays", "write -J")

    if "select" in given:
        for name in ("nodes", "ncpus", "ngpus", "mem", "vmem"):
            reading.exclusive("select", name, help="ask for everything inside select, as in select=1:ncpus=4:mem=8gb")
        if "walltime" in resources.unpack(reading, "select", _IN_CHUNK):
            reading.invalid(given["select"].index, "walltime cannot be part of select", "give it a -l of its own")
    elif "nodes" in given:
        read_nodes(reading)
    reading.copy("cpu", lambda text: values.whole(text) or None, "select:ncpus", "ncpus")
    reading.copy("gpus", values.whole, "select:ngpus", "ngpus")
    if reading.flags.gpus or "gpus" in reading.flags.unknown:
        reading.copy("gpu_type", lambda text: text or None, *_GPU_TYPES)
    reading.copy("memory_mib", resources.memory, "select:mem")
    if "select" not in given:
        if total := reading.get("mem", resources.memory, "memory_mib"):
            reading.set("memory_mib", ceil_div(total, reading.flags.nodes or 1), "mem")
        if "ncpus" in given and reading.site and reading.site.directives.cpu:
            # A site that asks for plain totals splits them over nodes by itself.
            reading.totals |= {figure for name, figure in _IN_CHUNK.items() if name in given}
    reading.limit_addresses("select:vmem", "vmem", "pvmem")


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w+.-]{1,230}", text, re.A):
        raise Refused("a name is up to 230 letters, digits and _ - + .", "keep to those")
    return text


def _array_size(text: str) -> int | None:
    spans = values.ranges(text)
    if not spans or len(spans) > 1 or spans[0].stop - spans[0].start < 2:
        raise Refused("an array is one range, whose end is above its start", "write a range such as 1-10")
    return len(spans[0])
