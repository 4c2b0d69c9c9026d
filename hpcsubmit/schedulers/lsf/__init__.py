"""IBM Spectrum LSF, and openlava."""

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.schedulers.base import CoreSpread, MemoryFlags, Merge, Scheduler, SignOfLife, SubmitAnswer, Syntax

_SECTION = lazy_re(r"(\w+)\[([^\]]*)\]")


def _one_requirement(requirements: list[str]) -> str:
    """A requirement may hold each section once."""
    sections: dict[str, list[str]] = {}
    for text in requirements:
        if bare := _SECTION.sub("", text).strip():
            sections.setdefault("select", []).append(bare)
        for name, body in _SECTION.findall(text):
            sections.setdefault(name, []).append(body)
    if len(tests := sections.get("select", [])) > 1:
        sections["select"] = [" && ".join(f"({test})" for test in tests)]
    return '-R "' + " ".join(f"{name}[{':'.join(bodies)}]" for name, bodies in sections.items()) + '"'


SCHEDULER = Scheduler(
    name="lsf",
    title="LSF",
    prefix="#BSUB",
    index_variable="LSB_JOBINDEX",
    job_id_variable="LSB_JOBID",
    max_array=1000,
    programs=("bsub", "bjobs", "bkill"),
    submit_hint="bsub < {}",
    submit_program="bsub",
    detect=SignOfLife(("lsid",), "cluster name"),
    kept_variables=("LSF_ENVDIR",),
    output_variables=r"LS[BF]_\w+_FORMAT",
    merges=(Merge(r"""-R ("[^"]*"|'[^']*'|\S+)""", _one_requirement),),
    syntax=Syntax(whole_file=True, indented=True),
    answer=SubmitAnswer("Job <{id}> is submitted to queue <normal>."),
    memory=MemoryFlags(resident="`rusage[mem=...]`", site_chooses_unit=True, site_chooses_per_core=True),
    core_spread=CoreSpread(r"(^| )-n", r"span\[", 'add -R "span[hosts=1]"', sites_often_keep=True),
    check_alive="! bjobs ${job_id} 2>&1 | grep -qE ' (DONE|EXIT) |not found'",
)
