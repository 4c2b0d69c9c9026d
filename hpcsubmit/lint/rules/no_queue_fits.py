"""No queue has a node that is large enough and a limit that is long enough.

An error: the scheduler refuses the job, or accepts it and never starts it. The message names the nearest queue and the
limit in the way. Under an engine and in a script, the flags are judged as they are sent, against the queue that they
name, or else the site's first.
"""

from hpcsubmit.lint.advice import in_site, refusal
from hpcsubmit.lint.rules import Results, error
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.request import Placement
from hpcsubmit.sites.placement import ANY_NODE, Excess, excesses

NEEDS = "site"


def _cure(subject: Subject, excess: Excess, limit: int | None) -> str:
    time = subject.request.time_minutes
    if (
        excess.setting == "time_minutes"
        and subject.engine
        and limit
        and subject.submission
        and time.value != subject.submission.flags.time_minutes
    ):
        return f"{subject.engine.fallback_time(limit)}; with no time flag at all, tasks that state none would get none"
    return "".join(f"ask for {key} {value}, or " for key, value in excess.cure) + "send it to another queue"


def check(subject: Subject) -> Results:
    yield from refusal(subject, "no-queue-fits")
    job, site = subject.placed, subject.site
    if not subject.submission or not isinstance(job, Placement) or not subject.queue:
        return
    queues = [queue for queue in site.queue if queue.name in (job.queue or subject.queue.name).split(",")]
    if not job.queue and site.scheduler == "sge":  # which picks among all queues itself
        queues = list(site.queue)
    tries = [(queue, list(excesses(job, queue, node, site))) for queue in queues for node in queue.nodes or (ANY_NODE,)]
    queue, broken = min(tries, key=lambda each: sum(1 + excess.ratio for excess in each[1]))
    for excess in broken:
        yield error(
            f"the job is sent with {excess.asked}, and queue `{queue.name}` has {excess.allowed}",
            subject.place_of(excess.setting),
            _cure(subject, excess, queue.max_time),
            related=in_site(subject, "the queue's limits", "[[queue]]", f'"{queue.name}"'),
        )
