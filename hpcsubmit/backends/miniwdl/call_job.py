"""The jobs of one of miniwdl's calls: its request and its attempts."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hpcsubmit.backends.miniwdl.batcher import TaskBatcher
from hpcsubmit.dispatch.batches import Task
from hpcsubmit.dispatch.retries import failure_retries_for, retries_for
from hpcsubmit.dispatch.states import Ending
from hpcsubmit.history.work import Shard, Version, input_bytes
from hpcsubmit.jobs import task_folder
from hpcsubmit.jobs.binds import task_binds
from hpcsubmit.jobs.script import Environment
from hpcsubmit.jobs.sizing import sized
from hpcsubmit.request.layers import plain_layer
from hpcsubmit.sites.machine import need_room


@dataclass
class CallJob:
    """One call's way to the scheduler."""

    batcher: TaskBatcher
    call: str
    folder: Path
    scattered: bool  # more calls of this name may follow
    last: Task | None = None  # the attempt that was sent last, with the request of the next

    def ask_for(self, values: dict[str, Any]) -> None:
        """Sets the request from the evaluated runtime section. Raises HpcsubmitError if the site cannot take it."""
        setup = self.batcher.dispatcher.setup
        self._asked = setup.request(self.call, [plain_layer(values)])
        self.request = self.last.request if self.last else setup.fitted(self._asked)
        setup.placement_for(self.request, self.call)

    def run(self, command: str, files: Iterable[str]) -> Ending | None:
        """Makes one attempt, and waits for its end. Gives None if it was stopped."""
        dispatcher, paths = self.batcher.dispatcher, [path.rstrip("/") for path in files]
        setup, shard = dispatcher.setup, Shard(self.call, input_bytes(paths))
        if not self.last:
            self.request = sized(setup, self._asked, lambda: shard, lambda: command)
            setup.placement_for(self.request, self.call)
            if setup.machine:
                need_room(self.request, setup.site, self.call)
            self.batcher.tell_once(f"{self.call}: {note}" for _, note in self.request.cuts)
        environment = Environment.of(self.request, command, setup, work=f"../{task_folder.WORK}")
        binds = task_binds(command, paths, self.folder, site=setup.site) if environment.image else []
        key = os.path.relpath(self.folder / task_folder.JOB, dispatcher.run.folder)
        task = Task(key, self.call, self.request, environment, command, binds, input_bytes=shard.input_bytes)
        task.version = partial(Version.of, "", command, self.request.container.value)
        earlier, self.last = self.last, task
        if earlier:
            task.kills, task.failures = earlier.kills, earlier.failures
        return self.batcher.run(task, scattered=self.scattered and not earlier)

    def tries_again(self) -> bool:
        """miniwdl must clear the work folder before a retry, so the dispatcher decides it and does not send it."""
        assert self.last
        dispatcher, request = self.batcher.dispatcher, self.request
        task = replace(self.last, retries=retries_for(request, None), failure_retries=failure_retries_for(request))
        if again := dispatcher.retries.next_attempt(task, dispatcher.run.attempts[task.key][-1]):
            self.last, self.request = again, again.request
        return again is not None
