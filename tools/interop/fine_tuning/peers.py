"""Trains and runs models with transformers, as its users do."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from .timing import Seconds, timed

Floats = NDArray[np.float32]
Example = dict[str, Any]  # A model's inputs for one row, not padded.

SEED = 42  # The Trainer's own default.
# Only the seed could change the result. All else is the default: AdamW at 5e-5 with linear decay,
# for 3 epochs in batches of 8.
TRAINER_ARGUMENTS: dict[str, Any] = {
    "seed": SEED,
    "use_cpu": True,
    "save_strategy": "no",
    "report_to": "none",
    "disable_tqdm": True,
}
BATCH_SIZE = 32  # For predicting.


def with_new_head(auto_class: Any, model: str, classes: Sequence[str]) -> Any:
    transformers.set_seed(SEED)
    return auto_class.from_pretrained(
        model,
        id2label=dict(enumerate(classes)),
        label2id={name: number for number, name in enumerate(classes)},
        ignore_mismatched_sizes=True,
    )


def class_names(network: Any) -> list[str]:
    """In the order of the network's outputs."""
    return [name for _, name in sorted(network.config.id2label.items())]


def train(network: Any, examples: Sequence[Example], collator: Any = None) -> Seconds:
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        arguments = transformers.TrainingArguments(scratch, **TRAINER_ARGUMENTS)
        trainer = transformers.Trainer(
            network, arguments, data_collator=collator, train_dataset=examples
        )
        return timed(trainer.train)


def encode(tokenizer: Any, *columns: Sequence[str]) -> list[Example]:
    """Tokenises a column of texts, or two columns as pairs."""
    return [dict(tokenizer(*texts, truncation=True)) for texts in zip(*columns, strict=True)]


def run(network: Any, examples: Sequence[Example], output: str = "logits") -> list[Floats]:
    """That output for each example. A batch holds examples of one length, so none is padded."""
    by_length: dict[int, list[int]] = {}
    for index, example in enumerate(examples):
        by_length.setdefault(len(example.get("input_ids", ())), []).append(index)
    results: dict[int, Floats] = {}
    network.eval()
    with torch.inference_mode():
        for indices in by_length.values():
            for start in range(0, len(indices), BATCH_SIZE):
                chosen = indices[start : start + BATCH_SIZE]
                batch = transformers.default_data_collator([examples[i] for i in chosen])
                results.update(zip(chosen, network(**batch)[output].numpy(), strict=True))
    return [results[index] for index in range(len(examples))]


def classify(network: Any, examples: Sequence[Example]) -> list[str]:
    names = class_names(network)
    return [names[logits.argmax()] for logits in run(network, examples)]
