"""Runs Scull's shortest config on a table, as a user does."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from processes import BIN


def scull(*words: object) -> str:
    done = subprocess.run([BIN / "scull", *map(str, words)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def train(rows: pd.DataFrame, label: str, folder: Path, *overrides: str) -> float:
    """Trains into `folder`/out, and returns the seconds of the whole command."""
    rows.to_csv(folder / "train.csv", index=False)
    (folder / "job.yaml").write_text(json.dumps({"data": {"train": "train.csv", "label": label}}))
    start = time.perf_counter()
    scull("train", folder / "job.yaml", f"run.model_dir={folder / 'out'}", *overrides)
    return time.perf_counter() - start


def predict(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """What the final export in `folder` predicts."""
    given, predicted = folder / "test.csv", folder / "predictions.csv"
    rows.to_csv(given, index=False)
    scull("predict", folder / "out/export/final", f"--input={given}", f"--output={predicted}")
    return pd.read_csv(predicted)
