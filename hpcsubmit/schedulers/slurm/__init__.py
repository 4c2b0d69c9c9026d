"""Slurm."""

from hpcsubmit.schedulers.base import Merge, Scheduler


def _all_of(constraints: list[str]) -> str:
    several = len(constraints) > 1
    parts = [f"({part})" if several and "|" in part and part[0] != "[" else part for part in constraints]
    return f"--constraint={'&'.join(parts)}"


SCHEDULER = Scheduler(
    name="slurm",
    title="Slurm",
    prefix="#SBATCH",
    index_variable="SLURM_ARRAY_TASK_ID",
    job_id_variable="SLURM_JOB_ID",
    max_array=1000,
    programs=("sbatch", "squeue", "scancel"),
    submit_hint="sbatch {}",
    merges=(
        Merge(r"--gres[= ](\S+)", lambda values: f"--gres={','.join(values)}"),
        Merge(r"(?:--constraint[= ]|-C ?)(\S+)", _all_of),
    ),
)
