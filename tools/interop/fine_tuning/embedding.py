"""An embedding model: given an example from WordNet, finds the definition that it illustrates.

Each test example is compared with all the test's definitions. No sense is in both files.
"""

import random
from pathlib import Path

import numpy as np
import transformers
from sklearn.preprocessing import normalize

from . import peers, wordnet
from .exports import CHECKED_ROWS, require_close
from .files import column, read_jsonl, write_jsonl
from .job import Job
from .task import Baseline, Goal, Outcome, Scores, Task

TRAIN_PAIRS, TEST_PAIRS = 2000, 2000


def write_data(folder: Path, seed: int) -> None:
    pairs = {sense.examples[0]: sense.definition for sense in wordnet.senses() if sense.examples}
    anchors = random.Random(seed).sample(list(pairs), TRAIN_PAIRS + TEST_PAIRS)
    rows = [{"anchor": anchor, "positive": pairs[anchor]} for anchor in anchors]
    write_jsonl(folder / "pairs.jsonl", rows[:TRAIN_PAIRS])
    write_jsonl(folder / "test.jsonl", rows[TRAIN_PAIRS:])


def top_1(anchors: peers.Floats, positives: peers.Floats) -> Scores:
    nearest = (normalize(anchors) @ normalize(positives).T).argmax(axis=1)
    return {"top-1 accuracy": 100 * float(np.mean(nearest == np.arange(len(anchors))))}


def embed(model: str | Path, texts: list[str]) -> peers.Floats:
    """The mean over the tokens at unit length, which is how all-MiniLM-L6-v2 pools."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model)
    states = peers.run(network, peers.encode(tokenizer, texts), "last_hidden_state")
    return np.asarray(normalize([tokens.mean(axis=0) for tokens in states]), np.float32)


def as_published(model: str, data: Path) -> Outcome:
    test = read_jsonl(data / "test.jsonl")
    anchors, positives = (embed(model, column(test, name)) for name in ("anchor", "positive"))
    return Outcome(top_1(anchors, positives))


def predictions(job: Job, name: str) -> peers.Floats:
    """Scull's embeddings of the test's column of that name."""
    rows = job.predictions("test.jsonl", f"text.column={name}", count=TEST_PAIRS)
    headings = [heading for heading in rows[0] if heading.startswith("sentence_embedding_")]
    return np.array([[row[heading] for heading in headings] for row in rows], np.float32)


def score(job: Job) -> Scores:
    return top_1(predictions(job, "anchor"), predictions(job, "positive"))


def check_folder(job: Job, folder: Path) -> None:
    texts = column(read_jsonl(job.data / "test.jsonl"), "anchor")[:CHECKED_ROWS]
    require_close("the embeddings", predictions(job, "anchor")[:CHECKED_ROWS], embed(folder, texts))


TASK = Task(
    name="embedding",
    model="sentence-transformers/all-MiniLM-L6-v2",
    rows=f"{TRAIN_PAIRS:,} / {TEST_PAIRS:,} pairs",
    config="data: {train: pairs.jsonl, text: {column: [anchor, positive]}}",
    write_data=write_data,
    baselines=(Baseline("as published", Goal.BEAT, as_published),),
    score=score,
    check_folder=check_folder,
)
