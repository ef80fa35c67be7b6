"""Keeps the tasks' data and the baselines' outcomes between runs."""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from .task import Baseline, Outcome, Task
from .timing import Seconds

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scull" / "fine-tuning"


def digest(folder: Path, patterns: Iterable[str], *settings: str) -> str:
    """Changes with the settings, and with the name or contents of any file that matches."""
    state = hashlib.sha256(json.dumps(settings).encode())
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        if path.is_file():
            state.update(str(path.relative_to(folder)).encode() + b"\0" + path.read_bytes())
    return state.hexdigest()[:16]


def prepare(task: Task, split: int) -> Path:
    """Returns the folder of that split's data and job.yaml.

    The folder is replaced whenever this package has changed, so that it is never out of date.
    """
    folder = CACHE / "data" / task.name
    if task.splits > 1:
        folder /= str(split)
    written_by, code = folder / ".written_by", digest(Path(__file__).parent, ["*.py"])
    if not written_by.exists() or written_by.read_text() != code:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        task.write_data(folder, split)
        (folder / "job.yaml").write_text(f"model: {{import: hf:{task.model}}}\n{task.config}\n")
        written_by.write_text(code)
    return folder


def baseline_outcome(task: Task, baseline: Baseline, data: Path) -> Outcome:
    """Measures the baseline, unless that was done on the same data with the same settings."""
    settings = task.model, baseline.name, baseline.settings, version("transformers")
    key = digest(data, ["*.csv", "*.conll", "*.jsonl", "train/**/*", "test/**/*"], *settings)
    path = CACHE / "baselines" / f"{task.name}-{key}.json"
    if not path.exists():
        print(f"{task.name}: measuring {baseline.name} on {data}", file=sys.stderr)
        outcome = baseline.measure(task.model, data)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"settings": settings, **vars(outcome)}) + "\n")
    saved = json.loads(path.read_text())
    return Outcome(saved["scores"], Seconds(*saved["seconds"]) if saved["seconds"] else None)
