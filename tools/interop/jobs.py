"""Runs the jobs in examples/jobs from raw files, and their ONNX exports in ONNX Runtime.

The exports' inputs are made here, from their metadata alone, as a user of the file would.
"""

import csv
import io
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from runners import BIN, Arrays, OnnxRuntime, Result, difference, scull
from sources import (
    MINILM,
    bert_inputs,
    definitions,
    fashion_test_set,
    token_ids,
    write_minilm,
    write_resnet18,
)

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "jobs"
Rows = list[dict[str, str]]


def write_rows(path: Path, rows: Rows) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def prepare_table(name: str, folder: Path) -> tuple[Path, list[str]]:
    """Returns the rows to predict, and overrides."""
    subprocess.run([BIN / "make_data", folder, "tables"], check=True)
    table = folder / f"{name}.csv"
    return table, [f"data.train={table}", "data.validation=0.2"]


def prepare_photos(_: str, folder: Path) -> tuple[Path, list[str]]:
    write_resnet18(folder)
    images, labels = fashion_test_set()
    for index in range(616):
        path = folder / ("new" if index < 16 else f"photos/{labels[index]}") / f"{index:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[index]).resize((224, 224), Image.Resampling.BICUBIC).save(path)
    return folder / "new", ["run.epochs=3"]


def prepare_tickets(_: str, folder: Path) -> tuple[Path, list[str]]:
    write_minilm(folder)
    rows = [
        {"body": text, "topic": topic}
        for topic, texts in definitions(150).items()
        for text in texts
    ]
    write_rows(folder / "tickets.csv", rows)
    write_rows(folder / "new.csv", rows[::40])
    return folder / "new.csv", ["run.epochs=2", "data.validation=0.2"]


JOBS = {
    "churn": prepare_table,
    "runs": prepare_table,
    "photos": prepare_photos,
    "tickets": prepare_tickets,
}


def inputs_of(features: list[Any], source: Path) -> Arrays:
    if source.is_dir():
        images = [np.asarray(Image.open(path).convert("RGB")) for path in sorted(source.iterdir())]
        return {"image": np.stack(images).transpose(0, 3, 1, 2)}
    with source.open(newline="") as file:
        rows = list(csv.DictReader(file))
    inputs: Arrays = {}
    numbers = []
    for column in features:
        cells = [row[column["name"]] for row in rows]
        if column["type"] == "number":
            origin = column["values"][0]["origin"]
            numbers.append([float(cell or "nan") - origin for cell in cells])
        elif column["type"] == "category":
            ids = {name: place + 1 for place, name in enumerate(column["vocabulary"])}
            inputs[column["field"]] = np.array([ids.get(cell, 0) for cell in cells])
        else:
            inputs |= bert_inputs(token_ids(MINILM, cells, column["max_length"]))
    return inputs | {"numbers": np.array(numbers, np.float32).T}


def check_job(name: str, folder: Path) -> Iterator[Result]:
    source, overrides = JOBS[name](name, folder)
    result = json.loads(
        scull("train", shutil.copy(EXAMPLES / f"{name}.yaml", folder), "--json", *overrides)
    )
    model = result.get("best_model", result["final_model"])
    header, *rows = csv.reader(io.StringIO(scull("predict", model, f"--input={source}")))
    wanted = [title.startswith(("probability_", "prediction_")) for title in header]
    ours = np.array(rows)[:, wanted].astype(np.float32)

    scull("convert", model, folder / "export.onnx")
    runtime = OnnxRuntime(folder / "export.onnx")
    stored = json.loads(runtime.session.get_modelmeta().custom_metadata_map["scull.preprocessing"])
    outputs = runtime.run(inputs_of(stored["features"], source))
    theirs = outputs.get("probabilities", outputs.get("prediction"))
    if theirs is None:  # The export has only the imported file's own output.
        theirs = np.exp(outputs["logits"]) / np.exp(outputs["logits"]).sum(1, keepdims=True)
    scores = ", ".join(
        f"{key} {result[key]:.3f}" for key in ("accuracy", "pr_auc", "r2") if key in result
    )
    yield Result(name, "predictions in ONNX Runtime", difference(ours, theirs), 1e-4, scores)
