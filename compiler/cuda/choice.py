"""Chooses what the GPU does: the samplers, and the elementwise steps and folds that data links them to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...jit import View
from ...jit.memory import Block
from ...jit.steps import Step
from ...kernels.cuda import elementwise
from ...kernels.cuda.launch import Launch
from ...kernels.cuda.reduction import fold_pass
from ...kernels.cuda.samplers import TWINS
from ...opkit.node import Site
from ..lowering.elementwise import formula_of, lower_elementwise
from ..lowering.reductions import bind_pass


class Work(NamedTuple):
    owner: Site
    launch: Launch


class _Job(NamedTuple):
    """Steps for the CPU, and any launches that do the same."""

    steps: Sequence[Step]
    launches: Sequence[Launch] = ()
    is_sampler: bool = False

    def views(self, writable: bool) -> list[View]:
        return [view for launch in self.launches for view in launch.leaves(View) if view.writable == writable]


def _job_at(steps: Sequence[Step], at: int) -> _Job:
    if (offer := steps[at].offer) is None:
        return _Job([steps[at]])
    offered = steps[at : at + offer.length]
    if offer.function is lower_elementwise:
        (work,) = offer.args
        formula, parameters = formula_of(work)
        return _Job(
            offered, elementwise.apply(formula, [each.view for each in work.inputs], parameters, work.output.view) or ()
        )
    if offer.function is bind_pass:
        return _Job(offered, fold_pass(*offer.args) or ())
    return _Job(offered, TWINS[offer.function](*offer.args), is_sampler=True)


def _jobs(steps: Sequence[Step]) -> Iterator[_Job]:
    at = 0
    while at < len(steps):
        yield (job := _job_at(steps, at))
        at += len(job.steps)


def _linked_to_samplers(jobs: Sequence[_Job]) -> set[int]:
    """A job that only feeds the GPU a single value, such as a step size, is quicker done on the CPU."""
    readers: defaultdict[Block, list[int]] = defaultdict(list)
    writers: defaultdict[Block, list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        for view in job.views(writable=False):
            readers[view.block].append(number)
        for view in job.views(writable=True):
            if view.size > 1:
                writers[view.block].append(number)
    pending = [number for number, job in enumerate(jobs) if job.is_sampler]
    chosen: set[int] = set()
    while pending:
        if (number := pending.pop()) not in chosen:
            chosen.add(number)
            pending += [other for view in jobs[number].views(writable=True) for other in readers.pop(view.block, ())]
            pending += [other for view in jobs[number].views(writable=False) for other in writers.pop(view.block, ())]
    return chosen


def choose(steps: Sequence[Step]) -> list[Step | Work]:
    jobs = list(_jobs(steps))
    chosen = _linked_to_samplers(jobs)
    plan: list[Step | Work] = []
    for number, job in enumerate(jobs):
        plan += [Work(job.steps[0].owner, launch) for launch in job.launches] if number in chosen else job.steps
    return plan
