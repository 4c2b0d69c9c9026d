"""What a job's last complaint repeats of its command: a file that is not there, an option, or an option's value."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from hpcsubmit.diagnose.data_files import DataFile
from hpcsubmit.diagnose.unseen_files import is_absent
from hpcsubmit.failures import LOOSE_REACH, REACH, LogMatch, without_names
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.limits import address_limit_mib
from hpcsubmit.system.files import read_ends
from hpcsubmit.system.log_lines import Level, Line

CHROMOSOME = r"chr\w+|\d\d?|[XY]|MT"

_WORD = lazy_re(r"""[<>]|[^\s'"`\u2018\u2019=;|&<>(),\[\]\\]+""")
_STAGING = lazy_re(r"(#.*\n)*# The command gets links to its inputs\.\n(.* \|\| exit\n)+")
_OPTION = lazy_re(r"--?[A-Za-z][\w-]*|-[12]")
# The option of one of these takes code, and not a value.
_INTERPRETER = lazy_re(r"\b(Rscript|python[\d.]*|perl|bash)$")
_FILE_NAME = lazy_re(r"[\w./+-]*\w\.[A-Za-z]\w{0,7}")
_NAMES = lazy_re(rf"\S*/\S*/\S*|{_FILE_NAME.pattern}(?![\w:])")
_DATA = lazy_re(r"\.(f(ast)?[aq]|fna|[sb]am|cram|[vb]cf|bed|g[tf]f3?)(\.gz)?$")
_TAKES_AN_INPUT = lazy_re(
    r"<|-[i12]|--?(in(put)?([-_]?files?|[12])?|ref(?!resh)[\w-]*|reads?[12]?|query)|I|INPUT", re.I
)
_TAKES_AN_OUTPUT = lazy_re(r">|-?o|(--?)?[\w-]*(out|log|report|prefix|save|write|tmp|temp)[\w.-]*|mv|rm", re.I)
_NOT = r"(?:\bnot|n't|cannot|unable to|fail\w* to)"
_UNOPENED = lazy_re(
    rf"(?:{_NOT}|error|problem)\W+(?:\w+ ){{0,2}}(?:open|read(?:ing)?\b|load|find|found|locat|access|stat\b|exist|used)"
    r"|file is missing"
)
# A program makes a missing .fai itself, so it is the FASTA file that it lacks.
_OF_ANOTHER_FILE = lazy_re("(?<!fai )index|dictionary|main class")
_OF_READING = lazy_re(rf"{_NOT} (open|read|load)|^\[E::", re.I)
_WRITING = lazy_re(r"writ|creat|output|saving|denied|director")
_UNKNOWN = lazy_re(
    rf"unknown|unrecogni|unexpected|unsupported|illegal|no such(?! file)|{_NOT} (?:\w+ )?(?:recogni|know|underst)"
)
_REFUSED = lazy_re(
    rf"{_UNKNOWN.pattern}|invalid|\bbad\b|wrong|incorrect|out of range|must|should|requir|expect|too (?:\w+)|exceed"
    rf"|{_NOT} (?:\w+ ){{0,2}}(?:valid|allowed|supported|pars|convert|cast|accept|permit|interpret)"
    rf"|\bvalue\b.*{_NOT}|{_NOT} (?:\w+ ){{0,2}}(?:used|combin|compatible|an? (?:number|integer))"
)
_OF_DATA = lazy_re(r"\b(column|chrom|contig|region|sample|tag\b|field|gene\b|name\b)")
_OF_THE_SYSTEM = lazy_re(r"\b(file|dir|folder|path|module|func|pack|command|program|attributeerror|variable)")
_LACKING = lazy_re(rf"keyerror|missing|absent|{_NOT} (?:be )?(?:found|find|present|have|contain|exist|in\b)")


class FailedCommand:
    """A failed job's command, and the lines with which its logs end."""

    def __init__(self, folder: Path, ends: Iterable[list[Line]]) -> None:
        self.folder, self._ends = folder, list(ends)

    @cached_property
    def _script(self) -> str:
        return read_ends(self.folder / "command", 1 << 20) or read_ends(self.folder / "script", 1 << 20)

    @cached_property
    def staging(self) -> str:
        """Returns the lines with which hpcsubmit links the inputs, and the files beside them, before the command."""
        found = _STAGING.match(self._script)
        return found[0] if found else ""

    @cached_property
    def text(self) -> str:
        return self._script.removeprefix(self.staging)

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self.text)

    @cached_property
    def complaint(self) -> list[Line]:
        """Returns the last errors and the lines after them, or with no error the last lines of the first log.

        A line that only repeats the command has all of its words, and says nothing of them.
        """
        ends = [[line for line in lines[-2 * LOOSE_REACH :] if self._says_something(line)] for lines in self._ends]
        for lines in ends:
            if first := next((line for line in lines[-LOOSE_REACH:] if line.is_complaint), None):
                return lines[lines.index(first) :]
        return ends[0][-2:] if ends else []

    @cached_property
    def said(self) -> str:
        """Returns the complaint in lower case, without the names of files and subcommands, which may be any word."""
        lines = (_NAMES.sub("", line.text).lower() for line in self.complaint)
        return "\n".join(map(without_names, lines))

    @property
    def crashes(self) -> list[Line]:
        """Returns the last lines in which a shell says that a signal ended a program."""
        return [line for lines in self._ends for line in lines[-LOOSE_REACH:] if line.is_crash]

    def _says_something(self, line: Line) -> bool:
        if line.level < Level.PLAIN or line.is_routine or line.is_echo:
            return False
        return self._phrases.isdisjoint(_phrases_of(_WORD.findall(line.text)))

    @cached_property
    def _phrases(self) -> set[tuple[str, ...]]:
        return set(_phrases_of(self.words))

    @cached_property
    def address_limit_mib(self) -> float:
        return address_limit_mib(self.text)

    def names(self, word: str) -> bool:
        """Says whether the complaint has this word."""
        return any(_has(line.text, word) for line in self.complaint)

    @cached_property
    def _files(self) -> dict[str, str]:
        """Returns the names of files in the command, each with the word before its first place."""
        return {word: before for before, word in reversed(list(pairwise(self.words))) if _FILE_NAME.fullmatch(word)}

    def option_of(self, file: DataFile) -> str:
        """Returns the option whose value a file is, in lower case."""
        options = (before for name, before in self._files.items() if os.path.basename(name) == file.path.name)
        return next(filter(_OPTION.fullmatch, options), "").lower()

    def links(self) -> Iterator[Path]:
        """Yields the files that it names by a relative path, and that are links or lie outside its folder."""
        paths = (self.folder / name for name in self._files if not name.startswith("/"))
        return (path for path in paths if ".." in path.parts or path.is_symlink())

    def absent_input(self, has_inputs: bool) -> str:
        """Returns a file that the command reads and that does not exist, if the job says that it could not open one.

        A command also names its outputs. So the complaint must name the file or its format, or its option must take an
        input, or it must be the only data that the job could have read.
        """
        # It may be the file's index that could not be opened.
        unopened = [line for line in self.said.splitlines() if _UNOPENED.search(line)]
        if not unopened or _OF_ANOTHER_FILE.search(unopened[-1]) or _WRITING.search(self.said):
            return ""
        data = [name for name in self._files if _DATA.search(name) and self._is_never_written(name)]
        only_choice = data if len(data) == 1 and not has_inputs and "open" in unopened[-1] else []
        for name, before in self._files.items():
            is_meant = self.names(name) or _names_the_format_of(name, unopened[-1])
            is_read = _TAKES_AN_INPUT.fullmatch(before) or (is_meant and not _TAKES_AN_OUTPUT.fullmatch(before))
            if (is_read or name in only_choice) and self._is_never_written(name) and self._lacks(name):
                return name
        return ""

    def _lacks(self, name: str) -> bool:
        """An image may have a file that this host lacks, but seldom a file of data."""
        is_data_elsewhere = os.path.isabs(name) and _DATA.search(name) and not os.path.exists(name)
        return bool(is_data_elsewhere) or is_absent(name, self.folder)

    def _is_never_written(self, name: str) -> bool:
        """A file that the command names twice may be made in one step for the next, and `cd` moves a relative one."""
        moves = any(a == "cd" and not b.startswith(("/", "$")) for a, b in pairwise(self.words))
        return (
            self.words.count(name) == 1
            and not moves
            and os.path.dirname(name) != "/"
            and not _TAKES_AN_OUTPUT.fullmatch(self._files[name])
        )

    def follows_a_failed_step(self, seen: LogMatch) -> bool:
        """Says whether a symptom is about a file that an earlier step of the command has failed to make."""
        if not seen.signature.symptom:
            return False
        named = [name for name in self._files if "/" not in name and _has(seen.place.text, name)]
        lines = (line for end in self._ends for line in end[-REACH[Level.PLAIN] :])
        above = [line for line in lines if line.place.file == seen.place.file and line.place.line < seen.place.line]
        if named and any(line.is_echo for line in above):
            return True  # a program has ended in failure, and the command went on
        made = any(self.words.count(name) > 1 and _TAKES_AN_OUTPUT.fullmatch(self._files[name]) for name in named)
        # One program's lines on a file come together, and some of them do not name it.
        others = (line for line in above if not (_has_any(line.text, named) or _OF_READING.search(line.text)))
        is_absent_now = seen.signature.rule == "file-missing"
        return made and any(line.is_complaint or line.in_usage or is_absent_now for line in others)

    @cached_property
    def error(self) -> Line | None:
        """Returns the line that states the error. The lines after it are advice, or pass it on."""
        if not self.complaint or not self.complaint[0].is_complaint:
            return next(reversed(self.complaint), None)
        goes_on = self.complaint[0].text.endswith(":") and len(self.complaint) > 1
        return self.complaint[goes_on]

    def values_in(self, text: str) -> list[str]:
        """Returns the values of its options that a text quotes, other than paths."""
        quoted = self._quoted_in(text)
        return [
            value
            for (before, option), (_, value) in pairwise(pairwise(["", *self.words]))
            if value in quoted and _OPTION.fullmatch(option) and not _INTERPRETER.search(before)
        ]

    def _shared_with(self, text: str) -> set[str]:
        return {word.rstrip(".:!?") for word in _WORD.findall(text)}.intersection(self.words)

    def _quoted_in(self, text: str) -> list[str]:
        return sorted(word for word in self._shared_with(text) if _is_quoted(word, text) and _is_plain(word))

    def refusal(self, inputs: Sequence[DataFile]) -> str:
        """Returns the rule, if the error is about one of the command's options, an option's value, or a name in it."""
        # What follows the first sentence is advice, which names options too.
        text = re.split(r"(?<=[a-zA-Z]{2})[.!;] +(?=[A-Za-z])", self.error.text)[0] if self.error else ""
        lower, values = text.lower(), self.values_in(text)
        options = [word for word in self._shared_with(text) if _OPTION.fullmatch(word) and word[-1].isalpha()]
        # Some programs quote an option without its dashes.
        bare = re.search(r"""(?:option|flag|switch)\W+['"`]([\w-]+)['"`]\W*$""", text)
        options += [word for word in self.words if bare and word.startswith("-") and word.lstrip("-") == bare[1]]
        is_unknown = _UNKNOWN.search(lower) or re.search(r"invalid (command.line )?(option|flag|switch)", lower)
        if options and is_unknown and not values and not re.search("value|type|format", lower):
            return "option-unknown"
        is_refused, is_of_data = _REFUSED.search(lower), _OF_DATA.search(lower)
        is_lacking = _LACKING.search(lower) and not _OF_THE_SYSTEM.search(lower)
        # A number is the name of a chromosome only where the line speaks of data.
        names = [word for word in self._quoted_in(text) if not word.isdigit() or is_of_data or "keyerror" in lower]
        if (is_lacking or (is_refused and is_of_data)) and (rule := _lacking_name(names, inputs)):
            return rule
        is_of_an_argument = (options or (values and not is_of_data)) and not re.search(r"\bfile|\bline \d", lower)
        return "wrong-arguments" if is_refused and is_of_an_argument else ""

    def is_at_fault_in(self, error: str) -> bool:
        """Says whether a line that seems to be about a file is about a value of the command, or an output's name."""
        values = self.values_in(error)
        # A program may try a value that it does not know, such as a model's name, as a file's.
        if _UNOPENED.search(error.lower()):
            return any(map(str.isupper, values))
        named = [name for name in self._files if _has(error, os.path.basename(name))]
        if not named:
            return bool(values and _UNKNOWN.search(error.lower()))
        is_output = (self._files[name] in ("-o", "--out", "--output") for name in named)
        return "extension" in error and all(is_output)

    def is_source_of(self, error: str, inputs: Iterable[DataFile]) -> bool:
        """Says whether the text that a program could not convert is a word of the command, and of no input."""
        text = re.search(r"convert\b.*'(.+)'$", error)
        return bool(text and text[1] in self.words and all(text[1].encode() not in file.text for file in inputs))

    def has_option_beyond(self, usage: Sequence[Line], error: str) -> bool:
        """Says whether the line above a usage text names an option of the command that the text does not list."""
        listed = set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", "\n".join(line.text for line in usage)))
        options = filter(_OPTION.fullmatch, self._shared_with(error))
        # A short usage text leaves options out, so the line must not speak of what the option takes.
        is_of_a_value = re.search(r"value|requir|missing|need|take|expect(s|ed)\b|must|should|range", error)
        return len(listed) > 2 and not listed.issuperset(options) and not is_of_a_value


