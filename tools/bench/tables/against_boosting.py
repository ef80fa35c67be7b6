"""Scores Scull's shortest config beside two gradient boosters, all with their defaults.

Each table is split at random, 80 to 20. The error is the log loss if Scull takes the label for
classes, and otherwise the RMSE; the boosters follow that choice.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import default_job
import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from results import print_table, verdict
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from table_sources import Table, folder_tables, packaged_tables

Floats = NDArray[np.float64]

MEAN_TARGET, WORST_TARGET = 0.97, 1.10
# The recipe was chosen on these tables alone, so the others are reported apart.
SETTLED_ON = {
    "adult",
    "bike_sharing",
    "Computers",
    "concrete",
    "diamonds",
    "german_credit",
    "hpc_data",
    "mlc_churn",
}
MOST_BOOSTED_CATEGORIES = 255  # HistGradientBoosting takes no more.
CALIBRATION_BINS = 10


@dataclass
class Score:
    error: float
    calibration_error: float | None = None  # Only classes have one.


def boosted_column(cells: pd.Series) -> pd.Series:
    """The column as a careful user would give it to a booster."""
    text = cells.str.strip()
    filled = text.where(~text.isin(["", "NA"]))
    numbers = pd.to_numeric(filled, errors="coerce")
    if numbers.count() == filled.count():
        return numbers
    dates = pd.to_datetime(filled, format="ISO8601", errors="coerce")
    if dates.count() == filled.count():
        return (dates - dates.min()) / pd.Timedelta(days=1)
    common = text.value_counts().index[:MOST_BOOSTED_CATEGORIES]
    return text.where(text.isin(common)).astype("category")


def score_classes(probabilities: pd.DataFrame, labels: pd.Series) -> Score:
    """`probabilities` has a column for each class that the model knows."""
    is_label = labels.to_numpy()[:, None] == probabilities.columns.to_numpy()
    values = probabilities.to_numpy()
    log_loss = -np.log((values * is_label).sum(1).clip(1e-15)).mean()
    confidence = values.max(1)
    is_right = is_label[np.arange(len(values)), values.argmax(1)]
    bins = (confidence * CALIBRATION_BINS).astype(int).clip(max=CALIBRATION_BINS - 1)
    gaps = np.bincount(bins, weights=confidence - is_right)
    return Score(float(log_loss), float(np.abs(gaps).sum() / len(values)))


def score_numbers(predictions: Floats, labels: pd.Series) -> Score:
    return Score(float(np.sqrt(np.mean((predictions - labels.to_numpy(float)) ** 2))))


def boosters(has_classes: bool) -> dict[str, Any]:
    if has_classes:
        return {
            "HGB": HistGradientBoostingClassifier(random_state=0),
            "LightGBM": lightgbm.LGBMClassifier(verbose=-1),
        }
    return {
        "HGB": HistGradientBoostingRegressor(random_state=0),
        "LightGBM": lightgbm.LGBMRegressor(verbose=-1),
    }


def score_split(table: Table, seed: int) -> tuple[dict[str, Score], float]:
    """Each model's score on one split, and Scull's seconds."""
    order = np.random.default_rng(seed).permutation(len(table.cells))
    test, train = np.split(order, [len(order) // 5])
    labels, cells = table.cells[table.label].str.strip(), table.cells.drop(columns=table.label)
    with tempfile.TemporaryDirectory(prefix="scull-bench-") as scratch:
        seconds = default_job.train(table.cells.iloc[train], table.label, Path(scratch))
        predicted = default_job.predict(cells.iloc[test], Path(scratch))
    probabilities = predicted.filter(regex="^probability_").rename(
        columns=lambda name: name.removeprefix("probability_")
    )
    has_classes = not probabilities.empty
    scores = {
        "Scull": score_classes(probabilities, labels.iloc[test])
        if has_classes
        else score_numbers(predicted["prediction"].to_numpy(), labels.iloc[test])
    }

    # LightGBM refuses some characters in names.
    features = pd.DataFrame({f"x{i}": boosted_column(cells[name]) for i, name in enumerate(cells)})
    for name, model in boosters(has_classes).items():
        model.fit(features.iloc[train], labels.iloc[train].astype(str if has_classes else float))
        if has_classes:
            boosted = pd.DataFrame(model.predict_proba(features.iloc[test]), columns=model.classes_)
            scores[name] = score_classes(boosted, labels.iloc[test])
        else:
            scores[name] = score_numbers(model.predict(features.iloc[test]), labels.iloc[test])
    return scores, seconds


def measure(table: Table, splits: int) -> tuple[list[object], float]:
    """The table's line in the results, and Scull's error over the better booster's."""
    runs = [score_split(table, seed) for seed in range(splits)]
    errors = {model: mean(scores[model].error for scores, _ in runs) for model in runs[0][0]}
    better = min(("HGB", "LightGBM"), key=errors.__getitem__)
    has_classes = runs[0][0]["Scull"].calibration_error is not None
    calibration = [
        f"{mean(scores[model].calibration_error or 0 for scores, _ in runs):.3f}"
        for model in ("Scull", better)
    ]
    ratio = errors["Scull"] / errors[better]
    line: list[object] = [
        table.name,
        f"{len(table.cells):,} x {table.cells.shape[1] - 1}",
        "log loss" if has_classes else "RMSE",
        *(f"{error:.4g}" if error < 1000 else f"{error:,.0f}" for error in errors.values()),
        f"{ratio:.3f}",
        " / ".join(calibration) if has_classes else "",
        f"{mean(seconds for _, seconds in runs):.1f}",
    ]
    return line, ratio


def report(title: str, tables: list[Table], splits: int) -> list[float]:
    if not tables:
        return []
    measured = [measure(table, splits) for table in sorted(tables, key=lambda t: len(t.cells))]
    header = ["size", "error", "Scull", "HGB", "LightGBM", "ratio", "calibration error", "seconds"]
    print_table([title, *header], [line for line, _ in measured])
    ratios = [ratio for _, ratio in measured]
    print(f"\nGeometric mean {geometric_mean(ratios):.3f}, worst {max(ratios):.3f}", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench tables", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="folders of further CSV files")
    parser.add_argument("--splits", type=int, default=3, help="how many splits to average")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the tables to run")
    arguments = parser.parse_args()
    tables = packaged_tables() + [t for folder in arguments.folders for t in folder_tables(folder)]
    if arguments.only:
        if unknown := set(arguments.only) - {table.name for table in tables}:
            parser.error(f"no table is named {', '.join(sorted(unknown))}")
        tables = [table for table in tables if table.name in arguments.only]

    ratios = report("settled on", [t for t in tables if t.name in SETTLED_ON], arguments.splits)
    ratios += report("held back", [t for t in tables if t.name not in SETTLED_ON], arguments.splits)
    overall, worst = geometric_mean(ratios), max(ratios)
    print(
        f"\nAll {len(ratios)} tables: geometric mean {overall:.3f}",
        f"({verdict(MEAN_TARGET, overall <= MEAN_TARGET)}),",
        f"worst {worst:.3f} ({verdict(WORST_TARGET, worst <= WORST_TARGET)})",
    )


if __name__ == "__main__":
    main()
