"""A placement as a scheduler's directives.

A template is a set of blocks, named like the keys of a site's [directives] table, that hold flags without the prefix,
one to a line. Each block comes from the queue, else the site, else the site's template, else the built-in one; the
`extra` blocks of all four add up. A block is left out when the job lacks its value (see `_BLOCKS`).

Variables (none, where the job has no such value; printing one that is none is an error):

    name, log               the job's name, and the stem of its log's path
    cpu, gpus               numbers; `gpus` is 0 for a CPU job
    memory_mib              the whole job's memory
    memory_share_mib        the same, or one core's share where `per_cpu`
    time_minutes, disk_mib
    gpu_type, queue, account, qos, constraint
    array                   with `array.size` and `array.running`
    exclude                 the names of the nodes to avoid
    image                   where the scheduler starts the container: a path, or a name without docker://
    per_cpu, memory_resources, memory_unit, parallel_environment      from the site file

Filters:

    share(n)                divides, rounding up: `disk_mib | share(1024)` is GiB
    hms, dhms, hm           minutes as 36:00:00, 1-12:00:00 and 36:00
    sized(unit)             MiB as a bare number of "KB", "MB" or "GB"; with no unit, such as 512MB
"""

from __future__ import annotations

import marshal
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from types import CodeType
from typing import TYPE_CHECKING, Any

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.request import Placement
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.units import ceil_div
from hpcsubmit.model.words import suggestion
from hpcsubmit.schedulers import get
from hpcsubmit.schedulers.arrays import Array
from hpcsubmit.schedulers.base import RESERVED_NAMES, Merge
from hpcsubmit.sites.limits import queue_for
from hpcsubmit.system.cache import Cache, digest
from hpcsubmit.system.files import expand, read_source, shipped

if TYPE_CHECKING:
    from jinja2 import Environment, Template

    from hpcsubmit.sites.schema import Queue, Site

__all__ = ["directives", "job_name", "unsupported_requests"]

# The blocks in the order written, each with the variable without which it is left out. A job's own QOS is
# last, so that it beats one in the site's `extra`.
_BLOCKS = {
    "shell": "", "name": "", "log": "", "queue": "queue", "account": "account", "cpu": "cpu", "memory": "memory_mib",
    "gpu": "gpus", "constraint": "constraint", "time": "time_minutes", "scratch": "disk_mib", "array": "array",
    "image": "image", "exclude": "exclude", "extra": "", "qos": "qos",
}  # fmt: skip
_LONGEST_NAME = 60
_KIB = {"KB": 1, "MB": 1 << 10, "GB": 1 << 20}
_FILTERS: dict[str, Callable[..., object]] = {
    "share": ceil_div,
    "hm": lambda minutes: f"{minutes // 60}:{minutes % 60:02}",
    "hms": lambda minutes: f"{minutes // 60:02}:{minutes % 60:02}:00",
    "dhms": lambda minutes: (f"{minutes // 1440}-" if minutes >= 1440 else "") + f"{_FILTERS['hms'](minutes % 1440)}",
    "sized": lambda mib, unit=None: ceil_div(mib << 10, _KIB[unit]) if unit else f"{mib}MB",
}
# Values that a template may have no flag for: what to call them, and the block that would hold it.
_OPTIONAL = {"gpu_type": ("GPU type", "gpu"), "constraint": ("constraint", "constraint"), "qos": ("QOS", "qos")}


def job_name(text: str) -> str:
    """Returns a name that all five schedulers accept.

    Calls differ most at their ends, so a long name loses its middle. A digest stands for that, to keep names apart.
    """
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", text)
    if not name[:1].isalpha() or name.lower() in RESERVED_NAMES:
        name = f"job_{name}"
    if len(name) <= _LONGEST_NAME:
        return name
    start = f"{name[:8]}-{digest(name)[:4]}"
    room = _LONGEST_NAME - len(start)
    end = name[-room:]
    if "." in end[:-1]:  # then only whole parts of the name are kept
        return start + end[end.index(".") :]
    return f"{start}.{end[1:]}"


def directives(
    placement: Placement,
    site: Site,
    name: str,
    *,
    log: str,
    array: Array | None = None,
    exclude: Sequence[str] = (),
    image: str | None = None,
) -> list[str]:
    """Returns the lines at the top of a job's script. `image` is one that the scheduler is to start."""
    scheduler = get(site.scheduler)
    shares = (site.memory_per_cpu and placement.cpu) or 1
    variables = {
        **{field: getattr(placement, field) for field in Placement.__slots__ if field != "changes"},
        "name": job_name(name),
        "log": log,
        "array": array,
        "exclude": exclude,
        "image": image and _image_name(image),
        "memory_share_mib": placement.memory_mib and ceil_div(placement.memory_mib, shares),
        "per_cpu": site.memory_per_cpu,
        "memory_resources": site.memory.resource,
        "memory_unit": site.memory.unit,
        "parallel_environment": site.parallel_environment,
    }
    lines, queue = [], queue_for(placement, site)
    if image and not any(_definitions("image", site, queue)):
        help = 'give it in `directives.image`, such as "--container-image={{ image }}"'
        raise InputError(f"the scheduler is to start {image}, and the site file has no flag for that", help=help)
    for block, needed in _BLOCKS.items():
        if not needed or variables[needed]:
            for key, render in _definitions(block, site, queue):
                lines += _flags(key, render, variables, scheduler.prefix)
                if block != "extra":
                    break
    for merge in scheduler.merges:
        lines = _merged(lines, merge)
    return [f"{scheduler.prefix} {line}".lstrip() for line in lines]


