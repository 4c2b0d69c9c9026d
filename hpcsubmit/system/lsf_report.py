"""The report that LSF writes into a job's log, above or below the job's own output. It quotes the job's script."""

import re
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import read_ends

# A report is never longer, since LSF quotes only the start of a script.
LONGEST = 1 << 18

_MARK = b"Your job looked like:"
_START = lazy_re(rb"(?m)^(?=Sender: (?:LSF|OpenLava) System)")
_REPORT = lazy_re(
    rb"""(?mx)
    (?P<head> (?: ^Sender:\ (?:LSF|OpenLava)\ System.*\n (?:.*\n){0,2000}? )? )
    ^Your\ job\ looked\ like:\s+-{60}\r?\n (?:.*\n){0,5000}? -{60}\s+?
    (?P<verdict> ^(?:TERM_\w+:.*\n)? ^(?:Exited|Successfully\ completed).* )
    (?: \s+Resource\ usage\ summary:\s*?\n (?:[ \t]+\S.*\ :\ .*\n|\s*\n)* )?
    (?: \s*The\ output\ \(if\ any\).* )?
    """
)
_POSTSCRIPT = lazy_re(rb"(?m)^(?:PS:\s*?$|Read file <.*> for std(?:out|err) output of this job\.)")


class LsfReport(NamedTuple):
    """How LSF says that a job ended, and where."""

    succeeded: bool
    exit_code: int | None
    node: str


def without_reports(text: bytes) -> bytes:
    """Blanks each report but for its verdict. Every line keeps its number."""
    if _MARK not in text:
        return text

    def blanked(report: re.Match[bytes]) -> bytes:
        before = text.count(b"\n", report.start(), report.start("verdict"))
        after = text.count(b"\n", report.end("verdict"), report.end())
        return b"\n" * before + report["verdict"] + b"\n" * after

    return _POSTSCRIPT.sub(b"", _REPORT.sub(blanked, text))


def since_last_start(text: bytes) -> bytes:
    """Leaves out the reports of a requeued job's earlier starts."""
    *earlier, last = _START.split(text)
    return last if len(earlier) > 1 else text


def last_report(log: Path) -> LsfReport | None:
    """Reads the report of a job's last start, if the log has one."""
    text = read_ends(log, LONGEST).encode(errors="replace")
    if _MARK not in text or not (reports := list(_REPORT.finditer(text))):
        return None
    verdict = reports[-1]["verdict"]
    code = re.search(rb"exit code (\d{1,3})", verdict)
    node = re.search(rb"executed on host\(s\) <(?:\d+\*)?([\w.-]+)>", reports[-1]["head"])
    succeeded = verdict.startswith(b"Successfully")
    return LsfReport(succeeded, int(code[1]) if code else None, node[1].decode() if node else "")
