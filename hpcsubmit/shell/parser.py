"""The programs that a shell script runs, with their words. Comments and here-documents are not among them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.conditions import Branches
from hpcsubmit.shell.expansion import fields, split, unquoted
from hpcsubmit.shell.surroundings import context, is_exported, position, streams
from hpcsubmit.shell.syntax import LOOPS, nodes_of
from hpcsubmit.shell.variables import Assignment, Variables

if TYPE_CHECKING:
    from tree_sitter import Node

# Programs that run the rest of their words as a command.
# fmt: off
_WRAPPERS = frozenset({
    "env", "exec", "gtime", "ionice", "mpiexec", "mpirun", "nice", "nohup", "srun", "stdbuf", "sudo", "time",
    "timeout", "xargs", "xvfb-run",
})
# fmt: on
# Options of `apptainer exec` that take the next word.
_VALUED = lazy_re(
    r"-[ceC]*[BHSWo]|--(app|bind|cwd|env|env-file|home|hostname|mount|network|no-mount|overlay|pwd|scratch|workdir)"
)
# Options whose value is shell code.
_CODE_OPTIONS = {"bash": "-c", "sh": "-c", "split": "--filter"}
RUNTIMES = ("apptainer", "singularity")


class Word(NamedTuple):
    """A word of a command, and where it is in the script."""

    text: str  # without quotes, and with the script's own constants filled in
    start: int
    end: int
    via: tuple[Assignment, ...] = ()  # those that its text comes from; only `reached` fills this in


class Contained(NamedTuple):
    """The container that a command is run in."""

    image: Word
    options: tuple[str, ...]  # the words between `exec` and the image

    @property
    def gpu(self) -> bool:
        return passes_gpu(self.options)

    def has(self, letters: str, *names: str) -> bool:
        """Says whether it has one of these switches. Short ones may be joined, as in `-ce`."""
        return any(word in names or re.fullmatch(rf"-[a-zA-Z]*[{letters}][a-zA-Z]*", word) for word in self.options)


def passes_gpu(options: Iterable[str]) -> bool:
    """Says whether these options of `apptainer exec` bring the GPU's driver into the container."""
    return any(option.removesuffix("=true") in ("--nv", "--nvccli", "--rocm") for option in options)


def runtime_settings(commands: Iterable[Invocation]) -> dict[str, str]:
    """Returns the variables that a script sets for the container runtime: `APPTAINER_NV=1` gives {"NV": "1"}."""
    found = (re.fullmatch(r"(?:APPTAINER|SINGULARITY)_(\w+)=(.*)", each.words[0].text, re.S) for each in commands)
    return {match[1]: match[2] for match in found if match}


class Invocation(NamedTuple):
    """A simple command, or an assignment (whose one word is NAME=VALUE)."""

    words: tuple[Word, ...]
    optional: bool  # in a branch, or with a fallback after `||`
    captured: bool  # inside $(...)
    container: Contained | None = None
    # Only `reached` fills these in.
    diverted: bool = False  # its output goes into a pipe or a file
    document: str = ""  # the here-document that it reads
    document_span: tuple[int, int] = (0, 0)
    files: tuple[Word, ...] = ()  # those of its redirections
    pipe: int | None = None  # the same for the commands of one pipe, which run at the same time
    tolerated: bool = False  # it may fail: it is a test, or has a fallback, or is not awaited
    assigns: bool = False
    exported: bool = False  # an assignment that programs see
    dormant: bool = False  # in a branch that does not run; only `every_command` has these
    wrapper: tuple[Word, ...] = ()  # the words before the program, such as `xargs -P 4`

    @property
    def sure(self) -> bool:
        """Says whether it always runs, and is meant to succeed."""
        return not (self.optional or self.tolerated)

    @property
    def program(self) -> str:
        """Returns the program's name, or for an assignment the variable's."""
        return self.words[0].text.partition("=")[0] if self.assigns else self.words[0].text.rpartition("/")[2]

    @property
    def line(self) -> str:
        return " ".join([self.program, *(word.text for word in self.words[1:])])

    def option(self, *names: str) -> Word | None:
        """Returns the value of the last of these options, whether after a space, after `=`, or stuck to a short one."""
        found = None
        for index, word in enumerate(self.words):
            for name in names:
                if word.text == name and index + 1 < len(self.words):
                    value = self.words[index + 1]
                    found = value._replace(start=word.start)
                elif word.text.startswith(f"{name}=") or (len(name) == 2 and word.text.startswith(name)):
                    found = word._replace(text=word.text[len(name) :].removeprefix("="))
        return found