def _phrases_of(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(words, words[1:], words[2:], strict=False)


def _has(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![\w.-]){re.escape(word)}(?![\w-]|\.\w)", text))


def _names_the_format_of(name: str, complaint: str) -> bool:
    ending = _DATA.search(name)
    return bool(ending and _has(complaint, ending[1]))


def _has_any(text: str, words: Iterable[str]) -> bool:
    return any(_has(text, word) for word in words)


def _is_quoted(word: str, text: str) -> bool:
    """Says whether a line sets a word apart: in quotes, after a colon, by an underscore, or as its last word."""
    word = re.escape(word)
    return bool(
        re.search(
            rf"""['"`\u2018]{word}['"`\u2019]|\s(?=\w+_){word}\s|\w: {word}(?![\w:])\W*$|\s(?=\S\S){word}\W?$""", text
        )
    )


def _is_plain(word: str) -> bool:
    return not ("/" in word or _FILE_NAME.fullmatch(word) or _OPTION.fullmatch(word))


def _lacking_name(words: Sequence[str], inputs: Sequence[DataFile]) -> str:
    """Returns the rule, if none of the inputs has one of these words. They must all hold their names as text."""
    contigs = {name.decode(errors="replace") for file in inputs for name in file.contigs}
    for name in (word.partition(":")[0] for word in words):
        is_chromosome = re.fullmatch(CHROMOSOME, name)
        if is_chromosome and contigs and name not in contigs:
            return "contigs-differ"
    if inputs and all(file.kind and not file.text.startswith(b"CRAM") for file in inputs):
        names = (word.encode() for word in words if not word.isdigit())
        if any(all(name not in file.text for file in inputs) for name in names):
            return "name-not-in-input"
    return ""
