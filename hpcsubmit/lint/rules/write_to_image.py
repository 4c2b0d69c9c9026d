"""The command makes a file or a folder in its image.

One warning for all tasks. Under Docker a task may write anywhere. Under Apptainer the image is read-only, and only the
task's own folder, the temporary ones and those that the site binds can be written. Lint reports a path that the WDL
spells out, if it is directly under `/` or in a folder of the system such as `/opt`.

    mkdir /scripts    # write mkdir scripts
"""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, Word, reached

NEEDS = "WDL"

_MENTIONS = lazy_re(r"""\b(mkdir|touch|cp|mv|ln|cd) (.*[ "'])?/|> *["']?/(?!dev/)""")
_IN_IMAGE = lazy_re(r"/(app|bin|etc|lib|opt|root|sbin|srv|usr)/.+|/[\w.-]+")
# These are the host's, or another rule's business.
_ELSEWHERE = lazy_re(r"/(cromwell_root|dev|home|mnt|proc|scratch|sys|tmp|var)\b")


@lru_cache(maxsize=1024)
def _may_write(script: str) -> bool:
    return any(_MENTIONS.search(line) for line in script.splitlines() if "/" in line)


def _written(invocation: Invocation, script: str) -> Iterator[Word]:
    operands = [word for word in invocation.words[1:] if not word.text.startswith("-")]
    if invocation.program in ("mkdir", "touch"):
        yield from (word for word in operands if not word.text.isdecimal())
    elif invocation.program in ("cp", "mv", "ln") and len(operands) > 1 and not invocation.option("-t"):
        yield operands[-1]
    yield from (word for word in invocation.files if script[: word.start].rstrip().endswith(">"))


def check(subject: Subject) -> Results:
    call, container, text = subject.call, subject.site.container, subject.text
    if not call or subject.request.container.absent or not container.has_program or not _may_write(text):
        return
    options = " ".join([*container.options, subject.submission.container_text if subject.submission else ""])
    if re.search("--writable|--overlay", options):
        return
    folder = ""  # the current one, if the command has gone to one of the image
    for invocation in reached(text):
        if invocation.program in ("cd", "pushd", "popd"):
            target = invocation.words[-1]
            spelt_out = invocation.sure and not call.sketch.placeholders(target.start, target.end)
            folder = target.text if spelt_out and target.text == "/" else ""
        for word in _written(invocation, text) if invocation.sure and not invocation.container else ():
            path = posixpath.normpath(posixpath.join(folder, word.text))
            top = "/".join(path.split("/")[:2])
            is_bound = _ELSEWHERE.match(path) or any(top in bind for bind in (*container.binds, options))
            if _IN_IMAGE.fullmatch(path) and not is_bound and not call.sketch.placeholders(word.start, word.start + 2):
                help = "use a path in the task's own folder, or $TMPDIR"
                message = f"{path} is in the image, which is read-only on a cluster"
                yield warning(message, subject.locate(word), help, cause="any")
                return