@lru_cache(maxsize=4096)
def invocations(script: str) -> tuple[Invocation, ...]:
    """Returns every command of the script, in whatever branch."""
    constants: dict[str, str] = {}
    found = []
    for node in nodes_of(script):
        if node.type not in ("command", "variable_assignment"):
            continue
        words = _unwrapped(_command_words(node, script, constants))
        if node.type != "command":
            name, _, value = words[0].text.partition("=")
            # A variable that is set twice has no one value.
            constants[name] = f"${name}" if name in constants or re.search(r"[`(]", value) else value
        if words:
            found += opened(Invocation(tuple(words), *context(node)))
    return tuple(found)


@lru_cache(maxsize=1024)
def reached(script: str, arguments: tuple[str, ...] | None = None) -> tuple[Invocation, ...]:
    """Returns the commands that may run.

    Tests of constants choose their branch, and variables have their latest value.
    """
    return tuple(each for each in every_command(script, arguments) if not each.dormant)


@lru_cache(maxsize=1024)
def every_command(script: str, arguments: tuple[str, ...] | None = None) -> tuple[Invocation, ...]:
    """Returns what `reached` does, and the commands of the branches that do not run. These change no variable."""
    return tuple(_Reader(script, arguments).commands())


class _Reader:
    """Goes through a script in order, and keeps its variables."""

    def __init__(self, script: str, arguments: tuple[str, ...] | None) -> None:
        self.script = script
        self.arguments = arguments
        self.variables = Variables(script)
        self.values = self.variables.values
        self.variables.set_arguments(arguments)

    def _text(self, node: Node | None) -> str:
        return self.script[node.start_byte : node.end_byte] if node else ""

    def commands(self) -> Iterator[Invocation]:
        branches = Branches(lambda node: split(self._text(node), self.values))
        function_end = 0
        for node in nodes_of(self.script):
            if 0 < function_end <= node.start_byte:
                self.variables.set_arguments(self.arguments)
                function_end = 0
            if node.type in LOOPS:
                self.variables.enter_loop(self._text(node))
            elif node.type == "function_definition":
                function_end = node.end_byte
                self.variables.set_arguments(call := self._only_call(node))
                branches.called.update([node.id] if call is not None else ())
            elif words := _unwrapped(whole := self._words(node)):
                yield from opened(self._invocation(node, words, whole, branches.runs(node)), reached)

    def _only_call(self, function: Node) -> list[str] | None:
        """Returns the arguments of a function that is called once, on a line of its own that is indented as it is."""
        name = re.escape(self._text(function.child_by_field_name("name")))
        if len(re.findall(rf"(?<![\w-]){name}(?![\w-])", re.sub(r"(?m)^\s*#.*", "", self.script))) != 2:
            return None
        indent = re.escape(self.script[: function.start_byte].rpartition("\n")[2])
        call = re.search(rf"^{indent}{name}((?: [^\n;|&<>#\\$`]*)?)$", self.script[function.end_byte :], re.M)
        return split(call[1], {}) if call else None

    def _invocation(self, node: Node, words: list[Word], whole: list[Word], runs: bool | None) -> Invocation:
        assigns = node.type != "command"
        if runs is not False and assigns:
            self._assign(node, words[0], bool(runs))
        elif runs is not False:
            self._obey(words, bool(runs))
        diverted, document, document_span, files = streams(node, self.script, self.values)
        captured, pipe, tolerated = position(node)
        return Invocation(
            tuple(words),
            optional=not runs,
            captured=captured,
            diverted=diverted,
            document=document,
            document_span=document_span,
            files=tuple(word for file in files for word in _command_words(file, self.script, self.values)),
            pipe=pipe,
            tolerated=tolerated,
            assigns=assigns,
            exported=assigns and is_exported(node, self.script),
            dormant=runs is False,
            wrapper=tuple(whole[: -len(words)]),
        )

    def _words(self, node: Node) -> list[Word]:
        words = _command_words(node, self.script, self.values)
        for index, word in enumerate(words):
            if "$" in (written := self.script[word.start : word.end]):
                words[index] = word._replace(via=self.variables.sources_of(written))
        return words

    def _assign(self, node: Node, word: Word, surely: bool) -> None:
        name, _, text = word.text.partition("=")
        value: str | list[str] = text
        if (given := node.child_by_field_name("value")) and given.type == "array":
            items = (self._text(item) for item in given.named_children if item.type != "comment")
            value = [field for item in items for field in fields(item, self.values)]
        self.variables.assign(Assignment(name, word.start, word.end), value, word.via, surely)

    def _obey(self, words: list[Word], surely: bool) -> None:
        """Follows the built-in commands that change variables."""
        if words[0].text in ("read", "let", "mapfile", "readarray"):
            self.variables.forget(name for word in words[1:] for name in re.findall(r"^\w+", word.text))
        elif words[0].text == "shift" and self.arguments is not None:
            steps = "".join(word.text for word in words[1:]) or "1"
            self.arguments = self.arguments[int(steps[:3]) :] if surely and steps.isdecimal() else None
            self.variables.set_arguments(self.arguments)


