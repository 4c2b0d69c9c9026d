"""What Cromwell would send, from its configuration file."""

import re

from hpcsubmit.engines.backend_template import BackendTemplate, image_of
from hpcsubmit.engines.base import Engine, Objection, Prediction
from hpcsubmit.engines.hocon import dig, read_hocon
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.source import Source
from hpcsubmit.model.words import nearest, suggestion
from hpcsubmit.request.keys import KEYS
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.cache import Cache
from hpcsubmit.wdl.calls import Call
from hpcsubmit.wdl.values import HOLE

# fmt: off
CONFIG_KEYS = (
    "check-alive", "concurrent-job-limit", "default-runtime-attributes", "dockerRoot", "exit-code-timeout-seconds",
    "filesystems", "glob-link-command", "job-id-regex", "job-shell", "kill", "kill-docker", "root", "run-in-background",
    "runtime-attributes", "runtime-attributes-for-caching", "script-epilogue", "script-preamble",
    "slow-job-warning-time", "submit", "submit-docker", "temporary-directory",
)
# fmt: on


class Cromwell(Engine):
    name, title = "cromwell", "Cromwell"

    def __init__(self, source: Source | None, site: Site, cache: Cache) -> None:
        super().__init__(source, site)
        backend = dig(read_hocon(self.source), "backend") if source else None
        providers, chosen = dig(backend, "providers") or {}, dig(backend, "default") or "Local"
        if not isinstance(providers, dict) or (chosen != "Local" and str(chosen) not in dict(providers)):
            help = suggestion(str(chosen), providers) if isinstance(providers, dict) else ""
            raise InputError(f"there is no provider `{chosen}`", self.source.place_of("default"), help)
        config = dig(providers, chosen, "config")
        config = dict(config) if isinstance(config, dict) else {}
        for key in config.keys() - CONFIG_KEYS:
            # Cromwell has more keys than these, and files hold helper values, so only a near miss is a fault.
            if (close := nearest(key, CONFIG_KEYS)) and abs(len(close[0]) - len(key)) < 3:
                place = self.source.place_of("config", key)
                self.unknown_keys.append(Objection(f"Cromwell ignores `{key}`", f"did you mean `{close[0]}`?", place))
        defaults = dig(config, "default-runtime-attributes")
        attributes = dig(config, "runtime-attributes") or ""
        self._templates = {
            key: BackendTemplate(self, str(attributes), text, dict(defaults or {}), cache)
            for key in ("submit", "submit-docker")
            if isinstance(text := dig(config, key), str)
        }
        declared = [name for template in self._templates.values() for name in template.declared]
        self.reads = {KEYS[name].setting: name for name in reversed(declared) if name in KEYS}

    def predict(self, call: Call) -> Prediction:
        plain = self._templates.get("submit")
        if not plain:
            return Prediction(unchecked="its default backend has no submit command, so nothing goes to a scheduler")
        docker = image_of(call, *(key for key in ("container", "docker") if key in plain.declared))
        prediction, text = (self._templates.get("submit-docker", plain) if docker else plain).predict(call)
        if prediction.submission and re.search(r"\b(singularity|apptainer)\b.* (exec|run) ", text):
            singularity = image_of(call, "singularity") if "singularity" in plain.declared else None
            prediction.submission.image = singularity or docker or HOLE
            prediction.submission.gpu_passed = bool(re.search(r"--nv\b|--rocm\b|_NV=", text)) or (
                None if HOLE in text else False
            )
        elif prediction.submission and docker:
            prediction.submission.image = docker  # by some other runtime
        return prediction
