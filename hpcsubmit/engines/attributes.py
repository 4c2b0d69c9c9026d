"""Runtime attributes that an engine hands over: values with no place in a file."""

from collections.abc import Mapping
from typing import Any

from hpcsubmit.model.request import Attribute
from hpcsubmit.model.source import Origin, Source


def plain_layer(values: Mapping[str, Any], kind: str = "runtime key") -> dict[str, Attribute]:
    return {key: Attribute(value, Origin(Source(""), -1, -1, kind, key)) for key, value in values.items()}
