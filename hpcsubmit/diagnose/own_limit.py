"""A command that limits its own memory with `ulimit`. More memory for its job would not help it."""

import math
from dataclasses import replace

from hpcsubmit.diagnose.command_words import FailedCommand
from hpcsubmit.diagnose.failed import Evidence
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import format_mib

# Programs reserve up to this much address space before they use any, as for the stacks of their threads.
_TIGHT_MIB = 2048
_OF_AN_ALLOCATION = ("out-of-memory", "heap-exceeds-memory")
_NO_ROOM = lazy_re("failed to map segment|resource temporarily unavailable")


def is_held_by_own_limit(job: Evidence, command: FailedCommand) -> bool:
    """Says whether the command's limit is a tight one, or is below the memory of its job."""
    return command.address_limit_mib < max(_TIGHT_MIB, (job.asked and job.asked.memory_mib) or 0)


def with_own_limit(finding: Finding, job: Evidence, command: FailedCommand) -> Finding:
    """Blames the command's limit for an allocation that failed, and a tight one for a crash too."""
    limit = command.address_limit_mib
    has_broken_down = finding.rule == "unknown-failure" and (command.crashes or _NO_ROOM.search(command.said))
    is_starved = limit < _TIGHT_MIB and (has_broken_down or finding.rule == "thread-limit")
    if not is_starved and not (math.isfinite(limit) and finding.rule in _OF_AN_ALLOCATION):
        return finding
    own_limit = f"the command's own `ulimit` of {format_mib(math.ceil(limit))}"
    if not is_held_by_own_limit(job, command):
        return replace(finding, help=f"{finding.help}; {own_limit} may have to rise too")
    message = f"{own_limit} leaves the program too little memory"
    help = "raise that limit, which counts address space in KiB, or take it out; or lower the program's own budget"
    return replace(finding, rule="out-of-memory", message=message, help=help, override=())
