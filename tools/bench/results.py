"""Prints results as Markdown, and keeps them in one JSON file."""

import json
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from processes import ROOT, Options, fma_peak

RESULTS_FILE = ROOT / "out" / "bench.json"

# One comparison's figures. A list has one for each round.
Result = dict[str, Any]


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def peak_shares(flops: float, times_ms: Sequence[float], peaks: Sequence[float]) -> list[float]:
    """Returns each round's rate in percent of that round's FMA peak."""
    return ratios([100 * flops / ms / 1e6 for ms in times_ms], peaks)


def spread(values: Sequence[float], digits: int | None = None) -> str:
    """The median and the range; by default to three significant digits."""
    middle = median(values)
    if digits is None:
        digits = sum(middle < limit for limit in (100, 10, 1, 0.1))
    if len(values) == 1:
        return f"{middle:.{digits}f}"
    return f"{middle:.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def verdict(target: float, met: bool) -> str:
    return f"{target:g}: {'met' if met else 'missed'}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def hardware(options: Options) -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = names[0].strip() if names else platform.machine()
    return f"{cpu}, {options.threads} threads, {fma_peak(options)['isa']}"


def load() -> dict[str, dict[str, Result]]:
    """Returns the saved results, by section and then by name."""
    return dict(json.loads(RESULTS_FILE.read_text())) if RESULTS_FILE.exists() else {}


def save(section: str, name: str, result: Result) -> None:
    results = load()
    results.setdefault(section, {})[name] = result
    RESULTS_FILE.parent.mkdir(exist_ok=True)
    draft = RESULTS_FILE.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1) + "\n")
    draft.replace(RESULTS_FILE)
