"""The command relies on a path that only a cloud machine has.

A warning. `/cromwell_root` and the disks under `/mnt` are made for each task in the cloud, and the files of cgroup v1
are not on current systems. On a cluster the task starts in a folder of its own, so relative paths work everywhere. A
path that is only tested, listed or has a fallback is no finding, and nor is a folder of `/mnt` that the site has.

    mkdir /cromwell_root/out    # write mkdir out
"""

import os

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import Invocation, reached
from hpcsubmit.wdl.calls import Call

NEEDS = "WDL"

_PATH = lazy_re(
    r"(?<![\w./}~^|!-])(/cromwell_root\b|/mnt(?:/[\w.-]+|\b)|/sys/fs/cgroup/(?:memory|cpu\w*|cpu,cpuacct)/)"
)
_CLOUD_DISKS = ("/cromwell_root", "/mnt/disks", "/mnt/local-disk", "/mnt/cromwell_root", "/mnt/workflow")
_ONLY_LOOKS = ("[", "awk", "df", "du", "echo", "grep", "ls", "printf", "sed", "test")
_WRITES = lazy_re(r"(mkdir|cd|touch|pushd) |.*(?i:te?mp|scratch|out|work)[\w.-]*[ =]/mnt")


def _is_cloud_disk(subject: Subject, invocation: Invocation, path: str) -> bool:
    if path in _CLOUD_DISKS:
        return True
    if os.path.exists(path) and path != "/mnt":
        return False
    if any(path in bind for bind in subject.site.container.binds if path != "/mnt"):
        return False
    disks = str(subject.request.disk_mib.written)
    return path in disks or bool(_WRITES.match(invocation.line) or _WRITES.match(invocation.words[0].text))


def _is_written_in(call: Call, path: str) -> bool:
    return any(path in call.module.text_of(each) for each in (call.task, call.module.document.workflow) if each)


def check(subject: Subject) -> Results:
    call, text = subject.call, subject.text
    if not call or not any(mark in text for mark in ("/cromwell_root", "/mnt", "/sys/fs/cgroup/")):
        return
    for invocation in reached(text):
        if not invocation.sure or invocation.container:
            continue
        uses = invocation.exported if invocation.assigns else invocation.program not in _ONLY_LOOKS
        for word in (*(invocation.words if uses else ()), *invocation.files):
            if not (match := _PATH.search(word.text)):
                continue
            path, place = match[1], subject.locate(word)
            if path.startswith("/sys/"):
                help = "use the value that the job asks for, or test for the file first"
                yield warning("this file is of cgroup v1, which current systems do not have", place, help)
            # What the inputs name is the user's own choice.
            elif _is_written_in(call, path) and _is_cloud_disk(subject, invocation, path):
                help = "use a path in the task's own folder, or $TMPDIR"
                message = f"{path} is a cloud machine's disk, which a node does not have"
                yield warning(message, place, help, cause=path)
