"""The cores, memory and GPUs that the name of a cloud's machine type stands for."""

import re
from typing import NamedTuple

from hpcsubmit.model.regexes import lazy_re


class CloudMachine(NamedTuple):
    """A machine type of Google Cloud or Azure."""

    cpus: int
    gib: float
    gpus: int = 0
    card: str = ""


# The figures are those of `gcloud compute machine-types list`, and of Azure's pages on its sizes.
# These types come with GPUs.
_WITH_GPUS = {
    **{f"a2-highgpu-{n}g": CloudMachine(12 * n, 85 * n, n, "a100") for n in (1, 2, 4, 8)},
    **{f"a2-ultragpu-{n}g": CloudMachine(12 * n, 170 * n, n, "a100") for n in (1, 2, 4, 8)},
    **{f"a3-highgpu-{n}g": CloudMachine(26 * n, 234 * n, n, "h100") for n in (1, 2, 4, 8)},
    **{f"g2-standard-{n}": CloudMachine(n, 4 * n, 1, "l4") for n in (4, 8, 12, 16, 32)},
    **{f"g2-standard-{12 * n}": CloudMachine(12 * n, 48 * n, n, "l4") for n in (2, 4, 8)},
    **{f"standard_nc{6 * n}s_v3": CloudMachine(6 * n, 112 * n, n, "v100") for n in (1, 2, 4)},
    **{f"standard_nc{24 * n}ads_a100_v4": CloudMachine(24 * n, 220 * n, n, "a100") for n in (1, 2, 4)},
    "a2-megagpu-16g": CloudMachine(96, 1360, 16, "a100"),
    "a3-edgegpu-8g": CloudMachine(208, 1872, 8, "h100"),
    "a3-megagpu-8g": CloudMachine(208, 1872, 8, "h100"),
    "a3-ultragpu-8g": CloudMachine(224, 2952, 8, "h200"),
    "a4-highgpu-8g": CloudMachine(224, 3968, 8, "b200"),
    "standard_nc24rs_v3": CloudMachine(24, 448, 4, "v100"),
    "standard_nc4as_t4_v3": CloudMachine(4, 28, 1, "t4"),
    "standard_nc8as_t4_v3": CloudMachine(8, 56, 1, "t4"),
    "standard_nc16as_t4_v3": CloudMachine(16, 110, 1, "t4"),
    "standard_nc64as_t4_v3": CloudMachine(64, 440, 4, "t4"),
}
# The other series, whose names hold the cores, each with its GiB for a core. The first pattern that matches counts.
_GIB_PER_CORE = {
    # These sizes have less than the rest of their series.
    r"n2-highmem-(128)": 864 / 128,
    r"c3d-highcpu-(30|60|90|180|360)": 59 / 30,
    r"standard_e(64)s?_v3": 432 / 64,
    r"standard_e(64)d?s?_v4": 504 / 64,
    r"standard_e(96)(?:a?d?s?_v[45]|ad?s_v6)": 672 / 96,
    r"n1-standard-(\d{1,3})": 3.75,
    r"n1-highmem-(\d{1,3})": 6.5,
    r"n1-highcpu-(\d{1,3})": 0.9,
    r"(?:e2|n2d?|n4|c[23]d?|t2d)-standard-(\d{1,3})": 4,
    r"(?:e2|n2d?|n4|c2d|c3d?)-highmem-(\d{1,3})": 8,
    r"(?:e2|n2d?)-highcpu-(\d{1,3})": 1,
    r"(?:n4|c2d|c3d?)-highcpu-(\d{1,3})": 2,
    r"standard_d(\d{1,3})a?d?s?_v[3-6]": 4,
    r"standard_e(\d{1,3})a?d?s?_v[3-6]": 8,
    r"standard_f(\d{1,3})s_v2": 2,
}
_CUSTOM = lazy_re(r"(?:(?:e2|n1|n2d?|n4)-)?custom-(\d{1,3})-(\d{1,7})(?:-ext)?")
_GPU_SERIES = lazy_re(r"standard_n[cdgv]\d|(?:a[2-4]x?|g[24])-")


def has_gpu(name: str) -> bool:
    """Tells by its series whether a machine type has a GPU, even if its size is not known here."""
    return bool(_GPU_SERIES.match(name.strip().lower()))


def machine_named(name: str) -> CloudMachine | None:
    """Returns None for a name that is not known here."""
    name = name.strip().lower()
    if custom := _CUSTOM.fullmatch(name):
        return CloudMachine(int(custom[1]), int(custom[2]) / 1024)
    for pattern, gib in _GIB_PER_CORE.items():
        if match := re.fullmatch(pattern, name):
            cpus = int(match[1])
            return CloudMachine(cpus, cpus * gib)
    return _WITH_GPUS.get(name)
