"""Reads the senses of English words.

They come from WordNet 3.0, copyright 2006 by Princeton University, under the WordNet 3.0 licence,
as Debian's wordnet-base has it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path("/usr/share/wordnet")


@dataclass(frozen=True)
class Sense:
    words: tuple[str, ...]  # Synonyms, in lower case.
    definition: str
    examples: tuple[str, ...]


def parse(line: str) -> Sense:
    head, _, gloss = line.partition("| ")
    fields = head.split()
    words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
    return Sense(
        # An adjective may end in a mark of its position, as in "galore(ip)".
        tuple(word.partition("(")[0].replace("_", " ").lower() for word in words),
        gloss.partition('"')[0].strip(" ;:"),
        tuple(example.strip() for example in re.findall(r'"([^"]+)"', gloss)),
    )


def senses() -> Iterator[Sense]:
    """Those of every part of speech. Of senses with the same definition, only the first."""
    seen = {""}
    for part in ("noun", "verb", "adj", "adv"):
        for line in (FOLDER / f"data.{part}").read_text(encoding="latin-1").splitlines():
            if line.startswith(" "):  # The licence.
                continue
            if (sense := parse(line)).definition not in seen:
                seen.add(sense.definition)
                yield sense
