"""The cause that a failed job's inputs and command show, the file at fault, and the call that made that file."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hpcsubmit.diagnose.command_words import FailedCommand
from hpcsubmit.diagnose.data_files import DataFile, FileReader
from hpcsubmit.diagnose.doubts import with_doubts
from hpcsubmit.diagnose.failed import Evidence
from hpcsubmit.diagnose.input_checks import files_with_fault, proven_fault
from hpcsubmit.diagnose.quotes import Quotes
from hpcsubmit.dispatch.states import Cause
from hpcsubmit.failures import best_match, general_signature, signatures
from hpcsubmit.jobs.named_paths import named_paths
from hpcsubmit.model.finding import Finding, Related
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import listing
from hpcsubmit.system.files import read_ends, shown
from hpcsubmit.system.log_lines import Line

_NEARBY_LINES = 5
_MOST_INPUTS = 200
# The inputs may show another cause than these.
_OPEN_TO_DOUBT = (
    "download-failed",
    "unknown-failure",
    "wrong-arguments",
    "file-missing",
    "program-bug",
    "reference-missing",
    "out-of-memory",
    "heap-too-small",
    "path-not-visible",
    "read-group-missing",
)
# These say that a program was killed or never started, so its inputs are not to blame.
_NOT_ITS_OWN_CODES = (79, 124, 126, 127, 137, 140, 143, 253)


class RunFiles:
    """The files of a run: what each holds, and which job made it."""

    def __init__(self, jobs: Sequence[Evidence]) -> None:
        self._jobs = jobs
        self._reader = FileReader()

    def read(self, paths: Sequence[Path]) -> dict[DataFile, Path]:
        """Returns the files at these paths, each with the first of its paths. What shards share is read once."""
        found: dict[DataFile, Path] = {}
        for path in filter(os.path.isfile, paths):
            found.setdefault(self._reader.file_at(path), path)
        return found

    @cached_property
    def _by_folder(self) -> dict[Path, Evidence]:
        return {_call_folder(job.folder).resolve(): job for job in self._jobs if job.folder and job.cause == Cause.OK}

    @cached_property
    def _by_name_and_size(self) -> dict[tuple[str, int], list[Evidence]]:
        """Cromwell hands a file on as a hard link or a copy, which does not say where it came from."""
        found: dict[tuple[str, int], list[Evidence]] = {}
        for folder, job in self._by_folder.items():
            for file in (*folder.glob("execution/*"), *folder.glob("execution/*/*")):
                with suppress(OSError):
                    if not file.is_symlink():
                        makers = found.setdefault((file.name, file.stat().st_size), [])
                        if not makers or makers[-1] != job:
                            makers.append(job)
        return found

    def maker_of(self, file: Path) -> Evidence | None:
        """Return the job that made a file, if exactly one can have."""
        if job := next(filter(None, map(self._by_folder.get, file.resolve().parents)), None):
            return job
        alike = self._by_name_and_size.get((file.name, file.stat().st_size), [])
        return alike[0] if len(alike) == 1 else None


def with_faulty_input(
    finding: Finding, job: Evidence, command: FailedCommand, quotes: Quotes, run_files: RunFiles
) -> Finding:
    """Settles the cause by the job's inputs and command where its log leaves that open, and names the file at fault."""
    if not (finding.rule in _OPEN_TO_DOUBT or _is_of_input(finding.rule)):
        return finding
    inputs = run_files.read(_paths_given(command)[:_MOST_INPUTS])
    files: list[DataFile] = []
    if job.cause == Cause.EXIT and job.exit_code not in _NOT_ITS_OWN_CODES:
        finding, files = _settled(finding, command, inputs, quotes)
    finding = with_doubts(finding, job, command, inputs)
    if finding.rule == "unknown-failure":
        return finding
    if _is_of_input(finding.rule):
        files = files or _files_meant(finding, inputs, quotes)
    names, notes = [], []
    for file in files:
        path = inputs.get(file, file.path)
        maker = run_files.maker_of(path)
        made = f", which {maker.call} made" if maker else ""
        names.append(_part_at_fault(finding.rule, file) + shown(path.resolve()) + made)
        if maker and (seen := best_match(maker.logs)):
            said = f"{maker.call} exited with 0, but its log says: {seen.place.text.strip()}"
            notes.append(Related(Place(seen.place.file), said))
    message = f"{finding.message}: {listing(names, 3)}" if names else finding.message
    return replace(finding, message=message, related=(*notes[:1], *finding.related))


def _files_meant(finding: Finding, inputs: dict[DataFile, Path], quotes: Quotes) -> list[DataFile]:
    """Returns the inputs that the log means by a cause."""
    if finding.rule == "contigs-differ":
        # A program names only one of two files that disagree, which may be the sound one.
        return files_with_fault(finding.rule, inputs) or _named_in_log(finding, inputs, quotes)
    return _named_in_log(finding, inputs, quotes) or files_with_fault(finding.rule, inputs)


def _part_at_fault(rule: str, file: DataFile) -> str:
    """Returns the words that stand before a file's name, where the fault is in one line of it or in its index."""
    if rule == "input-corrupt" and (line := file.bad_lines.broken or file.bad_lines.odd):
        return f"line {line:,} of "
    return "that of " if rule == "index-stale" and file.kind else ""


