"""Trains a small model of each kind of job, and gives the same rows as a file and as instances."""

import base64
import json
import random
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from runners import scull, write_config
from serve.material import Row, customers, read_rows, write_rows

from .outcomes import FIXTURES, ROOT

BERT = {"import": str(FIXTURES / "fixtures/bert_body")}
RESNET = {"import": str(FIXTURES / "fixtures/resnet")}
WORDS = ["the", "red", "green", "cat", "dogs", "bird", "ann", "oslo", "lives", "good", "bad", "not"]
TRAINED, ASKED = 48, 24  # Rows.


@dataclass(frozen=True)
class Job:
    model: Path
    source: Path  # For `scull predict`.
    parts: list[list[Any]]  # The same rows, in the smallest requests that they can make.


def train(folder: Path, data: Row, model: Row | None = None) -> Path:
    config = {"data": data, "run": {"epochs": 2}} | ({"model": model} if model else {})
    scull("train", write_config(config, folder))
    return folder / "out/export/final"


def write_lines(path: Path, rows: list[Row]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def of_rows(folder: Path, rows: list[Row], label: str, model: Row | None, **data: object) -> Job:
    write_lines(folder / "rows.jsonl", rows)
    export = train(folder, {"train": "rows.jsonl", "label": label, **data}, model)
    asked = [{key: row[key] for key in row if key != label} for row in rows[:ASKED]]
    return Job(export, write_lines(folder / "new.jsonl", asked), [[row] for row in asked])


def example(name: str, table: str, folder: Path) -> Job:
    customers(folder)  # This writes all of the examples' tables.
    source, out = folder / f"{table}.csv", folder / "out"
    config = ROOT / f"examples/jobs/{name}.yaml"
    scull("train", config, f"data.train={source}", f"run.model_dir={out}", "run.epochs=2")
    rows = read_rows(source)
    if name == "sales":
        shops = dict.fromkeys(row["shop"] for row in rows)
        parts = [[row for row in rows if row["shop"] == shop][-100:] for shop in shops]
    else:
        parts = [[row] for row in rows[:ASKED]]
    asked = write_rows(folder / "new.csv", [row for part in parts for row in part])
    return Job(out / "export/final", asked, parts)


def sentences(seed: int) -> list[list[str]]:
    draws = random.Random(seed)
    return [draws.choices(WORDS, k=draws.randint(3, 7)) for _ in range(TRAINED)]


def text(model: Row | None, folder: Path) -> Job:
    rows = [{"body": " ".join(s), "topic": "cats" if "cat" in s else "rest"} for s in sentences(0)]
    return of_rows(folder, rows, "topic", model, text={"column": "body"})


def pair(folder: Path) -> Job:
    rows = [
        {"claim": " ".join(a), "reply": " ".join(b), "agrees": "yes" if a[0] in b else "no"}
        for a, b in zip(sentences(0), sentences(1), strict=True)
    ]
    return of_rows(folder, rows, "agrees", BERT, text={"column": ["claim", "reply"]})


def tagger(folder: Path) -> Job:
    names = {"ann": "B-PER", "oslo": "B-LOC"}
    rows = [{"tokens": s, "tags": [names.get(word, "O") for word in s]} for s in sentences(0)]
    return of_rows(folder, rows, "tags", BERT)


def write_picture(path: Path, number: int) -> Any:
    """Writes noise with a bright part, in one of several sizes, and returns the part's mask."""
    draws = np.random.default_rng(number)
    pixels = draws.integers(0, 128, (32 + number % 5, 40 - number % 7, 3), np.uint8)
    mask = np.zeros(pixels.shape[:2], np.uint8)
    mask[:, : 10 + number % 13] = 1
    pixels[..., number % 2] += 127 * mask
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return mask


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def of_pictures(export: Path, folder: Path) -> Job:
    """The instances take each of the forms that an image may have."""
    parts: list[list[Any]] = []
    for number in range(ASKED):
        ending = ("png", "jpeg")[number % 2]
        path = folder / f"new/{number:02}.{ending}"
        write_picture(path, number)
        data = encoded(path)
        parts.append([[data, {"b64": data}, f"data:image/{ending};base64,{data}"][number % 3]])
    return Job(export, folder / "new", parts)


def photos(folder: Path) -> Job:
    for number in range(TRAINED):
        write_picture(folder / "photos" / ("red", "green")[number % 2] / f"{number}.png", number)
    return of_pictures(train(folder, {"train": "photos"}, RESNET), folder)


def segmenter(folder: Path) -> Job:
    (folder / "scenes/masks").mkdir(parents=True)
    for number in range(TRAINED):
        mask = write_picture(folder / f"scenes/images/{number}.png", number)
        Image.fromarray(mask).save(folder / f"scenes/masks/{number}.png")
    return of_pictures(train(folder, {"train": "scenes"}, RESNET), folder)


def table_with_images(folder: Path) -> Job:
    rows: list[Row] = []
    for number in range(TRAINED):
        write_picture(folder / f"{number}.png", number)
        colour = ("red", "green")[number % 2]
        rows.append({"photo": f"{number}.png", "weight": number % 9 + 0.5, "colour": colour})
    layers = [
        {"type": "flatten", "name": "pixels", "input": "photo"},
        {"type": "concat", "inputs": ["pixels", "features"]},
        {"type": "linear", "units": 2},
    ]
    job = of_rows(folder, rows, "colour", {"layers": layers}, image={"size": 16})
    parts = [[row | {"photo": {"b64": encoded(folder / row["photo"])}}] for (row,) in job.parts]
    return Job(job.model, job.source, parts)


JOBS: dict[str, Callable[[Path], Job]] = {
    "churn": partial(example, "churn", "churn"),
    "runs": partial(example, "runs", "runs"),
    "faults": partial(example, "faults", "pumps"),
    "sales": partial(example, "sales", "sales"),
    "words": partial(text, None),
    "tickets": partial(text, BERT),
    "pair": pair,
    "tagger": tagger,
    "photos": photos,
    "segmenter": segmenter,
    "table-with-images": table_with_images,
}


def tuned_chat(folder: Path) -> Path:
    """A tiny Llama with an adapter, which is trained enough to change its answers."""
    base = shutil.copytree(FIXTURES / "decoders/fixtures/llama", folder / "base")
    turns = [(("user", " ".join(s)), ("assistant", f"I saw {s[0]}.")) for s in sentences(0)]
    chats = [{"messages": [{"role": r, "content": c} for r, c in turn]} for turn in turns]
    write_lines(folder / "chats.jsonl", chats)
    config = {
        "model": {"import": str(base), "lora": {"rank": 8}},
        "data": {"train": "chats.jsonl", "batch_size": 8},
        "optimizer": {"type": "adamw", "learning_rate": 0.01},
        "run": {"epochs": 10},
    }
    scull("train", write_config(config, folder))
    return folder / "out"
