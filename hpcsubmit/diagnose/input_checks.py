"""The faults that a job's input files prove, whatever its program calls them.

Some faults make any program fail. Healthy inputs have the others too, as an unsorted file shows, so one of those counts
only if the job's last complaint speaks of its subject.
"""

import re
from typing import NamedTuple

from hpcsubmit.diagnose import finders
from hpcsubmit.diagnose.command_words import CHROMOSOME, FailedCommand
from hpcsubmit.diagnose.data_files import DataFile
from hpcsubmit.diagnose.finders import Finder, Inputs, each
from hpcsubmit.failures import COLLECTS
from hpcsubmit.model.regexes import lazy_re

_SORTED = lazy_re(r"\.(bam|cram|sam|bcf|(vcf|bed|gtf|gff3?)(\.b?gz)?)$")
_READS = lazy_re(r"\.f(ast)?q(\.gz)?$")
_REGION = lazy_re(rf"({CHROMOSOME})(:[\d,:-]+)?|[\w.]+:\d[\d,]*-[\d,]+")
# The names of formats, by the kind that `DataFile` gives such a file. It knows none of the last kind.
_FORMAT = lazy_re(
    r"""(?x) (?<![\w.])(?: (?P<alignments>[sb]am|cram) | (?P<variants>[vb]cf) | (?P<fasta>fasta)
    | (?P<fastq>fastq) | (?P<bed>bed) | (?P<annotation>g[tf]f3?)
    | (?P<other>big(?:wig|bed)|hdf5|newick|nexus|phylip|stockholm|genbank|fast5|pdb) )\b"""
)
# Many options that are named for one format take a similar one too.
_TAKEN_FOR = {
    **dict.fromkeys(("fasta", "fastq"), frozenset(("fasta", "fastq"))),
    "alignments": frozenset(("alignments", "fastq")),
    "annotation": frozenset(("annotation", "bed")),
    "variants": frozenset(("variants", "bed")),
}
_UNREADABLE = (
    r"(not|n't|unable to|fail\w*( to)?|error|problem)\W+(\w+ ){0,2}(read|pars|load|open|recogni|determin|detect)"
    r"|invalid|unexpected|not (a )?valid|format|supports? only|only .*support|expect"
    r"|\bnot an? |neither|(begin|start) with|look like|extension"
)
_UNREADABLE_TEXT = r"pars|format|\bline \d|(not|n't|to|error) read|look like|extension"
_UNREADABLE_RECORDS = r"(not|n't|to|error( while)?) (read|load|pars)\w* (the )?(input|sequence|record|alignment)"
_OF_READING = (
    r"gz|compress|magic|read|pars|format|\bline|record|header|column|field|token|unpack|decod|invalid|improper|illegal"
    r"|out of (range|bounds)|input|segmentation"
)
_OF_MATES = r"pair|\bmate|forward|read ?(names?|ids?|[12])\b|\br[12]\b"
_OF_THE_REFERENCE = r"fai|fasta|fetch|\bref|contig|chrom|sequence|dictionar|index"
_OF_AN_INDEX = r"(?<!list )(?<!string )(?<!tuple )\b(index(ed|es)?|indices)\b(?! (\d|out|is out))|tabix|random access"


class InputFault(NamedTuple):
    """A fault, and how to find the files that have it."""

    rule: str
    find: Finder
    subject: str = ""  # a regular expression that the job's complaint must match
    overrules: tuple[str, ...] = ()  # the causes that programs mistake it for, even where the files show those too
    is_odd: bool = False  # few healthy inputs have it, so it explains any fault of an input that the files do not show


