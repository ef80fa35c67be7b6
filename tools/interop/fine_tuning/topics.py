"""A text classifier: which of twelve topics does the definition of a noun belong to?

The definitions and topics are WordNet 3.0's, copyright 2006 by Princeton University, under the
WordNet 3.0 licence.
"""

import random
from pathlib import Path

import transformers
from scipy.special import softmax
from sklearn.metrics import accuracy_score
from sources import CATEGORIES, definitions

from . import peers
from .exports import CHECKED_ROWS, require_close
from .files import Row, column, read_csv, write_csv
from .job import Job
from .task import Baseline, Goal, Outcome, Scores, Task

TRAIN_ROWS, TEST_ROWS = 2000, 2000


def write_data(folder: Path, seed: int) -> None:
    each = (TRAIN_ROWS + TEST_ROWS) // len(CATEGORIES) + 10  # Some are under two topics.
    topics = {text: topic for topic, texts in definitions(each).items() for text in texts}
    texts = random.Random(seed).sample(list(topics), TRAIN_ROWS + TEST_ROWS)
    rows = [{"text": text, "topic": topics[text]} for text in texts]
    write_csv(folder / "train.csv", rows[:TRAIN_ROWS])
    write_csv(folder / "test.csv", rows[TRAIN_ROWS:])


def accuracy(test: list[Row], predicted: list[str]) -> Scores:
    return {"accuracy": 100 * accuracy_score(column(test, "topic"), predicted)}


def with_trainer(model: str, data: Path) -> Outcome:
    train, test = read_csv(data / "train.csv"), read_csv(data / "test.csv")
    topics = sorted(set(column(train, "topic")))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = peers.with_new_head(transformers.AutoModelForSequenceClassification, model, topics)
    examples = peers.encode(tokenizer, column(train, "text"))
    for example, row in zip(examples, train, strict=True):
        example["labels"] = topics.index(row["topic"])
    seconds = peers.train(network, examples, transformers.DataCollatorWithPadding(tokenizer))
    predicted = peers.classify(network, peers.encode(tokenizer, column(test, "text")))
    return Outcome(accuracy(test, predicted), seconds)


def score(job: Job) -> Scores:
    predicted = job.predictions("test.csv", count=TEST_ROWS)
    return accuracy(read_csv(job.data / "test.csv"), column(predicted, "prediction"))


def check_folder(job: Job, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    texts = column(read_csv(job.data / "test.csv"), "text")[:CHECKED_ROWS]
    ours = [
        [float(row[f"probability_{topic}"]) for topic in peers.class_names(network)]
        for row in job.predictions("test.csv", count=TEST_ROWS)[:CHECKED_ROWS]
    ]
    logits = peers.run(network, peers.encode(tokenizer, texts))
    require_close("the probabilities", ours, softmax(logits, axis=1))


TASK = Task(
    name="topics",
    model="sentence-transformers/all-MiniLM-L6-v2",
    rows=f"{TRAIN_ROWS:,} / {TEST_ROWS:,} texts",
    config="data: {train: train.csv, label: topic}",
    write_data=write_data,
    baselines=(Baseline("Trainer", Goal.NEAR, with_trainer, str(peers.TRAINER_ARGUMENTS)),),
    score=score,
    check_folder=check_folder,
)
