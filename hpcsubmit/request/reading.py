"""Layers of runtime attributes, read into one Request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcsubmit.model.request import ABSENT, Attribute, Invalid, Request, Setting
from hpcsubmit.model.source import Origin, Source
from hpcsubmit.model.units import as_number
from hpcsubmit.request.keys import KEYS, Key
from hpcsubmit.request.readers import READERS, Units

Layer = Mapping[str, Attribute]

_BUILT_IN = Origin(Source(""), -1, -1, "built-in default", "")
BUILT_IN: Layer = {"cpu": Attribute(1, _BUILT_IN), "memory": Attribute("2 GiB", _BUILT_IN)}


@dataclass(frozen=True)
class Dialect:
    """How a project's runtime keys are to be read."""

    keys: Mapping[str, Key] = field(default_factory=lambda: KEYS)
    time_unit: str = "hours"
    decimal: bool = False


def read_request(layers: Sequence[Layer], dialect: Dialect) -> Request:
    """`layers` are in order of precedence. Each setting comes from the first layer that gives it."""
    return _Reading(layers, dialect).request()


class _Reading:
    def __init__(self, layers: Sequence[Layer], dialect: Dialect) -> None:
        self.dialect = dialect
        self.invalid: list[Invalid] = []
        # setting -> [(layer number, key name, attribute)], best first
        self.given: dict[str, list[tuple[int, str, Attribute]]] = {}
        for rank, layer in enumerate(layers):
            for name in filter(layer.__contains__, dialect.keys) if layer else ():
                attribute = layer[name]
                if attribute.unknown or attribute.value not in (None, "", []):
                    self.given.setdefault(dialect.keys[name].setting, []).append((rank, name, attribute))

    def request(self) -> Request:
        gpus, typed = self.gpus()
        settings: dict[str, Any] = {"gpus": gpus}
        for setting, choices in self.given.items():
            if setting != "gpus":
                usable = (c for c in choices if gpus.value or not self.dialect.keys[c[1]].gpu_only)
                if choice := next(usable, None):
                    settings[setting] = self.read(*choice[1:])
        if not gpus.value and not gpus.unknown:
            settings.pop("gpu_type", None)
        elif typed.value:
            settings.setdefault("gpu_type", typed)
        least = None
        if (memory := settings.get("memory_mib", ABSENT)).value:
            least = READERS["memory_mib"](memory.written, Units(self.dialect.keys[memory.key].bare, True))
        return Request(**settings, least_memory_mib=least, invalid=tuple(self.invalid))

    def read(self, name: str, attribute: Attribute) -> Setting[Any]:
        key = self.dialect.keys[name]
        problem = attribute.unknown
        if not problem:
            try:
                units = Units(key.bare or self.dialect.time_unit, self.dialect.decimal)
                return Setting(
                    READERS[key.setting](attribute.value, units), "", attribute.origin, name, attribute.value
                )
            except ValueError as error:
                problem = str(error)
        if attribute.broken or not attribute.unknown:
            self.invalid.append(Invalid(name, problem, attribute.origin))
        return Setting(None, problem, attribute.origin, name)

    def gpus(self) -> tuple[Setting[int], Setting[str]]:
        """The count, and the type if the count's key names one.

        `gpu: false` beats a count in its own layer. `gpu: true` leaves the count to other keys, and is 1 without.
        """
        switched_on: Setting[int] = ABSENT
        typed: Setting[str] = ABSENT
        for _, name, attribute in sorted(self.given.get("gpus", ()), key=lambda c: (c[0], not _is_switch(c[2]))):
            value = attribute.value
            if _is_switch(attribute):
                if str(value).lower() == "false":
                    if switched_on.absent:
                        return Setting(0, "", attribute.origin, name, value), ABSENT
                elif switched_on.absent:
                    switched_on = Setting(1, "", attribute.origin, name, value)
                continue
            if isinstance(value, str) and as_number(value) is None:
                # Caper's "a100:2", or a 1.2 hint's free text.
                if pair := re.fullmatch(r"\s*([^:\s]+):([0-9]+)\s*", value):
                    typed = Setting(pair[1], "", attribute.origin, name, value)
                    attribute = attribute._replace(value=pair[2])
                elif name == "hints.gpu" and value.isprintable():
                    typed = Setting(value, "", attribute.origin, name, value)
                    continue
            return self.read(name, attribute), typed
        return switched_on, typed


def _is_switch(attribute: Attribute) -> bool:
    return str(attribute.value).lower() in ("true", "false")