_MISREAD = ("input-corrupt", "input-format")
# A file that cannot be read lacks mates, contigs and names, cannot be indexed, and may seem to be out of order.
_OF_AN_UNREADABLE_FILE = (
    *_MISREAD,
    *("pairs-differ", "contigs-differ", "name-not-in-input", "reference-missing"),
    *("index-missing", "index-stale", "input-unsorted", "program-bug", "download-failed"),
    *("duplicate-names", "read-group-missing", "out-of-memory", "heap-too-small"),
)
# A job may well have an empty file beside others, so that explains less.
_OF_AN_EMPTY_FILE = (*_MISREAD, "pairs-differ", "contigs-differ", "reference-missing", "program-bug")
_OF_AN_UNFIT_INDEX = (*_MISREAD, "contigs-differ", "index-missing", "reference-missing")
# The first that finds a file wins.
_CHECKS = (
    InputFault("input-corrupt", each(lambda file: file.is_damaged), overrules=_OF_AN_UNREADABLE_FILE),
    # A program may exit with 0 after it has failed to read a damaged file, so that the next step misses its output.
    InputFault("input-corrupt", each(lambda file: file.is_damaged), f"(?m)^{COLLECTS.pattern}", ("file-missing",)),
    InputFault("input-corrupt", each(lambda file: file.is_empty_data), overrules=_OF_AN_EMPTY_FILE),
    InputFault("input-format", each(lambda file: file.belies_its_name), overrules=_OF_AN_UNREADABLE_FILE),
    InputFault("input-corrupt", finders.cut_off_references, overrules=_OF_AN_UNREADABLE_FILE),
    InputFault(
        "input-format",
        each(lambda file: file.kind == "fasta" and file.packing == "gzip"),
        r"\bgzi|bgz|compress|\bfai|fasta index",
        ("index-missing", "input-corrupt", "reference-missing"),
    ),
    InputFault(
        "input-corrupt",
        each(lambda file: not file.size),
        r"out of (range|bounds)|empty|stopiteration|\beof|no valid|(load|find) any|by zero",
        is_odd=True,
    ),
    InputFault("input-corrupt", each(lambda file: file.bad_lines.odd), _OF_READING, _MISREAD, is_odd=True),
    InputFault("input-corrupt", each(lambda file: file.lacks_its_last_line_end), _OF_READING, _MISREAD, is_odd=True),
    InputFault("input-format", each(lambda file: file.has_bad_intervals)),
    InputFault("input-format", each(lambda file: file.belies_its_packing), _OF_READING, is_odd=True),
    InputFault("input-format", each(lambda file: file.is_gff_named_gtf), "gtf|attribute|_id", ("name-not-in-input",)),
    InputFault("input-format", each(lambda file: file.is_gff3), "(gene|transcript)_id", ("name-not-in-input",)),
    InputFault("input-format", each(lambda file: file.lacks_its_header), _OF_READING, is_odd=True),
    InputFault("input-format", each(lambda file: file.packing), r"\ufffd|\x1f|x8b"),
    InputFault("input-format", each(lambda file: file.kind == "variants" and file.packing == "gzip"), r"bgz|tabix"),
    InputFault("pairs-differ", finders.unequal_mates, overrules=_MISREAD),
    InputFault("pairs-differ", finders.unequal_reads, _OF_MATES),
    InputFault("pairs-differ", finders.interleaved_with_a_gap, _OF_MATES),
    InputFault(
        "input-corrupt",
        finders.damaged_indexes,
        rf"{_OF_THE_REFERENCE}|region|bgzf|read",
        (*_OF_AN_UNFIT_INDEX, "index-stale"),
    ),
    InputFault("index-stale", finders.with_astray_index, overrules=_OF_AN_UNREADABLE_FILE),
    InputFault("index-stale", finders.with_unfit_index, f"{_OF_THE_REFERENCE}|out.of.range", _OF_AN_UNFIT_INDEX),
    InputFault("contigs-differ", finders.pair_that(finders.named_differently)),
    InputFault("contigs-differ", finders.pair_that(finders.differ_in_length)),
    InputFault(
        "contigs-differ",
        finders.without_common_contigs,
        r"contig|chrom|reference|seq(uence )?(name|id)|keyerror: .(chr|\d)",
    ),
    InputFault("too-little-data", finders.without_records),
    InputFault("input-unsorted", each(lambda file: file.kind == "variants" and file.is_unsorted)),
    InputFault(
        "input-unsorted",
        each(lambda file: file.is_unsorted),
        r"sort|\border|monoton|previous|(in|de)creasing|(creat|build)\w* .{0,9}index",
    ),
    InputFault(
        "index-stale",
        finders.with_older_index,
        rf"{_OF_AN_INDEX}|bgzf|offset|seek|truncated|container header",
        _MISREAD,
    ),
    InputFault(
        "index-missing", lambda inputs: [f for f in finders.without_index(inputs) if f.kind != "fasta"], _OF_AN_INDEX
    ),
    InputFault(
        "duplicate-names",
        each(lambda file: file.has_a_name_twice),
        r"name|\bids?\b|identi|label|\bkey|dupl|\bsame|already|uniq|twice|sample|header",
    ),
    InputFault("input-format", each(lambda f: f.is_whole and f.is_ragged), r"column|field|token", ("input-corrupt",)),
    InputFault("input-format", each(lambda file: file.is_ragged), r"column|field|element|token|unpack|out of range"),
    InputFault(
        "input-format",
        each(lambda file: file.is_read_whole and len({length for _, length in file.sequences}) > 1),
        r"(same|equal|differ\w*|inconsistent|wrong|uneven) (\w+ ){0,2}(length|size|characters|sites|columns)"
        r"|lengths? .*(differ|match|equal|expected)|(not|n't) (\w+ ){0,3}(aligned|an alignment)|unaligned",
        ("input-corrupt",),
    ),
    InputFault(
        "input-format", each(lambda file: file.is_protein), r"\b([dr]na|nucleotides?|nucleic|acgtn?|alphabet)\b"
    ),
    InputFault(
        "input-format", finders.only_nucleotides, r"(not|only|expect\w*|must|requires?) (\w+ ){0,4}(protein|amino)"
    ),
)
_SEEN_IN_FILES = {check.rule for check in _CHECKS} - {"too-little-data"}
# For a cause that the log gave: how to find the files that could be meant, and how many of them may be named.
_SUSPECTS: dict[str, tuple[Finder, int]] = {
    "input-corrupt": (each(lambda file: not file.size and _SORTED.search(file.path.name)), 3),
    "index-missing": (finders.without_index, 1),
    "input-unsorted": (each(lambda file: file.kind and _SORTED.search(file.path.name)), 1),
    "pairs-differ": (each(lambda file: _READS.search(file.path.name)), 2),
}


