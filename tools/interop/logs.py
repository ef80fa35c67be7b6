"""Checks metrics against scikit-learn, and event files with TensorBoard's own reader."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from runners import BIN, Result, run_in_scull, scull, write_config
from safetensors.numpy import save_file
from scipy import stats
from sklearn import metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ROWS = 500


def train(folder: Path, outputs: int, label: Any, names: list[Any]) -> tuple[Any, Any]:
    """The evaluation and the outputs of a weak model, whose few distinct rows make scores tie."""
    folder.mkdir()
    x = np.random.default_rng(1).integers(-2, 3, (ROWS, 3)).astype(np.float32)
    save_file({"x": x, "label": label(x)}, folder / "rows.safetensors")
    config = {
        "model": {"layers": [{"type": "linear", "units": outputs}]},
        "data": {"train": "rows.safetensors", "eval": "rows.safetensors", "batch_size": 37},
        "metrics": names,
        "optimizer": {"type": "adam", "learning_rate": 0.02},
        "run": {"max_steps": 30, "log_steps": 2, "eval_steps": 10},
    }
    path = write_config(config, folder)
    scull("train", path)
    evaluation = json.loads(scull("eval", path, "--json"))
    return evaluation, run_in_scull(folder / "out/export/final", {"x": x}, folder) | {"y": label(x)}


def class_metrics(y: Any, probabilities: Any) -> dict[str, float]:
    guess, classes = probabilities.argmax(1), probabilities.shape[1]
    average = "binary" if classes == 2 else "macro"
    wanted, scores = (
        (y, probabilities[:, 1]) if classes == 2 else (np.eye(classes)[y], probabilities)
    )
    return {
        "accuracy": metrics.accuracy_score(y, guess),
        "precision": metrics.precision_score(y, guess, average=average, zero_division=0),
        "recall": metrics.recall_score(y, guess, average=average),
        "f1": metrics.f1_score(y, guess, average=average),
        "matthews": metrics.matthews_corrcoef(y, guess),
        "mean_iou": metrics.jaccard_score(y, guess, average="macro"),
        "roc_auc": metrics.roc_auc_score(wanted, scores),
        "pr_auc": metrics.average_precision_score(wanted, scores),
    } | ({} if classes == 2 else {"top_k": metrics.top_k_accuracy_score(y, scores, k=2)})


def check_metrics(folder: Path) -> Iterator[Result]:
    noise = np.random.default_rng(0).normal(size=(ROWS, 3)).astype(np.float32)
    names = [
        "accuracy",
        "precision",
        "recall",
        "f1",
        "roc_auc",
        "pr_auc",
        "matthews",
        "mean_iou",
        {"type": "top_k", "k": 2},
    ]
    for classes in (2, 5):
        ours, out = train(
            folder / str(classes),
            classes,
            lambda x, top=classes - 1: (x[:, 0] + noise[:, 0] + top / 2).clip(0, top).astype(int),
            names,
        )
        for name, value in class_metrics(out["y"], out["probabilities"]).items():
            yield Result(f"{classes} classes", name, abs(ours[name] - value), 1e-9)
        table = [[row[f"as {i}"] for i in range(classes)] for row in ours["confusion"]]
        error = np.abs(metrics.confusion_matrix(out["y"], out["class"]) - table).max()
        yield Result(f"{classes} classes", "confusion", float(error), 0)

    ours, out = train(
        folder / "numbers",
        3,
        lambda x: x * np.array([1, 2, 3], np.float32) + noise,
        ["mae", "rmse", "r2", "pearson", "spearman"],
    )
    pair = out["y"].astype(float), out["prediction"].astype(float)
    theirs = metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score
    for name, metric in zip(("mae", "rmse", "r2"), theirs, strict=True):
        yield Result("3 targets", name, abs(ours[name] - metric(*pair)), 1e-6)
    for name, correlation in (("pearson", stats.pearsonr), ("spearman", stats.spearmanr)):
        mean = np.mean([correlation(pair[0][:, i], pair[1][:, i])[0] for i in range(3)])
        yield Result("3 targets", name, abs(ours[name] - mean), 1e-6)


def check_events(folder: Path) -> Iterator[Result]:
    for steps in (250, 500):  # The second run resumes.
        subprocess.run([BIN / "lenet", folder, str(steps)], check=True, capture_output=True)
    events = EventAccumulator(str(folder), {"histograms": 0}).Reload()
    logged: dict[str, list[tuple[int, float]]] = {}
    for line in (folder / "metrics.jsonl").read_text().splitlines():
        record = json.loads(line)
        for name in record.keys() - {"split", "step", "examples"}:
            logged.setdefault(f"{record['split']}/{name}", []).append(
                (record["step"], record[name])
            )
    for tag, points in sorted(logged.items()):
        read = [(event.step, event.value) for event in events.Scalars(tag)]
        yield Result("TensorBoard", tag, float(np.abs(np.subtract(read, points)).max()), 1e-6)
    histograms = [event.histogram_value for event in events.Histograms("logits")]
    error = max(abs(sum(histogram.bucket) - histogram.num) for histogram in histograms)
    yield Result("TensorBoard", "a histogram's buckets", error, 0, f"{len(histograms)} steps")
