"""A job that needs no GPU is sent to a GPU queue.

A warning. It waits behind GPU jobs and then keeps them from their cores; some sites refuse it. It comes of sending
every job to the GPU queue so that one of them gets a GPU.
"""

import re

from hpcsubmit.lint.rules import Results, warning
from hpcsubmit.lint.subject import Subject

NEEDS = "engine"


def _queue_named(subject: Subject) -> str | None:
    """By a script or an engine, even one that leaves the rest of the job to hpcsubmit."""
    if sent := subject.submission:
        # A request for GPUs that cannot be read is still one.
        unread = any(problem.kind == "invalid" for problem in sent.flags.problems)
        return None if unread else sent.flags.queue
    queue = subject.request.queue
    return queue.value if queue.origin and queue.origin.kind == "engine default" else None


def check(subject: Subject) -> Results:
    gpus = subject.request.gpus
    if gpus.value or gpus.unknown or not (name := _queue_named(subject)) or subject.gpu_uses:
        return
    # With no site file, only the name can tell.
    if subject.queue.for_gpu_jobs if subject.queue else not subject.site.queue and re.match(r"gpus?\b", name):
        if not subject.engine:
            help = "ask for a GPU, or name another queue"
        elif subject.submission:
            help = f"send only GPU tasks there, and others to a queue that fits them; to do so, {subject.engine.adopt}"
        else:
            help = "remove this setting, and hpcsubmit chooses each job's queue"
        yield warning(f"jobs that ask for no GPU are sent to the GPU queue `{name}`", subject.place_of("queue"), help)
