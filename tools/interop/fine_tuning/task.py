"""What a task provides, and how its scores are judged."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .job import Job
from .timing import Seconds

# By the metric's name, in percent.
Scores = dict[str, float]


@dataclass(frozen=True)
class Outcome:
    """How Scull or a peer did on one split."""

    scores: Scores
    seconds: Seconds | None = None  # Of training, if it was timed.


class Goal(Enum):
    """What Scull must do beside a baseline. A value completes the words "Scull must"."""

    NEAR = "come within a point of"
    MATCH = "reach"
    BEAT = "beat"

    def is_met(self, ours: float, theirs: float) -> bool:
        lead = round(ours - theirs, 6)  # Means of equal counts may differ in their last bits.
        return {Goal.NEAR: lead >= -1, Goal.MATCH: lead >= 0, Goal.BEAT: lead > 0}[self]


@dataclass(frozen=True)
class Baseline:
    name: str
    goal: Goal
    measure: Callable[[str, Path], Outcome]  # Takes the model's name and the data's folder.
    settings: str = ""  # A saved outcome is used only while these stay the same.


@dataclass(frozen=True)
class Task:
    name: str
    model: str  # Its name on the hub.
    rows: str  # The size of the data, for the table.
    config: str  # The lines that follow the one that names the model.
    write_data: Callable[[Path, int], None]  # Takes an empty folder and the split's seed.
    baselines: tuple[Baseline, ...]
    # Has the trained job predict the test data, and scores that.
    score: Callable[[Job], Scores]
    # Raises Failure unless transformers, given the exported folder, predicts what the job does.
    check_folder: Callable[[Job, Path], None] | None
    splits: int = 1
