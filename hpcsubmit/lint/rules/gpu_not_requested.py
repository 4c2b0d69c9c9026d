"""The job shows signs of needing a GPU, and asks for none.

An error if the command is sure to run a program of the table in GPU mode, unless no site and no engine is known and the
task leaves its resources to a lab's own backend. Any other sign is a warning: a CUDA device or a GPU flag among the
options, a variable that tunes a GPU, `nvidia-smi` with no fallback, Python code that insists on CUDA or falls back to
the CPU, a type of card with no count, an input such as `use_gpu` that is true, a task that is named for the GPU, or a
GPU image. So is deep learning: a program such as ColabFold, an option or an input such as `epochs`, a batch size
together with a model, code that runs a model with PyTorch or its like, or a model as an input in an image for deep
learning.

An image gives only a note if it merely holds CUDA, by the lock file, or if other tasks of the file do ask for a GPU.
A script that tries `nvidia-smi` first is no sign, nor is what is switched off or stands in a comment. `gpuCount: 0`
says that the task is meant to run without a GPU. Naming a GPU queue does not ask for one.

    pbrun fq2bam ...    # add gpuCount: 1
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from hpcsubmit.images.names import from_name
from hpcsubmit.images.reference import short_name
from hpcsubmit.lint.messages import at
from hpcsubmit.lint.rules import Results, error, note, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import setting_of, wiring_of
from hpcsubmit.model.finding import Finding
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place
from hpcsubmit.model.words import listing
from hpcsubmit.shell.deep_learning import (
    RUNS_A_MODEL,
    inputs_of_a_network,
    learning_signs,
    model_named_in,
    names_weights,
)
from hpcsubmit.shell.gpu_signs import gpu_signs, may_use_cpu, silent_fallbacks
from hpcsubmit.shell.names import words_of
from hpcsubmit.shell.needed import special_programs
from hpcsubmit.shell.parser import reached
from hpcsubmit.shell.programs import heavy_program, is_cpu_program
from hpcsubmit.shell.table import table
from hpcsubmit.wdl.calls import Call

NEEDS = "WDL"

Signs = Iterator[tuple[Callable[..., Finding], str, Place]]
_ENDING = "and the job asks for no GPU; if it needs none, say so with a count of 0"
_SWITCH = lazy_re("(use|enable|with|run_?on)?_?(gpus?|cuda)(_?enabled)?", re.I)


def check(subject: Subject) -> Results:
    gpus = subject.request.gpus
    if gpus.value or gpus.unknown or (subject.submission and subject.submission.flags.gpus):
        return
    if not subject.submission and subject.is_unread("gpus"):  # misspelt-key's finding
        return
    for finding, reason, place in _signs(subject):
        key = subject.engine.reads.get("gpus", "gpuCount") if subject.engine else "gpuCount"
        yield finding(
            reason,
            place,
            f"add `{key}: 1` to the task's runtime section" if subject.call else "add a directive that asks for one",
            related=at(gpus.place, "this asks for none"),
            override=(("gpus", 1),),
        )
        return


def _signs(subject: Subject) -> Signs:
    for use in subject.gpu_uses:
        if use.program.falls_back:
            if subject.request.gpus.absent:
                message = f"{use.program.name} is meant for a GPU, {_ENDING}"
                yield warning, message, subject.locate(use.word)
        elif use.program.gpu:
            message = f"{use.program.name} needs a GPU here, and the job asks for none"
            is_unsure = use.invocation.optional or subject.is_for_another_backend
            yield warning if is_unsure else error, message, subject.locate(use.word)
    for reason, word in gpu_signs(subject.text):
        yield warning, f"{reason}, and the job asks for no GPU", subject.locate(word)
    call = subject.call
    if call and subject.request.gpus.absent and not wiring_of(call).expressions_of("gpus"):
        yield from _card_with_no_count(call)
        yield from _switches(call)
        for reason, word in silent_fallbacks(subject.text):
            yield warning, f"{reason}, {_ENDING}", subject.locate(word)
        yield from _name_and_image(subject, call)
        yield from _deep_learning(subject, call)


def _card_with_no_count(call: Call) -> Signs:
    for key in call.task.runtime if wiring_of(call).expressions_of("gpu_type") else ():
        if setting_of(key) == "gpu_type" and (given := call.attribute(key)) and given.value:
            yield warning, f"`{key}` names a card, and without a count the job gets no GPU", call.key_place(key)


def _switches(call: Call) -> Signs:
    for name, declared in call.task.inputs.items():
        if declared.type.name == "Boolean" and _SWITCH.fullmatch(name) and call.value(name).data is True:
            place = call.module.source.place(declared.start_pos, declared.end_pos)
            yield warning, f"the input `{name}` is true, and the job asks for no GPU", place


@lru_cache(maxsize=1024)
def _is_named_for_gpus(image: str) -> bool:
    facts = from_name(image)
    return bool(facts.cuda or facts.rocm or re.search(r"nvcr\.io/nvidia/", image))


def _is_for_the_cpu(subject: Subject, started: list[str]) -> bool:
    if may_use_cpu(subject.text) or (started and all(map(is_cpu_program, started))):
        return True
    # The table knows when these need a GPU, and has not said so.
    return bool(subject.gpu_uses) or any(row.word in started for row in table().gpu)


def _image_words(subject: Subject, call: Call) -> str:
    """Returns the image's name. If that is not known, returns the fixed text and the names that it is made from."""
    image = subject.request.container
    if not image.unknown:
        return short_name(image.value or "")
    wiring = wiring_of(call)
    texts = [text for expression in wiring.expressions_of("container") for text in wiring.texts(expression)]
    return " ".join([*texts, *sorted(wiring.behind_setting("container"))])