def proven_fault(rule: str, inputs: Inputs, command: FailedCommand) -> tuple[str, list[DataFile]] | None:
    """Returns the fault that the inputs prove, and the files that have it. `rule` is the cause that the log gave."""
    is_open = rule in ("unknown-failure", "too-little-data")
    is_unshown = is_unproven(rule, inputs, command)
    for check in _CHECKS if inputs else ():
        may_apply = is_open or rule in check.overrules
        is_spoken_of = may_apply and (not check.subject or re.search(check.subject, command.said))
        explains_it = is_unshown and (check.is_odd or not check.subject)
        if (explains_it or is_spoken_of) and (files := check.find(inputs)):
            return check.rule, files
    if is_open and (empty := [file for file in inputs if not file.size and command.names(file.path.name)]):
        return "input-corrupt", empty
    if rule == "reference-missing":
        # The program was given a reference, so that one lacks the contig.
        files = [file for file in inputs if file.kind == "fasta" and command.option_of(file)]
        return ("contigs-differ", files) if files else None
    if rule == "input-corrupt":
        # Programs call a file of another format damaged.
        named = [file for file in inputs if command.names(file.path.name)]
        files = named if all(file.is_whole for file in named) else []
    else:
        files = _of_another_format(inputs, command) if is_open and inputs else []
    return ("input-format", files) if files else None


def _of_another_format(inputs: Inputs, command: FailedCommand) -> list[DataFile]:
    """Returns the inputs that a program could not read, and that are whole.

    An input's option may name another format, as in `--vcf a.bed`. Otherwise the complaint must name a format that no
    input has, or quote an input's first line, or name the input as text that it cannot parse.
    """
    for file in inputs:
        wanted = {name.lastgroup for name in _FORMAT.finditer(re.sub("[-_]", " ", command.option_of(file)))}
        if file.kind in _FORMAT.groupindex and wanted and not wanted & _TAKEN_FOR.get(file.kind, {file.kind}):
            return [file]
    if re.search(r"writ|output|creat(e|ing)\b|index|memory|director|region", command.said):
        return []
    first_lines = ((file, file.text[:200].partition(b"\n")[0].decode(errors="replace")) for file in inputs)
    has_complained = any(line.is_complaint for line in command.complaint)
    complaint = "\n".join(line.text for line in command.complaint if has_complained)
    quoted = [file for file, text in first_lines if "\t" in text and text in complaint]
    if quoted or not re.search(_UNREADABLE, command.said):
        return quoted
    wanted, given = {name.lastgroup for name in _FORMAT.finditer(command.said)}, {file.kind for file in inputs}
    named = [file for file in inputs if command.names(file.path.name) and file.text]
    if wanted and all(given) and given.isdisjoint(wanted):
        return named or list(inputs)
    if wanted:
        return [file for file in named if file.kind and file.kind not in wanted]
    if len(inputs) == 1 and all(given) and re.search(_UNREADABLE_RECORDS, command.said):
        return list(inputs)
    return named if len(named) == 1 and re.search(_UNREADABLE_TEXT, command.said) else []


def is_unproven(rule: str, inputs: Inputs, command: FailedCommand) -> bool:
    """Says whether a cause is of a kind that files can show, and these do not."""
    return rule in _SEEN_IN_FILES and not _is_shown(rule, inputs, command)


def _is_shown(rule: str, inputs: Inputs, command: FailedCommand) -> bool:
    """Says whether the inputs have a fault of this kind. A contig that the log misses in one of them is one too."""
    if rule == "contigs-differ" and (_lacks_a_named_contig(inputs, command) or command.refusal(list(inputs)) == rule):
        return True
    if rule == "index-missing":
        return bool(finders.without_index(inputs))
    return any(check.rule == rule and check.find(inputs) for check in _CHECKS)


def _lacks_a_named_contig(inputs: Inputs, command: FailedCommand) -> bool:
    """Says whether the complaint names a contig of one input or of the command, and another input has no such."""
    listings = [{name.decode(errors="replace") for name in file.contigs} for file in inputs if file.contigs]
    regions = {word.partition(":")[0] for word in command.words if _REGION.fullmatch(word)}
    named = filter(command.names, regions.union(*listings))
    return any(name not in listing for name in named for listing in listings)


def files_with_fault(rule: str, inputs: Inputs) -> list[DataFile]:
    """Returns the inputs that show the cause that the log gave, or else the only ones that it could mean."""
    for check in _CHECKS:
        is_proof = not check.subject or rule in ("input-unsorted", "duplicate-names", "contigs-differ")
        if check.rule == rule and is_proof and (files := check.find(inputs)):
            # Few annotations are sorted, and few programs mind.
            others = [file for file in files if file.kind != "annotation"] if rule == "input-unsorted" else []
            return others or files
    if any(file.is_opaque for file in inputs):
        return []  # the fault may lie in that one
    find, most = _SUSPECTS.get(rule, (each(bool), 0))
    suspects = find(inputs)
    return suspects if len(suspects) <= most else []
