"""Digests for Cromwell, with no network and no Docker.

Cromwell caches a call only if it has a digest for its `docker` image, and release 92 runs none without one. It can get
digests from a program named `docker`, so `engine` writes one that comes here. Our digest keeps the tag, which the image
cache needs, and changes when a call that named the image would now run in another environment.

Each image has a folder, with its `generation`, and a file for each call that ran with it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcsubmit.jobs.environment_facts import changed_environment, environment_facts
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.request.keys import KEYS
from hpcsubmit.request.layers import plain_layer
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import digest
from hpcsubmit.system.files import write_atomically

IMAGE_KEYS = ("docker", "container")
_OF_ENVIRONMENT = ("container", "conda", "modules", "gpus")
_OURS = lazy_re(r"(.+)@([\w.-]+):hpcsubmit([0-9a-f]{12})[0-9a-f]+")


def digest_line(store: Path, name: str, setup: Setup) -> str:
    """Returns the repository, tag and digest, as `docker images` would list them."""
    key = digest(name)[:12]
    repository, _, tag = name.partition("@") if "@" in name else name.rpartition(":")
    algorithm = "any" if "@" in name else tag  # Cromwell keeps the digest of an image that has one
    return f"{repository}\t{tag}\t{algorithm}:hpcsubmit{key}{_generation(store / key, setup)}"


def _generation(folder: Path, setup: Setup) -> str:
    calls = {file: json.loads(file.read_text()) for file in folder.glob("*.json")}
    if any(_has_changed(call, setup) for call in calls.values()):
        write_atomically(folder / "generation", os.urandom(6).hex())
        for file in calls:
            file.unlink(missing_ok=True)
    return (folder / "generation").read_text() if (folder / "generation").exists() else "0"


def _has_changed(use: Mapping[str, Any], setup: Setup) -> bool:
    """Says whether a call that has used an image would now run in another environment."""
    request = setup.request(use["call"], [plain_layer(use["values"])])
    facts = environment_facts(request, setup)
    if "facts" in use:
        return bool(changed_environment(use["facts"], facts))
    # An earlier release has stored a digest of fewer facts.
    site, image = setup.site, facts["image"] or None
    modules = site.modules.load, site.modules.gpu, request.modules.value or ()
    stored = digest(image, image and facts["image file"], facts["conda"] or None, modules, site.prologue)
    return bool(use["environment"] != stored)


def with_tags(fields: Mapping[str, str]) -> dict[str, str]:
    """Returns the hook's fields, with the names that the task gave in place of our digests."""
    return {**fields, **{key: _OURS.sub(r"\1:\2", fields[key]) for key in IMAGE_KEYS if key in fields}}


def note_use(store: Path, fields: Mapping[str, str], call: str, values: Mapping[str, str], setup: Setup) -> None:
    """Call this once the job's image is pulled. `values` are the runtime keys of the call."""
    if found := next(filter(None, (_OURS.fullmatch(fields.get(key, "")) for key in IMAGE_KEYS)), None):
        chosen = {key: value for key, value in values.items() if key in KEYS and KEYS[key].setting in _OF_ENVIRONMENT}
        file = store / found[3] / f"{digest(call, chosen)}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            facts = environment_facts(setup.request(call, [plain_layer(chosen)]), setup)
            use = {"call": call, "values": chosen, "facts": facts}
            write_atomically(file, json.dumps(use))
