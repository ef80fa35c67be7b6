"""Times default jobs on generated tables: a whole one, and how the cost grows with each size."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import default_job
import numpy as np
import pandas as pd
from results import print_table


@dataclass
class Sizes:
    rows: int
    numbers: int = 20
    categories: int = 10
    classes: int = 2


def generated(sizes: Sizes) -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(sizes.rows, sizes.numbers)).round(3)
    letters = random.choice(list("abcdef"), size=(sizes.rows, sizes.categories))
    score = np.sin(3 * numbers[:, 0]) + numbers[:, 1] * numbers[:, 2] + (letters[:, 0] == "a")
    classes = score.argsort().argsort() * sizes.classes // sizes.rows
    columns = {f"x{i}": column for i, column in enumerate(numbers.T)}
    columns |= {f"kind{i}": column for i, column in enumerate(letters.T)}
    return pd.DataFrame(columns | {"label": [f"class{number}" for number in classes]})


def seconds(sizes: Sizes, *overrides: str) -> float:
    with tempfile.TemporaryDirectory(prefix="scull-bench-") as scratch:
        return default_job.train(generated(sizes), "label", Path(scratch), *overrides)


def main() -> None:
    # A job that is given its epochs does not stop early, so these 25 are a default job's longest.
    print(f"50,000 rows of 30 columns: {seconds(Sizes(50_000), 'run.epochs=25'):.1f} s")
    smaller = {
        "rows": Sizes(50_000),
        "numbers": Sizes(1000, numbers=1000),
        "categories": Sizes(1000, categories=1000),
        "classes": Sizes(30_000, classes=1000),
    }
    lines = []
    for name, sizes in smaller.items():
        count = getattr(sizes, name)
        larger = replace(sizes, **{name: 10 * count})
        few, many = seconds(sizes, "run.epochs=2"), seconds(larger, "run.epochs=2")
        lines.append((name, f"{count:,}", f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"))
    print_table(("two epochs", "count", "seconds", "with ten times as many", "ratio"), lines)


if __name__ == "__main__":
    main()
