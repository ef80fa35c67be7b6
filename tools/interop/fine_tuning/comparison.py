"""Runs one task in Scull and in its peers, and judges the result."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from . import cache
from .exports import check_onnx
from .job import Failure, Job
from .task import Baseline, Outcome, Task


@dataclass
class Comparison:
    """Each list of outcomes has one for each split. Scull's is empty if it gave no score."""

    task: Task
    theirs: dict[Baseline, list[Outcome]]
    ours: list[Outcome] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def mean_score(outcomes: Sequence[Outcome], metric: str) -> float:
    return mean(outcome.scores[metric] for outcome in outcomes)


def measure_peers(task: Task, splits: Sequence[Path]) -> Comparison:
    theirs = {
        baseline: [cache.baseline_outcome(task, baseline, data) for data in splits]
        for baseline in task.baselines
    }
    return Comparison(task, theirs)


def measure_scull(
    comparison: Comparison, splits: Sequence[Path], overrides: Sequence[str], check_exports: bool
) -> None:
    """Adds Scull's outcomes and failures. It writes into out/tasks/."""
    task = comparison.task
    folder = Path("out", "tasks").resolve()
    jobs = [Job(data, folder / data.relative_to(cache.CACHE / "data")) for data in splits]
    with noting_failure(comparison, "training and predicting"):
        comparison.ours = [train_and_score(task, job, overrides) for job in jobs]
    if not comparison.ours:
        return
    comparison.failures += missed_goals(comparison)
    if not check_exports:
        return
    # The splits differ only in their weights, so the first stands for all.
    with noting_failure(comparison, "the ONNX file"):
        check_onnx(jobs[0].convert("model.onnx"))
    if task.check_folder:
        with noting_failure(comparison, "the Hugging Face folder"):
            task.check_folder(jobs[0], jobs[0].convert("huggingface", "--format=huggingface"))


def train_and_score(task: Task, job: Job, overrides: Sequence[str]) -> Outcome:
    print(f"{task.name}: training in {job.folder}", file=sys.stderr)
    seconds = job.train(overrides)
    return Outcome(task.score(job), seconds)


def missed_goals(comparison: Comparison) -> Iterator[str]:
    for baseline, outcomes in comparison.theirs.items():
        for metric in outcomes[0].scores:
            ours, theirs = mean_score(comparison.ours, metric), mean_score(outcomes, metric)
            if not baseline.goal.is_met(ours, theirs):
                goal = f"{baseline.goal.value} {theirs:.2f} ({baseline.name})"
                yield f"the {metric} is {ours:.2f}, and must {goal}"


@contextmanager
def noting_failure(comparison: Comparison, step: str) -> Iterator[None]:
    """Lets the run go on. A peer that is given a wrong file may raise an error of any type."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, Failure) else repr(error)
        comparison.failures.append(f"{step}: {cause}")
