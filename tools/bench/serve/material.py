"""The models and the contents of requests. Every run has the same."""

import csv
import io
import json
import random
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from processes import run

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
RESNET = "microsoft/resnet-18"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PASSAGE = (
    "the crew carried their boat down to the river before sunrise and rowed past twelve bridges "
    "while a coach on a bicycle shouted about rhythm balance and patience until everybody was "
    "hungry enough to discuss breakfast weather examinations or the extraordinary price of oars"
)
Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    """A table's rows as a client would send them, with numbers as such and null for no value."""

    def value(cell: str) -> object:
        try:
            return json.loads(cell or "null")
        except ValueError:
            return cell

    with path.open(newline="") as file:
        return [{key: value(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def write_rows(path: Path, rows: list[Row]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def customers(folder: Path) -> list[Row]:
    run("make_data", folder, "tables")
    return read_rows(folder / "churn.csv")


def features_of(customer: Row) -> Row:
    return {key: value for key, value in customer.items() if key not in ("customer_id", "Churn")}


def train_churn(rows: list[Row], folder: Path) -> Path:
    """Trains with every default, and returns the export."""
    folder.mkdir()
    write_rows(folder / "rows.csv", rows)
    (folder / "job.json").write_text(json.dumps({"data": {"train": "rows.csv", "label": "Churn"}}))
    run("scull", "train", folder / "job.json")
    return folder / "out/export/final"


def text_of(draws: random.Random, fewest: int, most: int) -> str:
    """A text of that many words. Short ones are the more frequent, as they are in a service."""
    length = round(fewest * (most / fewest) ** draws.random())
    return " ".join(draws.choices(PASSAGE.split(), k=length))


def jpeg(seed: int) -> bytes:
    """Patches of colour with grain, at the usual size of ImageNet's photos."""
    draws = np.random.default_rng(seed)
    patches = Image.fromarray(draws.integers(0, 256, (9, 12, 3), np.uint8))
    smooth = np.asarray(patches.resize((500, 375), Image.Resampling.BICUBIC))
    grainy = (smooth + draws.normal(0, 6, smooth.shape)).clip(0, 255).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(grainy).save(file, "JPEG", quality=90)
    return file.getvalue()
