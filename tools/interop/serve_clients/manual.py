"""Runs each curl command of docs/reference/serving.md as the page has it, but for the port."""

import json
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from runners import Result, difference
from serve.material import MINILM, SMOLLM
from serve.servers import scull_serving

from . import trained
from .outcomes import FLOAT32, ROOT, ROUNDING, embedded, generated, predicted, rows_error
from .rows import without
from .triton import WEIGHTS, write_line

ADDRESS = "localhost:8000"


def train_churn(folder: Path) -> trained.Job:
    """A model of the columns that the page sends."""
    draws = random.Random(0)
    rows = [
        {
            "customer_id": f"C{number}",
            "tenure": (tenure := draws.randint(1, 60)),
            "plan": draws.choice(["basic", "plus"]),
            "monthly_fee": round(draws.uniform(10, 90), 2),
            "churned": "yes" if tenure < draws.randint(1, 40) else "no",
        }
        for number in range(200)
    ]
    return trained.of_rows(folder, rows, "churned", None, keep=["customer_id"])


def through_shell(curl: str, command: str, folder: Path) -> str:
    """The output of a command, with `curl` as the body of a function of that name."""
    script = f"curl() {{ {curl}; }}\n{command}"
    done = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{command}: {done.stdout} {done.stderr}")
    return done.stdout


def error_of(route: str, body: Any, answer: Any, models: dict[str, object], folder: Path) -> float:
    """How far the answer is from the one that the commands give for the same request."""
    if route == "/v1/chat/completions":
        flags = f"--max-tokens={body['max_tokens']}", f"--seed={answer['seed']}"
        expected = generated(models[body["model"]], body["messages"][0]["content"], *flags)
        return 0 if answer["choices"][0]["message"]["content"] == expected["text"] else np.inf
    if route == "/v1/embeddings":
        vectors = np.array([one["embedding"] for one in answer["data"]], np.float32)
        return difference(vectors, embedded(f"hf:{MINILM}", body["input"], folder))
    if route == "/v2/models/line/infer":
        given = np.array(answer["outputs"][0]["data"], np.float32)
        return difference(given, np.array(body["inputs"][0]["data"], np.float32) @ WEIGHTS)
    name = route.removeprefix("/v1/models/").removesuffix(":predict")
    source = folder / "photo.png"
    if name != "photos":
        rows = [row if isinstance(row, dict) else {"body": row} for row in body["instances"]]
        source = trained.write_lines(folder / "asked.jsonl", rows)
    places = ("row", "path")
    written = without(places, predicted(models[name], source))
    return rows_error(without(places, answer["predictions"]), written)


def check_manual(folder: Path) -> Iterator[Result]:
    page = (ROOT / "docs/reference/serving.md").read_text()
    commands = re.findall(r"^curl (?:.*\\\n)*.*", page, re.M)
    if not commands:
        raise RuntimeError("docs/reference/serving.md has no curl command")
    models: dict[str, object] = {"chat": f"hf:{SMOLLM}", "line": write_line(folder)}
    for name in ("churn", "tickets", "photos"):
        (folder / name).mkdir()
        models[name] = (train_churn if name == "churn" else trained.JOBS[name])(folder / name).model
    trained.write_picture(folder / "photo.png", 0)
    named = [f"{name}={model}" for name, model in models.items()]
    with scull_serving(*named, f"hf:{MINILM}", FLOAT32, "--warm-seconds=1") as server:
        for command in commands:
            words = through_shell("printf '%s\\0' \"$@\"", command, folder).split("\0")
            if not words[0].startswith(ADDRESS):
                raise RuntimeError(f"this command does not start with {ADDRESS}: {command}")
            route = words[0].removeprefix(ADDRESS)
            body = json.loads(words[words.index("-d") + 1]) if "-d" in words else None
            ours = command.replace(ADDRESS, f"localhost:{server.port}")
            answer = through_shell('command curl -sS --fail-with-body "$@"', ours, folder)
            error = error_of(route, body, json.loads(answer), models, folder)
            yield Result("serve curl", route, error, ROUNDING)
