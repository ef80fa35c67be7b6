"""A reranker: given a word in a sentence from WordNet, ranks eight definitions of that word.

One is the sense that the sentence uses. Each word has one query, so the test's words are new.
"""

import random
import re
from pathlib import Path

import numpy as np
import transformers
from numpy.typing import ArrayLike
from scipy.special import expit

from . import peers, wordnet
from .exports import CHECKED_ROWS, require_close
from .files import Row, column, read_csv, write_csv
from .job import Job
from .task import Baseline, Goal, Outcome, Scores, Task

TRAIN_QUERIES, TEST_QUERIES, CANDIDATES = 250, 500, 8


def queries(rng: random.Random) -> list[list[Row]]:
    """The rows of each query, in random order. No two queries have the same answer."""
    senses_of: dict[str, list[wordnet.Sense]] = {}
    for sense in wordnet.senses():
        for word in dict.fromkeys(sense.words):
            senses_of.setdefault(word, []).append(sense)
    found, answers = [], set()
    for word, senses in senses_of.items():
        if len(senses) < CANDIDATES:
            continue
        uses = [
            (sense, example)
            for sense in senses
            for example in sense.examples
            if sense not in answers and re.search(rf"\b{re.escape(word)}", example.lower())
        ]
        if not uses:
            continue
        answer, example = rng.choice(uses)
        answers.add(answer)
        others = rng.sample([sense for sense in senses if sense != answer], CANDIDATES - 1)
        query = f"{word}: {example}"
        found.append(
            [
                {"query": query, "passage": sense.definition, "relevant": f"{sense == answer:d}"}
                for sense in rng.sample([answer, *others], CANDIDATES)
            ]
        )
    return rng.sample(found, TRAIN_QUERIES + TEST_QUERIES)


def write_data(folder: Path, seed: int) -> None:
    chosen = queries(random.Random(seed))
    rows = [{"query_id": f"q{n}", **row} for n, query in enumerate(chosen) for row in query]
    write_csv(folder / "pairs.csv", rows[: TRAIN_QUERIES * CANDIDATES])
    write_csv(folder / "test.csv", rows[TRAIN_QUERIES * CANDIDATES :])


def ranking_scores(test: list[Row], predicted: ArrayLike) -> Scores:
    """A tie counts against the answer, and so does NaN."""
    scores = np.reshape(predicted, (-1, CANDIDATES))
    is_answer = np.reshape(column(test, "relevant"), scores.shape) == "1"
    ranks = CANDIDATES - (scores < scores[is_answer][:, None]).sum(axis=1)
    # With one answer among at most ten candidates, NDCG@10 is that answer's discount.
    return {"MRR": 100 * np.mean(1 / ranks), "NDCG@10": 100 * np.mean(1 / np.log2(1 + ranks))}


def logits(model: str | Path, rows: list[Row]) -> peers.Floats:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model)
    examples = peers.encode(tokenizer, column(rows, "query"), column(rows, "passage"))
    return np.concatenate(peers.run(network, examples))


def as_published(model: str, data: Path) -> Outcome:
    test = read_csv(data / "test.csv")
    return Outcome(ranking_scores(test, logits(model, test)))


def predictions(job: Job) -> list[float]:
    rows = job.predictions("test.csv", count=TEST_QUERIES * CANDIDATES)
    return [float(row["prediction"]) for row in rows]


def score(job: Job) -> Scores:
    return ranking_scores(read_csv(job.data / "test.csv"), predictions(job))


def check_folder(job: Job, folder: Path) -> None:
    """A score may be the logit or its probability, since both give the same ranking."""
    ours = predictions(job)[:CHECKED_ROWS]
    theirs = logits(folder, read_csv(job.data / "test.csv")[:CHECKED_ROWS])
    are_probabilities = all(0 <= value <= 1 for value in ours)
    require_close("the scores", ours, expit(theirs) if are_probabilities else theirs)


TASK = Task(
    name="reranker",
    model="cross-encoder/ms-marco-MiniLM-L6-v2",
    rows=f"{TRAIN_QUERIES} / {TEST_QUERIES} queries of {CANDIDATES}",
    config=(
        "data: {train: pairs.csv, label: relevant, text: {column: [query, passage]},"
        " group: query_id}\n"
        "metrics: [mrr, ndcg]"
    ),
    write_data=write_data,
    baselines=(Baseline("as published", Goal.BEAT, as_published),),
    score=score,
    check_folder=check_folder,
)
