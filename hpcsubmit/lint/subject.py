"""What rules look at: one job, whether a WDL call or a hand-written script describes it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hpcsubmit import schedulers
from hpcsubmit.engines.base import Engine, Prediction, SentFlags
from hpcsubmit.engines.requests import request_under
from hpcsubmit.images.catalog import Catalog
from hpcsubmit.images.facts import ImageFacts
from hpcsubmit.images.reference import is_path
from hpcsubmit.jobs.job import Job
from hpcsubmit.lint.wiring import setting_of
from hpcsubmit.model.finding import Finding, Unchecked
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import ABSENT, RESOURCES, Placement, Request, Setting
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.units import as_number
from hpcsubmit.model.words import UNKNOWN
from hpcsubmit.request.keys import IGNORED, KEYS
from hpcsubmit.request.layers import named_time_unit
from hpcsubmit.schedulers.script_reader import Script
from hpcsubmit.shell.container_gpus import gpu_passed
from hpcsubmit.shell.parser import Contained, Word, invocations
from hpcsubmit.shell.programs import Use, gpu_uses, nvcc_use
from hpcsubmit.shell.syntax import unread_part
from hpcsubmit.sites.placement import PlacementError, choose_placement, nodes_for
from hpcsubmit.sites.schema import Node, Queue
from hpcsubmit.sites.setup import Setup
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.disk import locate

_TWO_DAYS = 2 * 24 * 60
_WEEK = 7 * 24 * 60
_BINDS_CUDA = lazy_re(r"(?:-B|--bind|--mount|_BIND(?:PATH)?)[ =]+\S*(?:cuda|nvhpc)", re.I)
# Commands that never use a GPU.
_HOUSEKEEPING = lazy_re(
    r"cat|cd|cp|date|echo|exit|hostname|ls|mkdir|ml|module|mv|nvidia-smi|printf|pwd|rm|set|touch|trap|wait|\w+=.*", re.S
)


class Subject:
    """A job to check. With a `submission`, an engine or a person writes the flags. With none, hpcsubmit does."""

    call: Call | None = None
    engine: Engine | None = None
    script: Script | None = None
    submission: SentFlags | None = None
    prediction = Prediction()
    defaults_are_guesses = False  # see Checker

    # What the WDL asks for, with overrides and defaults only where they act; for a script, what its flags say.
    request: Request
    text: str  # the shell code
    place: Place

    def __init__(self, setup: Setup, catalog: Catalog) -> None:
        self.setup = setup
        self.site = setup.site
        self.catalog = catalog

    def locate(self, word: Word) -> Place:
        raise NotImplementedError

    @property
    def name(self) -> str:
        """Returns what a task has in common with its copies in other files, or else the script's path."""
        return self.call.task.name if self.call else self.place.file

    def unread(self, calls: tuple[str, ...] = ()) -> Iterator[Unchecked]:
        """Is asked after the rules have run, since they may have missed something in a command that
        the parser could not follow.
        """
        if (at := unread_part(self.text)) is not None:
            place = self.locate(Word("", at, at + 1))
            yield Unchecked("the command", f"it cannot be read as bash at {place.file}:{place.line}", calls)

    def place_of(self, setting: str) -> Place:
        """Returns where a value that the scheduler gets is written."""
        own: Setting[object] = getattr(self.request, setting)
        sent = self.submission.place(setting) if self.submission else None
        return sent or (own.place if own.place and own.place.line else self.place)

    @cached_property
    def placement(self) -> Placement | PlacementError:
        if self.submission:
            flags = self.submission.flags
            figures = flags.cpu, flags.memory_mib, flags.time_minutes, flags.gpus, flags.gpu_type
            return Placement(*figures, flags.queue, flags.account)
        try:
            return choose_placement(self.request, self.site)
        except PlacementError as error:
            return error

    @cached_property
    def queue(self) -> Queue | None:
        """A submission that names none goes to the site's first."""
        if isinstance(self.placement, PlacementError) or (self.submission and "queue" in self.submission.flags.unknown):
            return None
        name = self.placement.queue or next((queue.name for queue in self.site.queue), "")
        return self.site.queue_named(name.partition(",")[0])

    @property
    def cores(self) -> int | None:
        """A site or an engine may give more than the task asks for. That it gives fewer is request-changed."""
        given = self.placement.cpu if isinstance(self.placement, Placement) else None
        return None if self.request.cpu.unknown else max(given or 0, self.request.cpu.value or 0) or None

    def is_unread(self, setting: str) -> bool:
        """Says whether the task gives this under a key that nothing here reads, so that its amount is not known."""
        if not self.call or getattr(self.request, setting).stated:
            return False
        known = self.setup.project.dialect.keys
        return any(key not in known and setting_of(key) == setting for key in self.call.task.runtime)

    def is_guessed(self, setting: str) -> bool:
        """Says whether this is hpcsubmit's built-in default, and nothing shows that the job would get that."""
        origin = getattr(self.request, setting).origin
        return self.defaults_are_guesses and bool(origin) and origin.kind == "built-in default"

    def may_get_by_default(self, setting: str, amount: int) -> bool:
        """Says whether the task states none of this, and a backend in its repository would give it so much."""
        return self.is_guessed(setting) and self.setup.project.dialect.backend_defaults.get(setting, 0) >= amount

    @property
    def backend_is_unknown(self) -> bool:
        """Says whether nothing names the site or the engine that runs this task."""
        return self.defaults_are_guesses and bool(self.call) and not self.engine

    @property
    def is_for_another_backend(self) -> bool:
        """Says whether the task leaves its resources to a backend that is not known, so that none of them is certain.

        It does if it has no runtime section, a key of a lab's own, a queue, or a machine type of DNAnexus.
        """
        if not self.call or not self.backend_is_unknown:
            return False
        keys = self.call.task.runtime
        has_own_key = any(key not in KEYS and key not in IGNORED for key in keys)
        return not keys or has_own_key or self.request.queue.stated or "dx_instance_type" in keys

    @property
    def may_get_more_memory(self) -> bool:
        """Says whether the task is for a backend that may give more than it states, as a cloud's does."""
        keys = self.call.task.runtime if self.call and self.backend_is_unknown else ()
        return self.is_for_another_backend or any(key in IGNORED or key == "disks" for key in keys)

    def backend_behind(self, finding: Finding) -> str:
        """Names the backend file that was found, if the finding is about a value that only this gives a meaning."""
        files = self.setup.project.dialect.backend_files
        places = {finding.place, *(each.place for each in finding.related)}
        for name in (*RESOURCES, "queue", "container") if files else ():
            setting = getattr(self.request, name)
            if setting.key in files and not places.isdisjoint(step.place for step in setting.origin.trail()):
                return files[setting.key]
        return ""

    @property
    def time_is_guessed(self) -> bool:
        """Says whether a number with no unit was read as hours, nothing says that they are meant, and it is too large.

        It is if it comes to more than a week, or to more than two days and only as minutes fits a queue.
        """
        time = self.request.time_minutes
        if (time.value or 0) <= _TWO_DAYS or not self._has_no_unit(time):
            return False
        if (time.value or 0) > _WEEK:
            return True
        return isinstance(self.placement, PlacementError) and isinstance(self.in_minutes().placement, Placement)

    def in_minutes(self) -> Subject:
        """Gives the same job, if its number of hours were one of minutes."""
        time = self.request.time_minutes
        other = copy(self)
        other.request = replace(self.request, time_minutes=replace(time, value=(time.value or 0) // 60))
        vars(other).pop("placement", None)
        return other

    def _has_no_unit(self, time: Setting[int]) -> bool:
        dialect = self.setup.project.dialect
        if not time.origin or as_number(time.written) is None:
            return False
        return not (dialect.keys[time.key].bare or dialect.time_unit_is_set or named_time_unit(time.origin, dialect))

    @cached_property
    def gpu_nodes(self) -> list[Node]:
        if not self.queue or isinstance(self.placement, PlacementError) or not self.placement.gpus:
            return []
        return nodes_for(replace(self.placement, queue=self.queue.name), self.site)

    @cached_property
    def gpu_uses(self) -> list[Use]:
        return gpu_uses(self.text)

    @cached_property
    def nvcc_use(self) -> Use | None:
        """Returns a command that needs nvcc in the job's own environment."""
        use = nvcc_use(self.text) if self.gpu_uses else None
        return use if use and not use.invocation.container else None

    @property
    def image(self) -> str | None:
        """Returns the image that the command runs in, if it is known."""
        return None if self.site.container.runtime == "none" and not self.submission else self.request.container.value

    @property
    def toolkit_bound(self) -> bool:
        """Says whether the host's CUDA is bound into the container. The site file does that only for our own jobs."""
        return bool(_BINDS_CUDA.search(self.submission.container_text) if self.submission else self.site.container.cuda)

    @property
    def other_scheduler(self) -> str:
        """Says so if the flags are for another scheduler than the site file's."""
        sent, own = self.submission and self.submission.scheduler, self.site.scheduler
        if not sent or not self.setup.site_file.name or own == sent or schedulers.get(own).is_local:
            return ""
        return f"{schedulers.get(sent).title}, and the site runs {schedulers.get(own).title}"

    @property
    def image_place(self) -> Place:
        origin = self.request.container.origin
        return origin.root.place if origin and origin.root.start >= 0 else self.place

    @cached_property
    def facts(self) -> ImageFacts:
        return self.catalog.facts(self.image) if self.image else ImageFacts()


class CallSubject(Subject):
    """A call of a WDL task, as hpcsubmit or an engine would submit it."""

    call: Call

    def __init__(self, job: Job, catalog: Catalog, engine: Engine | None) -> None:
        super().__init__(job.setup, catalog)
        self.call = job.call
        self.text = job.call.partial_command
        self.engine = engine
        _, self.prediction, self.stated, self.request = request_under(engine, job)
        self.submission = self.prediction.submission
        if self.submission and self._means_minutes(self.submission):
            minutes = self.submission.flags.time_minutes
            time = replace(self.stated.time_minutes, value=minutes, written=f"{minutes}m")
            self.stated, self.request = (replace(each, time_minutes=time) for each in (self.stated, self.request))

    def _means_minutes(self, sent: SentFlags) -> bool:
        """A configuration that sends the task's bare number as minutes says what the pipeline means by it."""
        time = self.stated.time_minutes
        return (
            self._has_no_unit(time)
            and as_number(time.written) == sent.flags.time_minutes
            and not sent.place("time_minutes")
        )

    @cached_property
    def place(self) -> Place:  # type: ignore[override]
        return self.call.place

    def locate(self, word: Word) -> Place:
        return self.call.sketch.locate(word.start, word.end)


class ScriptSubject(Subject):
    """A hand-written job script."""

    script: Script

    def __init__(self, source: Source, script: Script, setup: Setup, catalog: Catalog) -> None:
        super().__init__(setup, catalog)
        self.script = script
        self.source = source
        self.text = source.text
        self.place = script.places[0] if script.places else source.place(0)
        flags = script.flags
        self.submission = SentFlags(
            script.scheduler, script.words, script.places, flags, None, self._gpu_passed(), self.text
        )
        settings = {
            name: Setting(None, "is not known before submission")
            if name in flags.unknown
            else Setting(getattr(flags, name))
            for name in ("cpu", "memory_mib", "time_minutes", "gpus")
        }
        self.request = Request(**settings, container=self._image())  # type: ignore[arg-type]

    @cached_property
    def _candidates(self) -> list[Contained | None]:
        """Returns where the commands that may use the GPU run; None is the host."""
        if self.gpu_uses:
            return [self.gpu_uses[0].invocation.container]
        steps = [
            each.container
            for each in invocations(self.text)
            if each.container or not (each.captured or _HOUSEKEEPING.fullmatch(each.words[0].text))
        ]
        return [step for step in steps if step and step.gpu] or steps

    @cached_property
    def container(self) -> Contained | None:
        """Returns the container of the command that uses the GPU, if there is no doubt about its image."""
        images = {each and each.image.text for each in self._candidates}
        return self._candidates[-1] if len(images) == 1 else None

    def _gpu_passed(self) -> bool | None:
        contained = [each for each in self._candidates if each]
        return gpu_passed(contained, invocations(self.text)) if contained == self._candidates else None

    def _image(self) -> Setting[str]:
        if not self.container:
            return ABSENT
        text = self.container.image.text
        if re.search(rf"[$`{UNKNOWN}]", text):
            return Setting(None, f"is `{text}`, which is not known before the job runs")
        return Setting(
            text
            if not is_path(text) and "://" in text
            else locate(os.path.expanduser(text), Path(self.source.path).parent)
        )

    @cached_property
    def nvcc_use(self) -> Use | None:
        use = nvcc_use(self.text)
        return use if use and use.invocation.container == self.container else None

    @property
    def image_place(self) -> Place:
        last = self._candidates[-1] if self._candidates else None
        return self.locate(last.image) if last else self.place

    def locate(self, word: Word) -> Place:
        return self.source.place(word.start, word.end)
