"""Checks that an imported architecture trains the tensors that PyTorch would, to its losses."""

import copy
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from architecture_zoo import ARCHITECTURES, CLASSES, FOLDED_BY
from numpy.typing import NDArray
from runners import Arrays, Result, failure, scull, write_config
from safetensors.numpy import save_file
from torch_files import Exporter

ROWS = 4
# The fourth loss shows the third update.
STEPS = 4
LEARNING_RATE = 0.02
LOSS_TOLERANCE = 1e-6
EXPORTERS = [
    Exporter(dynamo, plain, fixes_batch=False)
    for plain in (False, True)
    for dynamo in (False, True)
]


def torch_training(model: Any, data: Arrays) -> tuple[NDArray[np.float64], dict[str, str]]:
    """The losses in float64, and each name of a trained parameter with its first name.

    A parameter that several modules share has several names.
    """
    model = copy.deepcopy(model).double().train()
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    x, labels = torch.from_numpy(data["x"]), torch.from_numpy(data["label"])
    losses = []
    for _ in range(STEPS):
        scores = model(x.double() if x.is_floating_point() else x)
        loss = torch.nn.functional.cross_entropy(scores, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    first_names = {parameter: name for name, parameter in model.named_parameters()}
    named = model.named_parameters(remove_duplicate=False)
    return np.array(losses), {name: first_names[p] for name, p in named if p.grad is not None}


def write_job(model: Path, data: Arrays, folder: Path) -> Path:
    save_file(data, folder / "data.safetensors")
    config = {
        "model": {"import": str(model)},
        "data": {"train": "data.safetensors", "batch_size": ROWS, "shuffle": False},
        "loss": "softmax_cross_entropy",
        "optimizer": {"type": "sgd", "learning_rate": LEARNING_RATE},
        "run": {"model_dir": "out", "max_steps": STEPS, "log_steps": 1, "threads": 1},
    }
    return write_config(config, folder)


def compare_parameters(subject: str, job: Path, parameters: dict[str, str]) -> Result:
    weights = json.loads(scull("inspect", job, "--json"))["weights"]
    trained = [weight["name"] for weight in weights if weight["use"] == "trainable"]
    found = [parameters.get(name, name) for name in trained]
    wrong = sorted(set(found) ^ set(parameters.values()))
    wrong += sorted({name for name in found if found.count(name) > 1})
    note = f"differs in {', '.join(wrong)}" if wrong else f"{len(trained)} tensors"
    return Result(subject, "trains PyTorch's parameters", len(wrong), 0, note)


def compare_losses(subject: str, job: Path, expected: NDArray[np.float64]) -> Result:
    learned = float(np.abs(expected[1:] / expected[:-1] - 1).min())
    if learned < 100 * LOSS_TOLERANCE:
        raise RuntimeError(f"an update of {learned:.1e} is too small to show a wrong one")
    scull("train", job)
    records = map(json.loads, (job.parent / "out" / "metrics.jsonl").read_text().splitlines())
    losses = np.array([record["loss"] for record in records if record["split"] == "train"])
    error = float(np.abs(losses / expected - 1).max())
    note = f"updates move them {learned:.0e}"
    return Result(subject, "losses match PyTorch", error, LOSS_TOLERANCE, note)


def export(exporter: Exporter, model: Any, data: Arrays, folder: Path) -> Path:
    exporter.write(model, data["x"], folder / "model.onnx")
    return folder / "model.onnx"


def check_architecture(name: str, folder: Path) -> Iterator[Result]:
    architecture = ARCHITECTURES[name]
    torch.manual_seed(0)
    model = architecture.make().eval()
    data: Arrays = {"x": architecture.rows(ROWS), "label": np.arange(ROWS) % CLASSES}
    losses, parameters = torch_training(model, data)
    for number, exporter in enumerate(EXPORTERS):
        if exporter.plain and name in FOLDED_BY[exporter.name]:
            continue
        subject, own_folder = f"{name} ({exporter})", folder / str(number)
        own_folder.mkdir()
        try:
            job = write_job(export(exporter, model, data, own_folder), data, own_folder)
            # With its defaults an exporter renames the weights, so only the losses can be compared.
            if not exporter.plain:
                yield compare_parameters(subject, job, parameters)
            yield compare_losses(subject, job, losses)
        except Exception as cause:  # The exporters raise many kinds.
            yield failure(subject, "runs", cause)
