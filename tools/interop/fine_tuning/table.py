"""Prints the comparisons as a Markdown table."""

from collections.abc import Iterator, Sequence
from statistics import mean

from results import print_table

from .comparison import Comparison, mean_score
from .task import Outcome

HEADER = ["task", "model", "rows, train / test", "metric", "Scull", "peers", "seconds (of CPU)"]


def score_cell(outcomes: Sequence[Outcome], metric: str) -> str:
    """The mean, and then each split's score if there are several."""
    if not outcomes:
        return "none"
    each = ", ".join(f"{outcome.scores[metric]:.1f}" for outcome in outcomes)
    return f"{mean_score(outcomes, metric):.1f} ({each})" if len(outcomes) > 1 else each


def seconds_cell(sides: dict[str, list[Outcome]]) -> str:
    """The mean time that each side took to train on a split."""
    parts = []
    for name, outcomes in sides.items():
        if times := [outcome.seconds for outcome in outcomes if outcome.seconds]:
            wall, cpu = mean(time.wall for time in times), mean(time.cpu for time in times)
            parts.append(f"{name} {wall:.0f} ({cpu:.0f})")
    return "; ".join(parts)


def rows(comparison: Comparison) -> Iterator[list[str]]:
    """One for each metric."""
    task = comparison.task
    peers = {baseline.name: outcomes for baseline, outcomes in comparison.theirs.items()}
    seconds = seconds_cell({"Scull": comparison.ours, **peers})
    for metric in comparison.theirs[task.baselines[0]][0].scores:
        ours = score_cell(comparison.ours, metric)
        theirs = "; ".join(f"{name} {score_cell(peers[name], metric)}" for name in peers)
        yield [task.name, task.model, task.rows, metric, ours, theirs, seconds]


def print_comparisons(comparisons: Sequence[Comparison]) -> None:
    print_table(HEADER, [row for comparison in comparisons for row in rows(comparison)])
    print("\nScores are in percent. The seconds are for training, the Trainer's on one thread.")
