"""The most that a workflow can hold at once, over all the orders in which it could run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from hpcsubmit.plan.resources import Resources
from hpcsubmit.plan.workload import Demand, Workload
from hpcsubmit.report.curves import Bound, bound
from hpcsubmit.wdl.graph import Step

# Steps in all, over every way in which the open conditions are tried.
MOST_STEPS_TRIED = 2000


class Peak(NamedTuple):
    amount: int
    shards: dict[str, int]  # of each call that makes it, the heaviest first
    bound: Bound = "exact"


def ceiling(workload: Workload) -> dict[str, Peak]:
    """By resource.

    Taking every open condition as true is not enough for an upper bound: where one is false, the calls after it
    no longer wait for those before it. So such conditions are tried both ways, if they are few.
    """
    graph, doubts = workload.graph, workload.doubts()
    bridges = graph.bridges()
    complete = not any(doubt.kind in ("width", "import") for doubt in doubts)
    tried = complete and len(workload.steps) << len(bridges) <= MOST_STEPS_TRIED
    cases = [(workload.steps, workload.demands)]
    for size in range(len(bridges) if tried else 0):
        for false in combinations(bridges, size + 1):
            steps = graph.steps(false)
            cases.append((steps, workload.demands_of(steps)))
    peaks = {}
    for name in Resources._fields:
        users = {each.call for each in workload.demands.values() if getattr(each.size, name) or name in each.unknown}
        kinds = {doubt.kind for doubt in doubts if doubt.kind == "import" or not users.isdisjoint(doubt.calls)}
        released = bool(bridges and users)
        too_low = bool(kinds & {name, "width", "import"}) or (released and not tried)
        peak = max((_peak(name, *case) for case in cases), key=lambda peak: peak.amount)
        peaks[name] = peak._replace(bound=bound(too_low, "condition" in kinds or (released and tried)))
    return peaks


def _peak(name: str, steps: Sequence[Step], demands: Mapping[Step, Demand]) -> Peak:
    weights = {step: step.count * amount for step, each in demands.items() if (amount := getattr(each.size, name))}
    amounts: Counter[str] = Counter()
    shards: Counter[str] = Counter()
    for step in heaviest_antichain(steps, weights):
        amounts[demands[step].call] += weights[step]
        shards[demands[step].call] += step.count
    return Peak(amounts.total(), {call: shards[call] for call, _ in amounts.most_common()})


def heaviest_antichain(steps: Sequence[Step], weights: Mapping[Step, int]) -> list[Step]:
    """The heaviest set of steps of which none waits for another, however indirectly.

    By Dilworth's theorem with weights, that is what a minimum cut leaves whole in the graph that leads from each
    step's end to the start of every later one. Equal shards can be one step, since some optimum treats them alike.
    """
    if len(weights) < 2:
        return list(weights)
    import networkx

    source, sink = -1, -2
    start = {step: 2 * number for number, step in enumerate(steps)}
    end = {step: node + (step in weights) for step, node in start.items()}
    network: networkx.DiGraph[int] = networkx.DiGraph()
    # An edge with no capacity is never cut.
    network.add_edges_from((end[earlier], start[step]) for step in steps for earlier in step.after)
    for step, weight in weights.items():
        network.add_edge(start[step], end[step])
        network.add_edge(source, end[step], capacity=weight)
        network.add_edge(start[step], sink, capacity=weight)
    _, (near, far) = networkx.minimum_cut(network, source, sink)
    return [step for step in weights if end[step] in near and start[step] in far]