def opened(outer: Invocation, read: Callable[[str], Sequence[Invocation]] = invocations) -> list[Invocation]:
    """Returns what `apptainer exec IMAGE ...`, `bash -c "..."` or `split --filter="..."` runs, or else the command."""
    if code := _code_given_to(outer):
        return [_as_run_by(outer, code, inner) for inner in read(code.text)]
    if outer.program not in RUNTIMES:
        return [outer]
    words = list(outer.words)
    verbs = [index for index, word in enumerate(words[:4]) if word.text in ("exec", "run")]
    if not verbs:
        return [outer]
    first_option = image = verbs[0] + 1
    while image < len(words) and words[image].text.startswith("-"):
        image += 2 if _VALUED.fullmatch(words[image].text) else 1
    if image >= len(words):
        return [outer]
    container = Contained(words[image], tuple(word.text for word in words[first_option:image]))
    inside = _unwrapped(words[image + 1 :]) or [words[image]]
    return opened(outer._replace(words=tuple(inside), container=container), read)


def _code_given_to(command: Invocation) -> Word | None:
    """Returns the shell code among a command's words, as one word."""
    words, program = command.words, command.program
    if program == "eval" and len(words) > 1:
        via = tuple(each for word in words for each in word.via)
        return Word(" ".join(word.text for word in words[1:]), words[1].start, words[-1].end, via)
    code = command.option(_CODE_OPTIONS[program]) if program in _CODE_OPTIONS else None
    return code if code and " " in code.text else None


def _as_run_by(outer: Invocation, code: Word, inner: Invocation) -> Invocation:
    """Returns a command of the `code` as it stands in the outer script. Each of its words has the code's place."""
    container = outer.container
    if not container and inner.container:
        container = inner.container._replace(image=code._replace(text=inner.container.image.text))
    return outer._replace(
        words=tuple(code._replace(text=word.text) for word in inner.words),
        optional=outer.optional or inner.optional,
        container=container,
        diverted=outer.diverted or inner.diverted,
        pipe=outer.pipe if inner.pipe is None else code.start + inner.pipe,
        tolerated=outer.tolerated or inner.tolerated,
        assigns=inner.assigns,
        exported=inner.exported,
    )


def _command_words(node: Node, script: str, values: Mapping[str, str]) -> list[Word]:
    if node.type != "command":
        return [Word(unquoted(script[node.start_byte : node.end_byte], values), node.start_byte, node.end_byte)]
    words = []
    for part in (*node.children_by_field_name("name"), *node.children_by_field_name("argument")):
        text = script[part.start_byte : part.end_byte]
        words += [Word(each, part.start_byte, part.end_byte) for each in fields(text, values)]
    return words


def _unwrapped(words: list[Word]) -> list[Word]:
    words = words[:]
    while words and words[0].text.rpartition("/")[2] in _WRAPPERS:
        del words[0]
        while words and re.match(r"[-\d]|\w+=", words[0].text):
            del words[0]
    return words
