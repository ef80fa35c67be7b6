"""Reads a guide's Markdown as a list of steps.

A block of `sh` is run, and a block of `text` or `json` directly after it shows what it prints, on
standard output and standard error together. Comments on the lines just above a block say more:

    <!-- file: NAME -->            The block is written to that file.
    <!-- excerpt: NAME -->         The block must be a part of that file.
    <!-- not run: REASON -->       The block is skipped.
    <!-- exit status: N -->        A command in this `sh` block must fail with that status.
    <!-- varies: 448 1408 -->      In this output, any number may take the place of these.
    <!-- counts within: N -->      In this output, whole numbers may be off by N.
    <!-- decimals within: X -->    In this output, other numbers may be off by X.

Any other block is an error, so that nothing goes unchecked by accident.
"""

import re
from dataclasses import dataclass, field

from shown_output import Tolerance

BLOCK = re.compile(
    r"^(?P<notes>(?:<!-- .* -->\n)*)```(?P<language>\w*)\n(?P<body>(?:.*\n)*?)```$", re.MULTILINE
)
NOTE = re.compile(r"<!-- (.*?)(?:: (.*))? -->")


class GuideError(Exception):
    """A guide is malformed, or cannot be followed any further."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass
class File:
    line: int
    name: str
    text: str


@dataclass
class Excerpt:
    line: int
    name: str
    text: str


@dataclass
class Commands:
    line: int
    script: str
    status: int
    shown: str | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)


Step = File | Excerpt | Commands


def take_tolerance(notes: dict[str, str]) -> Tolerance:
    """Removes the notes about an output's numbers from `notes`, and returns what they allow."""
    usual = Tolerance()
    return Tolerance(
        counts=int(notes.pop("counts within", usual.counts)),
        decimals=float(notes.pop("decimals within", usual.decimals)),
        varying=frozenset(notes.pop("varies", "").split()),
    )


def read_steps(markdown: str) -> list[Step]:
    steps: list[Step] = []
    previous_end = 0
    for block in BLOCK.finditer(markdown):
        line = markdown.count("\n", 0, block.start("body"))
        notes = dict(NOTE.findall(block["notes"]))
        language, body = block["language"], block["body"]
        is_adjacent = not markdown[previous_end : block.start()].strip()
        before = steps[-1] if steps and is_adjacent else None
        previous_end = block.end()

        if notes.pop("not run", None):
            previous_end = 0  # No output may follow a block that was not run.
        elif "file" in notes:
            steps.append(File(line, notes.pop("file"), body))
        elif "excerpt" in notes:
            steps.append(Excerpt(line, notes.pop("excerpt"), body))
        elif language == "sh":
            steps.append(Commands(line, body, int(notes.pop("exit status", 0))))
        elif language in ("text", "json") and isinstance(before, Commands) and before.shown is None:
            before.shown, before.tolerance = body, take_tolerance(notes)
        else:
            raise GuideError(line, "this block is not a file, commands or their output")
        if notes:
            raise GuideError(line, f"this block cannot have the note '{next(iter(notes))}'")

    if "```" in BLOCK.sub("", markdown):
        raise GuideError(1, "a block is indented or is not closed")
    if not steps:
        raise GuideError(1, "the guide has no steps")
    return steps
