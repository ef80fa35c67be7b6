"""Compares published Hugging Face models with transformers: `./dev pretrained folders`.

Each model predicts from raw input, and then gets a new head. transformers loads the folder that
Scull exports, and both give their outputs, gradients and first losses from it.
"""

import argparse
import csv
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from PIL import Image
from runners import Arrays, Result, difference, failure, run_in_scull, scull, write_config
from safetensors.numpy import save_file
from sklearn.datasets import load_sample_images

MODELS = {
    "bert": "google-bert/bert-base-uncased",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "vit": "google/vit-base-patch16-224",
    "dinov2": "facebook/dinov2-small",
    "resnet": "microsoft/resnet-50",
}
TEXTS = ["The rowers pulled ahead.", "Größere Boote, 東京 and 12 oars!", "No.", "a  b\tc " * 9]
CLASSES, STEPS, RATE = 3, 3, 2e-5
OUTPUT_TOLERANCE = LOSS_TOLERANCE = 1e-4
# A gradient is read from the change of a float32 weight, as a share of the largest gradient.
GRADIENT_TOLERANCE = 1e-3
# Scull and Pillow round differently when they scale an image.
PHOTO_TOLERANCE = 0.03


def raw_inputs(repository: str, folder: Path) -> tuple[Path, Arrays]:
    """Writes a few texts or photos, and returns their path and what transformers makes of them."""
    if hasattr(hf.AutoConfig.from_pretrained(repository), "num_channels"):
        photos = [Image.fromarray(photo) for photo in load_sample_images().images]
        (folder / "photos").mkdir()
        for number, photo in enumerate(photos):
            photo.save(folder / "photos" / f"{number}.png")
        prepared = hf.AutoImageProcessor.from_pretrained(repository)(photos, return_tensors="np")
        return folder / "photos", dict(prepared)
    with (folder / "texts.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text"], *([text] for text in TEXTS)])
    tokenizer = hf.AutoTokenizer.from_pretrained(repository)
    return folder / "texts.csv", dict(tokenizer(TEXTS, padding=True, return_tensors="np"))


def load(source: str | Path, inputs: Arrays, *, with_head: bool) -> Any:
    is_image = "pixel_values" in inputs
    head = hf.AutoModelForImageClassification if is_image else hf.AutoModelForSequenceClassification
    loader = head if with_head else hf.AutoModel
    model, report = loader.from_pretrained(source, output_loading_info=True)
    if isinstance(source, Path) and (report["missing_keys"] or report["unexpected_keys"]):
        raise RuntimeError(f"transformers reports {report}")
    return model


def as_tensors(model: Any, inputs: Arrays) -> dict[str, torch.Tensor]:
    takes_types = getattr(model.config, "type_vocab_size", 0) > 0
    return {n: torch.tensor(v) for n, v in inputs.items() if takes_types or n != "token_type_ids"}


def their_prediction(repository: str, inputs: Arrays) -> Any:
    """What `scull predict` ends each row with: probabilities, or else an embedding."""
    has_head = "Classification" in hf.AutoConfig.from_pretrained(repository).architectures[0]
    model = load(repository, inputs, with_head=has_head)
    with torch.no_grad():
        output = model(**as_tensors(model, inputs))
    if has_head:
        return output.logits.softmax(-1).numpy()
    tokens = output.last_hidden_state
    if "pixel_values" in inputs:
        both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
        return both.numpy()
    summed = (tokens * torch.tensor(inputs["attention_mask"])[..., None]).sum(1)
    return torch.nn.functional.normalize(summed).numpy()


def train(model: str | Path, optimizer: dict[str, Any], folder: Path, **keys: Any) -> Path:
    """One step on all rows, and then a conversion. Returns the new folder."""
    config = {
        # With the statistics of two photos, PyTorch's own gradients are 4% from its float64's.
        "model": {"import": str(model), "freeze_statistics": True, **keys},
        "data": {"train": "rows.safetensors", "shuffle": False},
        "optimizer": optimizer,
        "run": {"max_steps": 1},
    }
    shutil.rmtree(folder / "out", ignore_errors=True)
    scull("train", write_config(config, folder))
    exported = Path(tempfile.mkdtemp(dir=folder))
    scull("convert", folder / "out/export/final", exported, "--format=huggingface")
    return exported


