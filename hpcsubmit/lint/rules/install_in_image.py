"""The command installs software into its image.

One warning for all tasks. Under Docker a task is root in an image that it may change. Under Apptainer it is an ordinary
user, the image is read-only, and the node may have no network. An install into a folder or an environment of the task's
own is no finding.

    apt-get install -y lz4    # put it in the image's recipe
"""

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.shell.parser import reached

NEEDS = "WDL"

_INSTALLS = lazy_re(
    r"(apt|apt-get|yum|dnf|microdnf|zypper|conda|mamba|micromamba|pip[\d.]*|python[\d.]* -m pip|gem)( -\S+)* install "
    r"|apk( -\S+)* add |npm (install|i) .*(-g|--global)\b|R(script)? .*(install\.packages|BiocManager::install)\("
)
_ELSEWHERE = lazy_re(r" (--user|--target|-t|--prefix|-p|--root|--dry-run)\b|\blib *=")
_OWN_ENVIRONMENT = lazy_re(r"\b(venv|virtualenv)\b|(conda|mamba) create|PIP_(TARGET|PREFIX|USER)|R_LIBS")


def check(subject: Subject) -> Results:
    text = subject.text
    if not subject.call or subject.request.container.absent or not ("install" in text or "apk " in text):
        return
    if any(option.startswith(("--writable", "--overlay")) for option in subject.site.container.options):
        return
    for invocation in reached(text) if subject.site.container.has_program else ():
        if invocation.sure and (match := _INSTALLS.match(invocation.line)):
            system = match[0].startswith(("apt", "yum", "dnf", "microdnf", "zypper", "apk"))
            if system or not (_ELSEWHERE.search(invocation.line) or _OWN_ENVIRONMENT.search(text)):
                help = "build an image that has it, or install it into the task's own folder"
                place = subject.locate(invocation.words[0])
                yield warning("this installs into the image, which is read-only on a cluster", place, help, cause="any")
                return
