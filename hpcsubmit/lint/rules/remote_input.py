"""An input file is at a URL such as `gs://`.

A warning. Cluster backends read local files, and compute nodes often have no network. Download the file once, and give
its path in the inputs. It is silent where the engine downloads the file itself: miniwdl does, and Caper does for what
the inputs file names.
"""

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.wdl.disk import is_remote

NEEDS = "site"


def check(subject: Subject) -> Results:
    for file in subject.call.files if subject.call else ():
        if is_remote(file.path) and not (subject.engine and subject.engine.fetches(file)):
            root = file.origin.root if file.origin else None
            yield warning(
                f"`{file.name}` is {file.path}, which a job cannot open",
                root.place if root else subject.place,
                "download it, and give its path as an input",
                cause=file.path.partition(":")[0],
            )
