"""Compares the output that a guide shows with what its commands really print.

Each shown line must match one real line, in order. A line of `...` stands for any number of lines,
and `...` within a line for any text. Words must be equal, but the spaces between them may differ,
since the width of a column follows its numbers. Speeds and times are not compared.
"""

import math
import re
from dataclasses import dataclass

ELLIPSIS = "..."
# The digits in a name such as float32 or C0001 are not a number.
NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)"
TIMING = re.compile(r"[\d.]+(?= (?:examples|tokens)/s)|\d+(?::\d\d)+(?= left)")
RELATIVE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Tolerance:
    """How far a real number may be from the shown one. Another CPU rounds in another way."""

    counts: int = 0
    decimals: float = 0.05
    varying: frozenset[str] = frozenset()

    def allows(self, shown: str, real: str) -> bool:
        if shown in self.varying:
            return True
        if shown.lstrip("-").isdigit() and real.lstrip("-").isdigit():
            return abs(int(shown) - int(real)) <= self.counts
        return math.isclose(
            float(shown), float(real), rel_tol=RELATIVE_TOLERANCE, abs_tol=self.decimals
        )


def lines_of(output: str) -> list[str]:
    return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


def line_matches(shown: str, real: str, tolerance: Tolerance) -> bool:
    shown, real = TIMING.sub("TIMING", shown), TIMING.sub("TIMING", real)
    parts = shown.split(ELLIPSIS)
    numbers = [number for part in parts for number in re.findall(NUMBER, part)]
    pattern = ".*?".join(
        f"({NUMBER})".join(map(re.escape, re.split(NUMBER, part))) for part in parts
    )
    match = re.fullmatch(pattern, real)
    return match is not None and all(map(tolerance.allows, numbers, match.groups()))


def find_difference(shown: str, real: str, tolerance: Tolerance) -> str | None:
    """Says where the two outputs first differ, or returns None if they agree."""
    real_lines = lines_of(real)
    # Each is a number of real lines that the shown lines so far can account for.
    positions = {0}
    for line in lines_of(shown):
        if line == ELLIPSIS:
            positions = set(range(min(positions), len(real_lines) + 1))
            continue
        positions = {
            position + 1
            for position in positions
            if position < len(real_lines) and line_matches(line, real_lines[position], tolerance)
        }
        if not positions:
            return f"the guide shows a line that was not printed there: {line}"
    if len(real_lines) not in positions:
        return f"the guide does not show this line: {real_lines[max(positions)]}"
    return None
