"""Reads photographs of single things, cut out from their backgrounds.

They are Tux Paint's stamps, copyright Bill Kendrick and the project's contributors, under the GNU
GPL 2, as Debian's tuxpaint-stamps-default has them. A class is one or two of its folders.
"""

import random
import re
from pathlib import Path

from PIL import Image

FOLDER = Path("/usr/share/tuxpaint/stamps")
CLASSES = {
    "bird": ["animals/birds"],
    "bug": ["animals/insects"],
    "fish": ["animals/fish"],
    "flower": ["plants/flowers"],
    "fruit": ["food/fruit"],
    "household": ["household"],
    "instrument": ["hobbies/music"],
    "mammal": ["animals/mammals", "animals/marsupials"],
    "vegetable": ["food/vegetables"],
    "vehicle": ["vehicles"],
}
# Drawings, mirrored copies, and things that are not what their folder says.
LEFT_OUT = re.compile("cartoon|hedgehog|_mirror|toys|lobster|shrimp|spoke|wheel_tractor")


def photos(name: str) -> list[Path]:
    found = (path for folder in CLASSES[name] for path in (FOLDER / folder).rglob("*.png"))
    return sorted(path for path in found if not LEFT_OUT.search(str(path)))


def divide(paths: list[Path], count: int, rng: random.Random) -> tuple[list[Path], list[Path]]:
    """Draws `count` of the photos, and returns them and the others.

    Those whose names start with the same word stay together, since they may show the same animal.
    """
    families: dict[str, list[Path]] = {}
    for path in paths:
        families.setdefault(re.split("[-_]", path.stem.lower())[0], []).append(path)
    drawn: list[Path] = []
    for family in rng.sample(list(families.values()), len(families)):
        if len(drawn) + len(family) <= count:
            drawn += family
    return drawn, [path for path in paths if path not in drawn]


def cut_out(path: Path) -> Image.Image:
    """The photo in RGBA, with no empty margin."""
    image = Image.open(path).convert("RGBA")
    return image.crop(image.getbbox())
