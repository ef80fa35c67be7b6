"""A tagger: marks the noun phrases, verb phrases and other chunks of a sentence.

The data is the CoNLL-2000 shared task's, by Erik Tjong Kim Sang and Sabine Buchholz, who derived it
from the Penn Treebank's Wall Street Journal. It comes from conda-forge's nltk_data, which states no
licence for it, so it serves only to measure and must not be passed on.
"""

import random
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import transformers
from scipy.special import softmax
from seqeval.metrics import f1_score

from . import peers
from .cache import CACHE
from .exports import CHECKED_ROWS, require_close
from .files import Row, column
from .job import Job
from .task import Baseline, Goal, Outcome, Scores, Task

CORPUS = CACHE / "conll2000"  # `./dev pretrained tasks` puts it there.
TRAIN_SENTENCES, TEST_SENTENCES = 1000, 2000
NO_LABEL = -100  # transformers leaves such a token out of the loss.


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]


def read_conll(path: Path) -> list[Sentence]:
    """Takes a line's first field as the word, and its last as the tag."""
    sentences = []
    for block in path.read_text().strip().split("\n\n"):
        lines = [line.split() for line in block.splitlines()]
        sentences.append(Sentence([line[0] for line in lines], [line[-1] for line in lines]))
    return sentences


def write_data(folder: Path, seed: int) -> None:
    for part, count in (("train", TRAIN_SENTENCES), ("test", TEST_SENTENCES)):
        with (folder / f"{part}.conll").open("w") as file:
            for words, tags in random.Random(seed).sample(
                read_conll(CORPUS / f"{part}.txt"), count
            ):
                file.writelines(f"{word} {tag}\n" for word, tag in zip(words, tags, strict=True))
                file.write("\n")


def chunk_f1(test: list[Sentence], predicted: list[list[str]]) -> Scores:
    return {"chunk F1": 100 * f1_score([sentence.tags for sentence in test], predicted)}


def encode(tokenizer: Any, sentence: Sentence) -> tuple[peers.Example, list[int]]:
    """The model's inputs, and the position of each word's first piece."""
    encoded = tokenizer(sentence.words, is_split_into_words=True)
    word_ids = encoded.word_ids()
    return dict(encoded), [word_ids.index(word) for word in range(len(sentence.words))]


def word_probabilities(tokenizer: Any, network: Any, test: list[Sentence]) -> list[peers.Floats]:
    """For each sentence, a row for each word and a column for each tag."""
    examples, starts = zip(*(encode(tokenizer, sentence) for sentence in test), strict=True)
    outputs = peers.run(network, examples)
    return [softmax(logits[start], axis=1) for logits, start in zip(outputs, starts, strict=True)]


def with_trainer(model: str, data: Path) -> Outcome:
    train, test = read_conll(data / "train.conll"), read_conll(data / "test.conll")
    tags = sorted({tag for sentence in train for tag in sentence.tags})
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = peers.with_new_head(transformers.AutoModelForTokenClassification, model, tags)
    examples = []
    for sentence in train:
        example, starts = encode(tokenizer, sentence)
        labels = dict(zip(starts, map(tags.index, sentence.tags), strict=True))
        example["labels"] = [labels.get(i, NO_LABEL) for i in range(len(example["input_ids"]))]
        examples.append(example)
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    seconds = peers.train(network, examples, collator)
    probabilities = word_probabilities(tokenizer, network, test)
    predicted = [[tags[word.argmax()] for word in sentence] for sentence in probabilities]
    return Outcome(chunk_f1(test, predicted), seconds)


def predictions(job: Job, test: list[Sentence]) -> list[list[Row]]:
    """Scull's row for each word, sentence by sentence."""
    lengths = [len(sentence.words) for sentence in test]
    rows = iter(job.predictions("test.conll", count=sum(lengths)))
    return [list(islice(rows, length)) for length in lengths]


def score(job: Job) -> Scores:
    test = read_conll(job.data / "test.conll")
    return chunk_f1(test, [column(rows, "prediction") for rows in predictions(job, test)])


def check_folder(job: Job, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    test, tags = read_conll(job.data / "test.conll"), peers.class_names(network)
    rows = [row for sentence in predictions(job, test)[:CHECKED_ROWS] for row in sentence]
    sentences = word_probabilities(tokenizer, network, test[:CHECKED_ROWS])
    words = [word for sentence in sentences for word in sentence]
    ours = [float(row["probability"]) for row in rows]
    # Comparing the tags themselves would fail on a near tie.
    theirs = [word[tags.index(row["prediction"])] for word, row in zip(words, rows, strict=True)]
    require_close("the predicted tags' probabilities", ours, theirs)
    require_close("the highest probabilities", ours, [word.max() for word in words])


TASK = Task(
    name="tagger",
    model="sentence-transformers/all-MiniLM-L6-v2",
    rows=f"{TRAIN_SENTENCES:,} / {TEST_SENTENCES:,} sentences",
    config="data: {train: train.conll, label: tags}",
    write_data=write_data,
    baselines=(Baseline("Trainer", Goal.NEAR, with_trainer, str(peers.TRAINER_ARGUMENTS)),),
    score=score,
    check_folder=check_folder,
)