def _image_name(image: str) -> str:
    """Returns the image as schedulers take it. Its name becomes part of a directive, where it cannot be quoted."""
    if not re.fullmatch(r"[\w@+:./-]+", image, re.A):
        raise InputError(f"the image {image!r} cannot be named in a directive", help="give it a plainer path")
    return image.removeprefix("docker://")


def unsupported_requests(placement: Placement, site: Site) -> list[str]:
    """Returns what the placement asks for that leaves no trace in its directives."""
    queue = queue_for(placement, site)
    if queue and {node.gpu_type for node in queue.nodes if node.has_gpu} == {placement.gpu_type}:
        placement = replace(placement, gpu_type=None)  # the choice of queue settles it
    sentences = []
    for field, (noun, block) in _OPTIONAL.items():
        if value := getattr(placement, field):
            without: dict[str, Any] = {field: None}
            try:
                other = directives(replace(placement, **without), site, "job", log="job")
            except InputError:  # the site's block cannot do without it
                continue
            if other == directives(placement, site, "job", log="job"):
                scheduler = get(site.scheduler)
                fix = "" if scheduler.is_local else f"; the site file can give one in `directives.{block}`"
                sentences.append(
                    f"the {noun} `{value}` is not asked for, since {scheduler.title} has no standard flag for it{fix}"
                )
    return sentences


Render = Callable[[dict[str, Any]], str]


def _definitions(block: str, site: Site, queue: Queue | None) -> Iterator[tuple[str, Render]]:
    """Yields what defines a block, the winner first, each with its name for messages."""
    for owner, label in ((queue, f"queue `{queue and queue.name}`"), (site, "the site")):
        if owner and (text := getattr(owner.directives, block)) is not None:
            yield f"`directives.{block}` of {label}", _text_renderer(text)
    templates = [expand(site.template)] if site.template else []
    templates.append(shipped("templates") / f"{site.scheduler}.j2")
    for path in map(str, templates):
        if block in _file(path).blocks:
            yield f"block `{block}` of {path}", _block_renderer(_file(path), block)


@cache
def _text_renderer(text: str) -> Render:
    compiled = cache(lambda: _environment().from_string(text))  # on first use, where errors are caught
    return lambda variables: compiled().render(variables)


def _block_renderer(template: Template, block: str) -> Render:
    return lambda variables: "".join(template.blocks[block](template.new_context(variables)))


def _flags(key: str, render: Render, variables: dict[str, Any], prefix: str) -> list[str]:
    try:
        text = render(variables)
    except Exception as error:  # a site's expression can raise anything
        undefined = re.fullmatch(r"'(\w+)' is undefined", str(error))
        raise InputError(f"{key}: {error}", help=suggestion(undefined[1], variables) if undefined else "") from None
    lines = [flags for line in text.splitlines() if (flags := line.strip().removeprefix(prefix).strip())]
    for line in lines:
        if not line.startswith("-" if prefix else "#"):
            raise InputError(f"{key}: `{line}` is not a flag", help="shell commands belong in `prologue`")
    return lines


def _printed(value: object) -> object:
    if value is None:
        raise ValueError("it prints a value that this job does not have; put that part inside {% if ... %}")
    return value


@cache
def _environment() -> Environment:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, finalize=_printed)
    environment.filters.update(_FILTERS)
    return environment


@cache
def _file(path: str) -> Template:
    environment, source = _environment(), read_source(path)
    code = marshal.loads(Cache().kept(lambda: marshal.dumps(_compiled(source)), "template", source.text))
    return environment.template_class.from_code(environment, code, environment.make_globals(None))


def _compiled(source: Source) -> CodeType:
    """Checks that a template holds only known blocks, and turns it into Python."""
    from jinja2 import TemplateSyntaxError, nodes

    try:
        tree = _environment().parse(source.text)
        for node in tree.body:
            place = source.place(source.offset(node.lineno))
            if isinstance(node, nodes.Block):
                if node.name not in _BLOCKS:
                    raise InputError(f"unknown block `{node.name}`", place, suggestion(node.name, _BLOCKS))
            elif not isinstance(node, nodes.Output) or any(getattr(part, "data", "?").strip() for part in node.nodes):
                raise InputError("this is outside any block", place, "put it inside {% block extra %}...{% endblock %}")
        return _environment().compile(tree)
    except TemplateSyntaxError as error:
        raise InputError(f"is not a valid template: {error.message}", Place(source.path, error.lineno, 1)) from None


def _merged(lines: list[str], merge: Merge) -> list[str]:
    """Puts one flag in place of all that match, on the line where the first was."""
    pattern = re.compile(rf"(?<!\S){merge.pattern}(?!\S)")
    found = [(number, value.strip("\"'")) for number, line in enumerate(lines) for value in pattern.findall(line)]
    if not found:
        return lines
    rest = [pattern.sub("", line).strip() for line in lines]
    rest.insert(found[0][0], merge.join(list(dict.fromkeys(value for _, value in found))))
    return [line for line in rest if line]
