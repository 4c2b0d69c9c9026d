"""Causes that a program's words suggest, and that the job's inputs speak against. Such a cause is left open."""

import re
from collections.abc import Collection
from dataclasses import replace

from hpcsubmit.diagnose.command_words import FailedCommand
from hpcsubmit.diagnose.data_files import DataFile
from hpcsubmit.diagnose.failed import Evidence
from hpcsubmit.diagnose.finders import Inputs
from hpcsubmit.diagnose.input_checks import is_unproven
from hpcsubmit.diagnose.own_limit import is_held_by_own_limit
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.indexes import OF_BWA, OF_FORMATS
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.units import MIB
from hpcsubmit.model.words import listing

_ONE_ALLOCATION = lazy_re(r"bad_alloc|[mc]alloc|allocat", re.I)
_INDEX_NAME = lazy_re(r"ind(ex|ices)|\.(idx|mmi|dmnd)$", re.I)
# The files are compared only with each other, and only by the names and lengths of their contigs.
_NOT_COMPARED = lazy_re(r"chromosome code|allele|\bbases?\b|md5|checksum|\bref\b(?!\.)", re.I)
# An index seldom needs more than this many times its size, once it is in memory.
_MOST_GROWTH = 10
# With less than this, programs take a failed allocation for any fault of the file that they are reading.
_STARVED_MIB = 256


def with_doubts(finding: Finding, job: Evidence, command: FailedCommand, inputs: Inputs) -> Finding:
    """Takes the cause from a finding if the inputs show that it may only follow from another one."""
    would_show = bool(inputs) and _would_show_in_the_files(finding, inputs)
    # The checks open the indexes beside the inputs, so they run only where their answer can matter.
    if (would_show or command.address_limit_mib < _STARVED_MIB) and is_unproven(finding.rule, inputs, command):
        suggestion = f"the log suggests that {finding.message.partition(':')[0]}"
        if would_show:
            help = f"look at each file that the log names, and at what each step hands on; failing that, {finding.help}"
            return _left_open(finding, f"{suggestion}, but the job's inputs do not show that", help)
        help = "raise the command's `ulimit`, which counts in KiB, and try again"
        return _left_open(finding, f"{suggestion}, but the program had very little memory", help)
    if finding.rule == "out-of-memory" and (indexes := _too_small_to_fill_memory(finding, job, command, inputs)):
        message = f"the program could not get memory, though its inputs are small for {job.asked}"
        names = listing([file.path.name for file in indexes], 3)
        help = f"a damaged index can state any size, so make or copy {names} again; if it is whole, ask for more memory"
        return _left_open(finding, message, help)
    return finding


def _left_open(finding: Finding, message: str, help: str) -> Finding:
    return replace(finding, rule="unknown-failure", message=f"{message}; the cause is not known", help=help)


def _would_show_in_the_files(finding: Finding, inputs: Inputs) -> bool:
    """Says whether the inputs were read so fully that they would show the fault that the log names."""
    if any(file.path.name + ending in finding.quote for file in inputs for ending in OF_BWA):
        return False  # of bwa's index, only the sizes are known
    if finding.rule == "index-missing":
        return any(file.path.suffix in OF_FORMATS and file.path.name in finding.quote for file in inputs)  # it is there
    if finding.rule == "input-corrupt":
        # A table does not show where it ends, but it does show that it is not empty.
        return _are_known(inputs) if "is empty" in finding.quote else all(file.is_whole for file in inputs)
    if finding.rule == "pairs-differ":
        # The mates within a BAM file are not compared.
        return _are_known(inputs) and any(file.kind not in ("alignments", "fasta") for file in inputs)
    return finding.rule == "contigs-differ" and _are_known(inputs) and not _NOT_COMPARED.search(finding.quote)


def _are_known(inputs: Inputs) -> bool:
    return all(file.is_read_whole and not file.is_opaque for file in inputs)


def _too_small_to_fill_memory(
    finding: Finding, job: Evidence, command: FailedCommand, inputs: Collection[DataFile]
) -> list[DataFile]:
    """Returns the inputs that are named like an index, if an allocation failed that their size does not explain."""
    memory_mib = job.asked.memory_mib if job.asked else None
    if not memory_mib or not _ONE_ALLOCATION.search(finding.quote) or is_held_by_own_limit(job, command):
        return []
    if _MOST_GROWTH * sum(file.size for file in inputs) > memory_mib * MIB:
        return []
    return [file for file in inputs if _INDEX_NAME.search(file.path.name)]