def without_dropout(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    config |= {key: 0.0 for key in config if "dropout" in key}
    (folder / "config.json").write_text(json.dumps(config))


def smoothed(start: Path, folder: Path) -> Path:
    """A copy of a model, with SiLU in place of ReLU.

    Among millions of ReLUs, rounding puts a few on the other side of 0, where the gradient jumps.
    PyTorch's own gradients of ResNet-50 in float32 and float64 thus differ by 3.5e-3.
    """
    config = json.loads((start / "config.json").read_text())
    if config.get("hidden_act") != "relu":
        return start
    copy = Path(shutil.copytree(start, folder / "smoothed"))
    (copy / "config.json").write_text(json.dumps(config | {"hidden_act": "silu"}))
    return copy


def gradient_error(start: Path, inputs: Arrays, labels: torch.Tensor, folder: Path) -> float:
    """A step at the rate 1 subtracts Scull's gradient from each weight."""
    model = load(start, inputs, with_head=True)
    model(**as_tensors(model, inputs), labels=labels).loss.backward()
    stepped = train(start, {"type": "sgd", "learning_rate": 1}, folder)
    ours = type(model).from_pretrained(stepped).parameters()
    pairs = [(a, b) for a, b in zip(model.parameters(), ours, strict=True) if a.grad is not None]
    largest = max(float(first.grad.abs().max()) for first, _ in pairs)
    with torch.no_grad():
        return max(float((a - b - a.grad).abs().max()) for a, b in pairs) / largest


def check(name: str, repository: str, folder: Path) -> Iterator[Result]:
    raw, inputs = raw_inputs(repository, folder)
    expected = their_prediction(repository, inputs)
    rows = list(csv.reader(scull("predict", f"hf:{repository}", f"--input={raw}").splitlines()))
    predicted = np.array([row[-expected.shape[1] :] for row in rows[1:]], np.float32)
    tolerance = PHOTO_TOLERANCE if raw.is_dir() else OUTPUT_TOLERANCE
    yield Result(name, "from raw input", difference(predicted, expected), tolerance)

    labels = np.arange(len(expected)) % CLASSES
    save_file({**inputs, "label": labels}, folder / "rows.safetensors")
    still = {"type": "sgd", "learning_rate": 0}
    start = train(f"hf:{repository}", still, folder, head={"classes": CLASSES})
    without_dropout(start)
    model = load(start, inputs, with_head=True)
    batch = as_tensors(model, inputs)
    with torch.no_grad():
        logits = model(**batch).logits.numpy()
    ours = run_in_scull(start, inputs, folder)["logits"]
    yield Result(name, "outputs", difference(ours, logits), OUTPUT_TOLERANCE)

    optimizer = torch.optim.AdamW(model.eval().parameters(), lr=RATE, eps=1e-4)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(**batch, labels=torch.tensor(labels)).loss
        loss.backward()
        losses.append(loss.item())
        optimizer.step()
    adamw = f"optimizer={{type: adamw, learning_rate: {RATE}, epsilon: 1e-4}}"
    shutil.rmtree(folder / "out")
    timed = scull("bench", folder / "job.json", adamw, "--steps=1", f"--losses={STEPS}", "--json")
    error = difference(np.array(json.loads(timed)["first_losses"]), np.array(losses))
    yield Result(name, "first losses", error, LOSS_TOLERANCE)

    error = gradient_error(smoothed(start, folder), inputs, torch.tensor(labels), folder)
    yield Result(name, "gradients", error, GRADIENT_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev pretrained folders", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}, or any OWNER/NAME")
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    passed = True
    print("| model | check | error | tolerance | |\n| --- | --- | --- | --- | --- |")
    for name in parser.parse_args().names or MODELS:
        results: list[Result] = []
        with tempfile.TemporaryDirectory() as folder:
            try:
                results.extend(check(name, MODELS.get(name, name), Path(folder)))
            except (RuntimeError, OSError) as cause:
                results.append(failure(name, "runs", cause))
        for row in results:
            verdict = "" if row.passed else f"FAILED {row.note}"
            print(
                f"| {name} | {row.check} | {row.error:.1e} | {row.tolerance:g} | {verdict} |",
                flush=True,
            )
        passed &= all(row.passed for row in results)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
