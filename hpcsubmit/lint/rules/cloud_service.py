"""The command needs a bucket or another service of a cloud.

One warning for all tasks. A node has no cloud credentials, and often no network. It is silent in a branch that the
inputs do not take, and for a command that has a fallback. If your nodes can reach the service, ignore this rule in
hpcsubmit.toml.

    gsutil cp result.txt gs://bucket/    # make it an output, and copy it afterwards
"""

import re

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.lint.wiring import wiring_of
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.shell.parser import Invocation, Word, reached
from hpcsubmit.shell.programs import is_cpu_program
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.syntax import names_in

NEEDS = "WDL"

_MENTIONS = (
    "gsutil",
    "gcloud",
    "aws ",
    "azcopy",
    "az storage",
    "s5cmd",
    "bq ",
    "hailctl",
    "metadata.google",
    "gs://",
    "s3://",
)
_BUCKET = lazy_re(rf"(gsutil|gcloud (alpha )?storage|aws s3|s5cmd|azcopy|az storage) .*(://|[$`{UNKNOWN}])")
_SERVICE = lazy_re(
    r"gcloud (?!(alpha )?storage|version|config|info|--)|bq |hailctl dataproc|(curl|wget) .*metadata\.google"
)


def _opens_bucket(call: Call, invocation: Invocation) -> bool:
    """A File input that is in a bucket is remote-input's finding."""
    urls = [word for word in invocation.words if word.text.startswith(("gs://", "s3://"))]
    return is_cpu_program(invocation.program) and not all(_is_file_input(call, word) for word in urls)


def _is_file_input(call: Call, word: Word) -> bool:
    """Its path may be only partly known."""
    names = names_in(*(each.expression for each in call.sketch.placeholders(word.start, word.start + 1)))
    return any(name in call.module.file_declarations[call.task.name] for name in names) or any(
        word.text == file.path for file in call.files
    )


def _copies_local_files(call: Call, invocation: Invocation) -> bool:
    """These tools copy between paths too, and an input of type File is a path here."""
    words, declarations = invocation.words, wiring_of(call).declarations
    if not {"cp", "hash", "rsync"} & {word.text for word in words} or re.search("://|[$`]", invocation.line):
        return False
    names = names_in(*(each.expression for each in call.sketch.placeholders(words[0].start, words[-1].end)))
    return all(name in declarations and "File" in str(declarations[name].type) for name in names)


def check(subject: Subject) -> Results:
    if not subject.call or not any(mention in subject.text for mention in _MENTIONS):
        return
    for invocation in reached(subject.text):
        line = invocation.line
        if not invocation.sure or "--no-sign-request" in line:
            continue
        place = subject.locate(invocation.words[0])
        if _opens_bucket(subject.call, invocation) or (
            _BUCKET.match(line) and not _copies_local_files(subject.call, invocation)
        ):
            help = "let the task read File inputs and write outputs, and copy those outside the workflow"
            yield warning("this needs a bucket, which a node may not be able to reach", place, help, cause="bucket")
            return
        # `export` hides the failure, and programs that are given local files need no token.
        if _SERVICE.match(line) and not re.search(r"\bexport +\w+=\S*$", subject.text[: invocation.words[0].start]):
            help = "run this step in the cloud, or put it behind an input that switches it off"
            yield warning("this needs a cloud's credentials, which a node does not have", place, help, cause="service")
            return
