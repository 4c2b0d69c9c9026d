"""A GPU job runs in an image that has no CUDA.

`--nv` brings the driver into a container, and nothing else. It is an error if the image's files show no CUDA,
or if it is a well-known image with none, such as `ubuntu` or DeepVariant's CPU build. It is a warning on a hint from
the name or from a Dockerfile in the repository, when the command installs packages itself, or when the registry's
config shows no trace: CUDA from pip or conda leaves none there, and `hpcsubmit images pull` settles it. It is silent
where the host's toolkit is bound into the container, and for a command that only runs `nvidia-smi`.

ROCm stands in for CUDA, unless the site's cards are known to be NVIDIA's. If they are AMD's, only ROCm will do.
"""

from hpcsubmit.lint.messages import evidence, image_unknown
from hpcsubmit.lint.rules import Results, error, warning
from hpcsubmit.lint.subject import Subject
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import Placement
from hpcsubmit.shell.gpu_signs import only_asks_the_driver
from hpcsubmit.sites.gpu_types import known_gpu_vendor

NEEDS = "image"

_INSTALLS = lazy_re(r"\b(pip3?|conda|mamba|micromamba)\b.* (install|create)\b")


def check(subject: Subject) -> Results:
    if not subject.request.wants_gpu or not subject.image or subject.toolkit_bound:
        return
    if only_asks_the_driver(subject.text):
        return
    facts, image = subject.facts, subject.image
    vendor = known_gpu_vendor(subject.placement, subject.site) if isinstance(subject.placement, Placement) else None
    toolkit, is_held = ("ROCm", facts.rocm) if vendor == "amd" else ("CUDA", facts.cuda)
    if (facts.rocm and vendor != "nvidia") or (is_held and (facts.certain or facts.source == "recipe")):
        return
    if is_held is False:
        has = "has" if facts.certain else "seems to have"
        yield (error if facts.certain and not _INSTALLS.search(subject.text) else warning)(
            f"the job asks for a GPU, and {image} {has} no {toolkit}: {evidence(subject)}",
            subject.image_place,
            f"name an image that is built with {toolkit}",
            override=(("container", f"docker://IMAGE-WITH-{toolkit.upper()}"),),
        )
    elif is_held is None and facts.source == "config":
        message = f"the job asks for a GPU, and the config of {image} shows no trace of {toolkit}"
        yield warning(message, subject.image_place, "run `hpcsubmit images pull`: the image's files will settle it")
    else:
        yield image_unknown(subject, toolkit)
