"""Site files as text: found on the live cluster, carried over from Caper, or listed."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tomlkit
from pydantic import BaseModel

from hpcsubmit import schedulers
from hpcsubmit.detect.host import Offer, survey
from hpcsubmit.engines.caper import BACKENDS, queue_key, read_conf
from hpcsubmit.model.errors import HpcsubmitError, InputError
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import listing, printable
from hpcsubmit.schedulers.detect import detect_scheduler, discover
from hpcsubmit.schedulers.submit_command import scheduler_for
from hpcsubmit.sites.catalog import SiteFile, load_site, named_sites
from hpcsubmit.sites.schema import Container, Memory, Modules, Site
from hpcsubmit.system.files import read_source
from hpcsubmit.system.settings import parse_toml, validate
from hpcsubmit.system.terminal import say

_TABLES: dict[str, type[BaseModel]] = {"": Site, "memory": Memory, "modules": Modules, "container": Container}
_NEXT = "Edit it as needed, then run `hpcsubmit site check` on it."
_QUEUES = "# A job takes the first queue that fits. Scarce, preemptible and spent ones are tried last."
_REQUESTED = {"cpu", "memory_mib", "time_minutes", "gpus", "queue", "account"}


def from_cluster(scheduler: str | None) -> str:
    if not (name := scheduler or detect_scheduler()):
        help = "run this on a login node; --scheduler NAME shows what that one says, and `local` needs none"
        raise HpcsubmitError("no scheduler answers on this machine", help=help)
    dialect, found, host = schedulers.get(name), discover(name), survey()
    data = {"format": 1, **found.data}
    offers = {**host.offers, "": [] if dialect.is_local else [('account = "NAME"', "If jobs must name one.")]}
    notes = [f"What {dialect.title} reported to `hpcsubmit site detect`.", _NEXT]
    for subject, words in found.gaps.items():
        notes.append(f"Not known: {subject} ({words})")
        say(f"the file says nothing of {subject}: {words}", "warning")
    if any("gpus" in node for queue in data.get("queue", ()) for node in queue.get("nodes", ())):
        notes.append('Add driver = "VERSION" to the GPU nodes, for lint; `hpcsubmit preflight --on-node` shows it.')
    closed = [f"{queue}: {reason}" for queue, reason in found.closed.items()]
    ending = ["", "# Queues that cannot run your jobs:", *(_comment(f"  {line}") for line in closed), ""]
    return to_toml(data | host.tables, notes, offers, found.remarks) + ("\n".join(ending) if closed else "")


def from_caper(path: str, scheduler: str | None) -> str:
    source = read_source(path)
    conf = read_conf(source)
    if (backend := conf.get("backend", "").lower()) not in (*BACKENDS, "local"):
        message = f"the backend `{backend}` is no cluster's" if backend else "it names no `backend`"
        raise InputError(message, source.place_of("backend"), f"Caper's are {listing(BACKENDS)}")
    resources, extra = (conf.get(f"{backend}_{key}_param", "") for key in ("resource", "extra"))
    # Caper has one backend for PBS Pro and Torque.
    name = scheduler or (scheduler_for("qsub", resources) if backend == "pbs" else backend)
    notes = [f"From Caper's {source.path}, which knows no limits.", _NEXT]
    queue = conf.get(queue_key(backend), "")
    data: dict[str, Any] = {
        "format": 1,
        "scheduler": name,
        "account": conf.get(f"{backend}_account"),
        "parallel_environment": conf.get("sge_pe") if backend == "sge" else None,
        "memory": _memory(backend, resources),
        "queue": [{"name": each} for each in queue.split(",") if each],
    }
    if extra and _is_plain(extra, name):
        data["directives"] = {"extra": extra}
    elif extra:
        notes.append(f"Left out, since it may replace what tasks ask for: {backend}-extra-param={extra}")
    if resources:
        notes.append(f"Left out; put any flag that every job needs in [directives] extra: {resources}")
    data = {key: value for key, value in data.items() if value}
    try:
        validate(Site, data, Source(""))
    except InputError as error:
        raise InputError(f"does not make a site: {error.message}", Place(source.path)) from None
    return to_toml(data, notes)


def _memory(backend: str, resources: str) -> dict[str, Any]:
    if backend == "sge":
        named = [name for name in ("h_vmem", "mem_free", "m_mem_free", "virtual_free") if f" {name}=" in resources]
        return {"resource": named or ["h_vmem"]}
    return {"per": "cpu"} if "--mem-per-cpu" in resources or "pmem=" in resources else {}


def _is_plain(flags: str, scheduler: str) -> bool:
    """Says whether the flags can be added to any job as they are."""
    try:
        words = shlex.split(flags)
    except ValueError:
        return False
    read = schedulers.get(scheduler).read(words)
    return not (read.where.keys() & _REQUESTED or read.problems or read.end < len(words) or set(flags) & set("${\n"))


def resolved(file: SiteFile) -> str:
    """Returns the file as it is written, unless it extends another."""
    if file.source.text and "extends" not in parse_toml(file.source):
        return file.source.text
    note = f"{file.source.path}, with what it extends." if file.source.path else "No site file is chosen."
    return to_toml(file.data, [note])


def overview() -> Iterator[dict[str, str | None]]:
    for name, path in named_sites().items():
        try:
            site = load_site(path).site
            scheduler, description = str(site.scheduler), site.description
        except InputError as error:
            scheduler, description = "", f"cannot be used: {error}"
        yield {"name": name, "scheduler": scheduler or None, "description": description, "file": str(path)}


def to_toml(
    data: Mapping[str, Any],
    notes: Sequence[str],
    offers: Mapping[str, Sequence[Offer]] = {},
    remarks: Sequence[Sequence[str]] = (),
) -> str:
    """Returns a site file's text. `offers` become commented-out lines, by table, and `remarks` comments, by queue."""
    lines = list(map(_comment, notes))
    top = {key: value for key, value in data.items() if key != "queue" and not isinstance(value, dict)}
    tables = {key: value for key, value in data.items() if isinstance(value, dict)}
    for name, table in {"": top, **tables}.items():
        if table or offers.get(name):
            lines += _table_lines(name, table, offers.get(name, ()))
    queues = data.get("queue", ())
    for number, queue in enumerate(queues):
        lines.append("")
        if number == 0 and len(queues) > 1:
            lines.append(_QUEUES)
        lines.append("[[queue]]")
        lines += [_pair(key, value) for key, value in queue.items()]
        if remarks:
            lines += [_comment(f"Note: {remark}.") for remark in remarks[number]]
    return "\n".join(lines) + "\n"


def _table_lines(name: str, table: Mapping[str, Any], offers: Sequence[Offer]) -> Iterator[str]:
    """Yields one table, with each key's description beside it. The top of the file has the empty name."""
    if name:
        yield from ("", f"[{name}]")
    fields = _TABLES[name].model_fields if name in _TABLES else {}
    for key, value in table.items():
        if key in fields and (description := fields[key].description):
            first_sentence = description.partition(". ")[0].removesuffix(".")
            yield f"{_pair(key, value):<32}  # {first_sentence}."
        else:
            yield _pair(key, value)
    for line, why in offers:
        yield f"# {line:<30}  # {why}"


def _comment(text: str) -> str:
    return "# " + printable(text).replace("\n", " ")


def _pair(key: str, value: Any) -> str:
    return f"{tomlkit.key(key).as_string()} = {_inline(value)}"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_pair(*pair) for pair in value.items()) + " }"
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict):
        return "[\n" + "".join(f"  {_inline(item)},\n" for item in value) + "]"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else tomlkit.item(value).as_string()
