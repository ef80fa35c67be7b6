"""What the checks share: the command's own answers, and the ways to compare with them."""

import csv
import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from runners import Result, scull
from serve.material import Row

ROOT = Path(__file__).resolve().parents[3]
FIXTURES = ROOT / "tests/io/formats/huggingface"
FLOAT32 = "--precision=float32"
# A row's last digits depend on the size of its batch.
ROUNDING = 1e-5


def predicted(model: object, source: Path, *flags: str) -> list[Row]:
    output = scull("predict", model, f"--input={source}", FLOAT32, *flags)
    return list(csv.DictReader(io.StringIO(output)))


def embedded(model: object, texts: list[str], folder: Path) -> Any:
    source = folder / "texts.jsonl"
    source.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return np.array([list(row.values())[1:] for row in predicted(model, source)], np.float32)


def generated(model: object, prompt: str, *flags: str) -> Any:
    return json.loads(scull("generate", model, f"--prompt={prompt}", "--json", FLOAT32, *flags))


def rows_error(served: list[Row], written: list[Row]) -> float:
    """The largest error of a number, over its size if that is above 1. Texts must be the same."""
    if not written or [list(row) for row in served] != [list(row) for row in written]:
        return math.inf
    errors = [0.0]
    for ours, theirs in zip(served, written, strict=True):
        for key, value in ours.items():
            if isinstance(value, str) or value is None:
                errors.append(0 if (value or "") == theirs[key] else math.inf)
            else:
                errors.append(abs(value - float(theirs[key])) / max(1, abs(value)))
    return float(np.max(errors))


def same(subject: str, check: str, actual: object, expected: object) -> Result:
    if actual == expected:
        return Result(subject, check, 0, 0)
    return Result(subject, check, math.inf, 0, f"{actual!r:.300}, expected {expected!r:.300}")


def refused(
    subject: str, check: str, call: Callable[[], object], kind: type[Exception], cause: str
) -> Result:
    """The call must raise that kind of error, with a message that names the cause."""
    try:
        call()
    except kind as error:
        return same(subject, check, cause if cause in str(error) else str(error), cause)
    return same(subject, check, "an answer", kind.__name__)
