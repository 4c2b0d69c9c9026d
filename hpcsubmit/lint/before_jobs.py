"""The lint that `render`, `preflight`, `submit` and `run` make of the jobs that they have at hand."""

from collections.abc import Sequence
from pathlib import Path

from hpcsubmit.jobs.job import Job
from hpcsubmit.jobs.selection import catalog_for
from hpcsubmit.lint.checker import Checker, module_results, run_checks
from hpcsubmit.lint.hooks import Hook
from hpcsubmit.lint.merging import finished
from hpcsubmit.lint.policy import RulePolicy
from hpcsubmit.model.finding import Finding, Verdict
from hpcsubmit.wdl.analysis import Analysis
from hpcsubmit.wdl.faults import stops
from hpcsubmit.wdl.loader import Module


def lint_jobs(jobs: Sequence[Job], module: Module, analysis: Analysis | None = None) -> Verdict:
    """Returns the checks that come before a submission. With the jobs' `analysis`, its inputs are checked too."""
    setup, verdict = jobs[0].setup, Verdict()
    checker = Checker(setup, catalog_for(setup, Path(module.location).parent))
    calls = [job.call for job in jobs]
    results = [
        result
        for each in module.closure
        for result in module_results(each)
        if not isinstance(result, Finding) or result.rule != "invalid-wdl" or stops(result.place, module, calls)
    ]
    results += [result for job in jobs for result in checker.job(job)]
    for row in analysis.by_row() if analysis else ():
        results += [*run_checks(Hook.ANALYSIS, row), *run_checks(Hook.START, row)]
    policy = RulePolicy(setup.project)
    verdict.add(result for result in policy.apply(results) if getattr(result, "severity", "") != "note")
    return finished(verdict)