def _takes_a_model(call: Call) -> bool:
    return any("File" in str(each.type) and names_weights(name) for name, each in call.task.inputs.items())


def _is_started(subject: Subject, model: str) -> bool:
    """Says whether a program or its subcommand has the model's name."""
    return any(word.text == model for each in reached(subject.text) for word in each.words[:3])


def _deep_learning(subject: Subject, call: Call) -> Signs:
    signs = [(reason, subject.locate(word)) for reason, word in learning_signs(subject.text)]
    image, words = _image_words(subject, call), words_of(call.task.name)
    # Of the tasks in such an image, only some run the model. They are told by the task's name or its inputs.
    if (model := model_named_in(image)) and (
        RUNS_A_MODEL.intersection(words) or model in "".join(words) or _takes_a_model(call)
    ):
        signs.append((f"the task has an image for deep learning with {model}", subject.place))
    elif (model := model_named_in(" ".join(words))) and _is_started(subject, model):
        signs.append((f"the task runs the model {model}", subject.place))
    if (names := inputs_of_a_network(tuple(call.task.inputs))) and not heavy_program(subject.text):
        signs.append((f"the task has the {listing(f'`{name}`' for name in names)} of a neural network", subject.place))
    if signs and (started := special_programs(subject.text)) and not _is_for_the_cpu(subject, started):
        yield warning, f"{signs[0][0]}, {_ENDING}", signs[0][1]


def _says_gpu(words: list[str]) -> bool:
    return "gpu" in words and {"no", "non", "without", "check", "detect", "has", "cpu"}.isdisjoint(words)


def _name_and_image(subject: Subject, call: Call) -> Signs:
    words, image = words_of(call.task.name), subject.request.container.value or ""
    for_gpu, what = _says_gpu(words), "the task"
    named = _is_named_for_gpus(image)
    if subject.request.container.unknown and _says_gpu(words_of(_image_words(subject, call))):
        for_gpu, what = True, "the task's image"
    if not (for_gpu or named or (image and (locked := subject.catalog.locked(image)) and locked.cuda)):
        return
    started = special_programs(subject.text)
    if _is_for_the_cpu(subject, started):
        return
    if for_gpu and started:
        yield warning, f"{what} is named for the GPU, {_ENDING}", subject.place
    elif named or not for_gpu:
        shared = any("gpus" in map(setting_of, task.runtime) for task in call.module.document.tasks.values())
        kind = "is a GPU image" if named else "holds CUDA"
        yield warning if named and not shared else note, f"{short_name(image)} {kind}, {_ENDING}", subject.place
