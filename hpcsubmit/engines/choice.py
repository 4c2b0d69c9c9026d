"""Which engine is meant, and which file configures it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from hpcsubmit.engines.base import Engine
from hpcsubmit.engines.caper import DEFAULT_CONF, Caper
from hpcsubmit.engines.cromwell import Cromwell
from hpcsubmit.engines.miniwdl_slurm import MiniwdlSlurm
from hpcsubmit.model.errors import InputError
from hpcsubmit.sites.setup import Setup
from hpcsubmit.system.cache import Cache, digest
from hpcsubmit.system.files import read_source, shown, watching

ENGINES: dict[str, type[Caper | Cromwell | MiniwdlSlurm]] = {
    "caper": Caper,
    "cromwell": Cromwell,
    "miniwdl-slurm": MiniwdlSlurm,
}


class Chosen(NamedTuple):
    engine: Engine | None
    description: str = ""  # "Caper with default.conf"
    problem: str = ""  # why there is no engine, although one was named


def own_config(name: str) -> str | None:
    """The file that the engine itself would read."""
    if name == "cromwell":
        found = re.search(r"-Dconfig\.file=(\S+)", os.environ.get("JAVA_OPTS", ""))
        paths = [found[1]] if found else []
    elif name == "caper":
        paths = [DEFAULT_CONF]
    elif "MINIWDL_CFG" in os.environ:
        paths = os.environ["MINIWDL_CFG"].split(":")
    else:
        folders = [
            os.environ.get("XDG_CONFIG_HOME") or "~/.config",
            *os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"),
        ]
        paths = [f"{folder}/miniwdl.cfg" for folder in folders]
    return next(filter(os.path.isfile, map(os.path.expanduser, paths)), None)


def choose_engine(setup: Setup, name: str | None, config: str | None, cache: Cache) -> Chosen:
    """A file named on the command line must be readable. Any other fault leaves the engine unchecked."""
    project = setup.project.file
    name = name or project.engine
    if not name:
        if config:
            raise InputError("--engine-config needs --engine")
        return Chosen(None)
    kind, source = ENGINES[name], read_source(config) if config else None
    of_project = project.engine_config if name == project.engine else None
    path: str | Path | None = config or (setup.project.resolve(of_project) if of_project else own_config(name))
    description = f"{kind.title} with {shown(path) if path else 'its defaults (no configuration file was found)'}"
    try:
        with watching() as files:
            engine = kind(source or (read_source(path) if path else None), setup.site, cache)
        engine.fingerprint = digest(name, engine.source.path, engine.source.text, files, engine.fingerprint)
        return Chosen(engine, description)
    except InputError as error:
        return Chosen(None, description, str(error))
