"""What a name stands for, by its words: an input's, a variable's, an option's or a runtime key's."""

import re
from functools import lru_cache
from itertools import pairwise

from hpcsubmit.model.regexes import lazy_re

_WORD = lazy_re(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_UNITS = {"kb": "KB", "mb": "MB", "gb": "GB", "g": "GB", "tb": "TB", "bytes": "B", "mbytes": "MB", "gbytes": "GB"}

# A word that names a resource. The first that matches counts, so `mem_per_thread` is memory.
_RESOURCES = {
    "image": r"docker|container|singularity",
    "gpus": r"(n|num)?gpus?|accelerator",
    "memory": r"(max|total|local|java|jvm|otherjvm|[gm]b)?(mem|memory|ram|heap|xmx)([gm]b?|size|limit)?",
    "threads": r"(n|num|m|max|local)?(threads?|cpus?|cores)|(n|num) ?(core|procs?)|(?<!every )nth|processors",
    "workers": r"(n|num|max)?(jobs|workers|processes|procs)",
    "disk": r"disks?",
    "time": r"walltime|(run)?time(out)?(?= (in )?(min|mins|minutes|hrs?|hours))",
}
_ANY_RESOURCE = lazy_re("|".join(rf"\b(?P<{kind}>{pattern})\b" for kind, pattern in _RESOURCES.items()))
# With one of these, the name is about a resource and is no amount of it.
_NO_AMOUNT = lazy_re(
    r"\b(all|arch|args?|boot|bwa|cache|device|dir|driver version|factor|field|file|flags?|fraction|free|id|len|length"
    r"|in (memory|ram)"
    r"|low|mode|model|monitor\w*|multiplier|name|only|opts|options|path|pct|percent\w*|platform|prefix|proportion"
    r"|queue|ratio|reads?|records|registry|runners?|save|scale|scaling|tag|threshold|tile|type|unit|use|version)\b"
)
_OTHER_MEASURES = frozenset({"hours", "min", "occ", "seconds", "time", "timeout", "usage"})


@lru_cache(maxsize=8192)
def words_of(name: str) -> list[str]:
    """Splits a name into words. `javaXmxMiB` gives java, xmx and mb."""
    return [word.lower() for word in _WORD.findall(re.sub(r"(?:(?<=[KMGT])|(?<=_[kmgt]))i[bB](?![a-z])", "b", name))]


@lru_cache(maxsize=8192)
def resource_of(name: str) -> str:
    """Returns what a name stands for: image, gpus, gpu_type, memory, threads, workers, disk or
    time, or else the empty text.
    """
    words = words_of(name)
    line = " ".join(word for before, word in pairwise(["", *words]) if before != "per")
    named = {match.lastgroup for match in _ANY_RESOURCE.finditer(line)}
    found = next((kind for kind in _RESOURCES if kind in named), "")
    if found == "gpus" and words[-1] in ("type", "model"):
        return "gpu_type"
    if found == "gpus" and re.search(r"\b(mem|memory|ram)\b", line):
        return ""
    if found != "time" and not _OTHER_MEASURES.isdisjoint(words):
        return ""
    return "" if _NO_AMOUNT.search(line) else found


def unit_of(name: str) -> str:
    """Returns the unit that a name such as `--mem-gb` holds, or the empty text."""
    words = (re.sub(r"^(max)?(memory|mem|ram|heap|xmx)|ram$", "", word) for word in words_of(name))
    return next((_UNITS[word] for word in words if word in _UNITS), "")