def _is_of_input(rule: str) -> bool:
    return any(each.of_input and each.rule == rule for each in signatures())


def _settled(
    finding: Finding, command: FailedCommand, inputs: dict[DataFile, Path], quotes: Quotes
) -> tuple[Finding, list[DataFile]]:
    """Returns the finding with the cause that the files and the command prove, and the files that prove it."""
    if closed := _closed_inputs(inputs, command.folder):
        return _as("permission-denied", finding), closed
    # A program that finds no file may say that it finds no index, or no records.
    may_lack_a_file = finding.rule in ("unknown-failure", "index-missing", "too-little-data", "wrong-arguments")
    if may_lack_a_file and (name := command.absent_input(bool(inputs))) and not _may_be_an_index(name, finding):
        missing = _as("file-missing", finding)
        return replace(missing, message=f"{missing.message}: {name}"), []
    if finding.rule in ("file-missing", "input-format") and (
        command.is_at_fault_in(finding.quote) or command.is_source_of(finding.quote, inputs)
    ):
        return _as("wrong-arguments", finding), []
    refusal = command.refusal(list(inputs)) if finding.rule in ("unknown-failure", "wrong-arguments") else ""
    # A program refuses a region that it cannot parse in the same words as one on a contig that it does not know.
    if finding.rule == "wrong-arguments" and refusal != "contigs-differ":
        refusal = ""
    proof = proven_fault(finding.rule, inputs, command)
    if refusal and not (proof and _is_of_input(refusal)):
        return _as(refusal, finding, command.error), []
    if proof:
        return finding if proof[0] == finding.rule else _as(proof[0], finding), proof[1]
    usage = [line for lines in quotes.ends.values() for line in lines if line.in_usage]
    if finding.rule == "wrong-arguments" and command.has_option_beyond(usage, finding.quote):
        return _as("option-unknown", finding), []
    return finding, []


def _closed_inputs(inputs: Collection[DataFile], job_folder: Path) -> list[DataFile]:
    """Returns the files that a job's owner may not read. Staff who look at the job may have other rights."""
    is_owner = bool(inputs) and job_folder.stat().st_uid == os.getuid()
    return [
        file
        for file in inputs
        if not file.path.stat().st_mode & 0o444 or (is_owner and not os.access(file.path, os.R_OK))
    ]


def _may_be_an_index(name: str, finding: Finding) -> bool:
    """An index may have any name, or be given by the start of its files' names, such as the reference's."""
    needs_the_file = re.search(r"(vcf|\.bcf|\.bam|\.cram)(\.gz)?$", name) or re.search(r"\bfai\b", finding.quote)
    return finding.rule == "index-missing" and not needs_the_file


def _as(rule: str, finding: Finding, line: Line | None = None) -> Finding:
    """Gives a finding another cause, and the line that shows it if there is one."""
    known = general_signature(rule)
    finding = replace(finding, rule=rule, message=known.message, help=known.help)
    return replace(finding, place=line.place, quote=line.text) if line else finding


def _call_folder(folder: Path) -> Path:
    return folder.parent if folder.name in ("execution", "job") else folder


def _paths_given(command: FailedCommand) -> list[Path]:
    """Returns the paths that a job was given: those that its engine staged, and those that its command names."""
    call = _call_folder(command.folder)
    texts = (command.text, read_ends(call / "inputs.json", 1 << 20))
    named = [*_linked(command), *(Path(p).expanduser() for text in texts for p in named_paths(text)), *command.links()]
    own = os.path.join(os.path.realpath(call), "")
    # What the job wrote itself is no input.
    given = [path for path in named if os.path.isfile(path) and not os.path.realpath(path).startswith(own)]
    return [*sorted(call.glob("inputs/*/*")), *given]


def _linked(command: FailedCommand) -> list[Path]:
    """Returns the files that hpcsubmit linked for a job, but not those that only share a stem with one it names."""
    paths = [Path(path) for path in named_paths(command.staging)]
    names = set(map(os.path.basename, command.words))
    stems = {path.name.partition(".")[0] for path in paths if path.name in names}
    return [path for path in paths if path.name in names or path.name.partition(".")[0] not in stems]


def _named_in_log(finding: Finding, inputs: dict[DataFile, Path], quotes: Quotes) -> list[DataFile]:
    """Returns the inputs that the finding's line names, or the lines after it."""
    log = next((lines for lines in quotes.ends.values() if lines[0].place.file == finding.place.file), [])
    nearby = (line for line in log if 0 <= line.place.line - finding.place.line <= _NEARBY_LINES)
    # A shell and some programs repeat the whole command.
    following = [line.text for line in nearby if not (line.is_echo or line.text.lower().startswith("command"))]
    # The name of an index starts with that of its file, which is meant only where the index is at fault.
    end = r"(?![\w-])" if finding.rule.startswith("index-") else r"(?![\w-]|\.\w)"
    # The line itself may name two files that do not go together. The lines after it count if they name only one.
    for text, most in ((finding.place.text, 2), ("\n".join(following), 1)):
        by_name = [file for file in inputs if re.search(rf"(?<![\w.-]){re.escape(file.path.name)}{end}", text)]
        named = [file for file in by_name if str(inputs[file]) in text] or by_name
        if 0 < len(named) <= most:
            return named
    return []
