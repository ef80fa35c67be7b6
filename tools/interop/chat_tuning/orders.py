"""The task: to turn a typed order into a record, whose made-up codes no model can know."""

import itertools
import json
import random
from pathlib import Path

Messages = list[dict[str, str]]

SYSTEM = "Take orders."
DRINKS = {"tea": "KX", "coffee": "RB", "cocoa": "MU", "juice": "ZE", "milk": "DW", "cider": "QA"}
SIZES = {"small": "J", "medium": "V", "large": "P"}
PLACES = {"lobby": "north", "garden": "amber", "office": "delta", "kitchen": "oscar"}
COUNTS = {"two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
WORDINGS = (
    "{count} {size} cups of {drink} to the {place}",
    "Bring {count} {size} mugs of {drink} to the {place}.",
    "The {place} wants {drink}, {size}, {count} cups",
    "{drink} for the {place}: {count} {size} ones",
)


def chat(question: str, answer: str) -> Messages:
    texts = {"system": SYSTEM, "user": question, "assistant": answer}
    return [{"role": role, "content": text} for role, text in texts.items()]


def make_chats(seed: int) -> list[Messages]:
    """Each order occurs once, so no held-out record is among the training rows."""
    draw = random.Random(seed)
    chats = []
    for drink, size, place, count in itertools.product(DRINKS, SIZES, PLACES, COUNTS):
        typed = draw.choice([count, COUNTS[count]])
        question = draw.choice(WORDINGS).format(drink=drink, size=size, place=place, count=typed)
        chats.append(
            chat(question, f"{DRINKS[drink]} {SIZES[size]} x{COUNTS[count]} {PLACES[place]}")
        )
    draw.shuffle(chats)
    return chats


def write_chats(path: Path, chats: list[Messages]) -> Path:
    path.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in chats))
    return path


def exact_match(answers: list[str], chats: list[Messages]) -> float:
    right = (answer == chat[-1]["content"] for answer, chat in zip(answers, chats, strict=True))
    return sum(right) / len(chats)
