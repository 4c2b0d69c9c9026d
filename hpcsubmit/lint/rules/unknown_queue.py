"""The job names a queue that the site does not have.

An error. A pipeline often carries the queue names of the cluster that it was written on; an `[[override]]` with `queue`
replaces them.
"""

from dataclasses import replace

from hpcsubmit.lint.advice import refusal
from hpcsubmit.lint.rules import Results, error
from hpcsubmit.lint.subject import Subject
from hpcsubmit.sites.placement import unknown_queue

NEEDS = "site"


def check(subject: Subject) -> Results:
    site = subject.site
    for finding in refusal(subject, "unknown-queue"):
        fitting = [queue.name for queue in site.queue if queue.has_gpu == subject.request.wants_gpu]
        yield replace(finding, override=(("queue", fitting[0]),) if fitting else ())
    if subject.submission and site.queue:
        for name in (subject.submission.flags.queue or "").split(","):
            # Grid Engine takes queue@host, and patterns.
            if name and "*" not in name and not site.queue_named(name) and not site.queue_named(name.partition("@")[0]):
                problem = unknown_queue(name, subject.request, site)
                yield error(problem.message, subject.place_of("queue"), problem.help)
