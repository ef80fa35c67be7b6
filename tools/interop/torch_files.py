"""Runs, trains and exports again what PyTorch's exporters write."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from runners import Arrays, OnnxRuntime, Result, failure, largest_difference, run_in_scull, scull
from safetensors.numpy import save_file
from torch import nn
from torch_models import LENGTH, used_model
from workloads import TOKENS

ROW_SHAPES = {
    "lenet": (1, 28, 28),
    "mobilenet_v1": (3, 64, 64),
    "resnet18": (3, 64, 64),
    "transformer": (LENGTH,),
}
BATCH = 4
BATCHES = 2
STEPS = 4
LEARNING_RATE = 1e-3
MOMENTUM = 0.9
# Sums of up to 4,608 products, through as many as 28 layers, in float32's 6e-8.
OUTPUT_TOLERANCE = 1e-4
LEAST_LOSS_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Exporter:
    dynamo: bool
    # With its default optimisations, which fold batch norm into the convolutions, for example.
    plain: bool
    # With a batch of 1, and not a dynamic one.
    fixes_batch: bool

    @property
    def name(self) -> str:
        return "dynamo" if self.dynamo else "torchscript"

    def __str__(self) -> str:
        return self.name + (", batch 1" if self.fixes_batch else ", folded" if self.plain else "")

    def write(self, model: Any, rows: NDArray[Any], path: Path) -> None:
        options: dict[str, Any] = {}
        if not self.plain:
            options["optimize" if self.dynamo else "do_constant_folding"] = False
        if not self.fixes_batch and self.dynamo:
            options["dynamic_shapes"] = ({0: torch.export.Dim("batch")},)
        elif not self.fixes_batch:
            options["dynamic_axes"] = {"x": {0: "batch"}}
        example = (torch.from_numpy(rows[: 1 if self.fixes_batch else 2]),)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                model,
                example,
                path,
                input_names=["x"],
                output_names=["scores"],
                dynamo=self.dynamo,
                verbose=False,
                **options,
            )


EXPORTERS = [Exporter(dynamo, plain, plain) for plain in (False, True) for dynamo in (False, True)]


def make_data(name: str) -> Arrays:
    random = np.random.default_rng(1)
    shape = (BATCHES * BATCH, *ROW_SHAPES[name])
    tokens = name == "transformer"
    x = random.integers(0, TOKENS, shape) if tokens else random.standard_normal(shape, np.float32)
    return {"x": x, "label": random.integers(0, 10, shape[0])}


def folded(model: Any) -> Any:
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):
            if isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return model.requires_grad_()


def nudged(model: Any) -> Any:
    """A copy in which each weight has moved by up to four units in its last place."""
    model = copy.deepcopy(model)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 1 + 2**-23 * torch.randint_like(parameter, -4, 5)
    return model


def torch_losses(model: Any, data: Arrays, dtype: Any) -> NDArray[np.float64]:
    model = copy.deepcopy(model).to(dtype).train()
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM)
    x, labels = (torch.from_numpy(data[field]).split(BATCH) for field in ("x", "label"))
    losses = []
    for step in range(STEPS):
        rows = x[step % BATCHES]
        scores = model(rows.to(dtype) if rows.is_floating_point() else rows)
        loss = nn.functional.cross_entropy(scores, labels[step % BATCHES])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.array(losses)


@dataclass(frozen=True)
class Losses:
    """PyTorch's in float64, and how far from them float32 may be."""

    exact: NDArray[np.float64]
    tolerance: float

    @staticmethod
    def of(model: Any, data: Arrays) -> "Losses":
        # Rounding can switch a ReLU whose input is near 0, which changes the later losses by a
        # step. So the tolerance follows what a few roundings of the weights do to PyTorch's own.
        exact = torch_losses(model, data, torch.float64)
        trials = np.array([torch_losses(nudged(model), data, torch.float32) for _ in range(4)])
        rounding = float(np.abs(trials / exact - 1).max())
        return Losses(exact, max(LEAST_LOSS_TOLERANCE, 10 * rounding))

    def compare(self, subject: str, losses: list[float]) -> Result:
        check = "losses match PyTorch"
        learned = float(np.abs(self.exact[BATCHES:] / self.exact[:-BATCHES] - 1).max())
        if learned < 10 * self.tolerance:
            raise RuntimeError(f"a tolerance of {self.tolerance:.1e} would hide a wrong update")
        error = float(np.abs(np.array(losses) / self.exact - 1).max())
        return Result(subject, check, error, self.tolerance, f"updates move them {learned:.0e}")


def scull_losses(model: Path, data: Arrays, folder: Path) -> list[float]:
    save_file(data, folder / "data.safetensors")
    config = {
        "model": {"import": model.name},
        "data": {"train": "data.safetensors", "batch_size": BATCH, "shuffle": False},
        "loss": "softmax_cross_entropy",
        "optimizer": {"type": "momentum", "learning_rate": LEARNING_RATE, "momentum": MOMENTUM},
        "run": {"model_dir": "out", "max_steps": STEPS, "log_steps": 1},
    }
    (folder / "job.json").write_text(json.dumps(config))
    scull("train", folder / "job.json")
    records = map(json.loads, (folder / "out" / "metrics.jsonl").read_text().splitlines())
    return [record["loss"] for record in records if record["split"] == "train"]


def check_file(subject: str, path: Path, data: Arrays, losses: Losses) -> Iterator[Result]:
    folder, inputs = path.parent, {"x": data["x"][:3]}
    # One row at a time, which a file with a fixed batch also takes.
    runtime = OnnxRuntime(path)
    scores = np.concatenate([runtime.run({"x": row[None]})["scores"] for row in inputs["x"]])
    error = largest_difference(run_in_scull(path, inputs, folder), {"scores": scores})
    yield Result(subject, "outputs match ONNX Runtime", error, OUTPUT_TOLERANCE)

    yield losses.compare(subject, scull_losses(path, data, folder))

    trained, exported = folder / "out" / "export" / "final", folder / "trained.onnx"
    scull("convert", trained, exported)
    expected = {"scores": run_in_scull(trained, inputs, folder)["logits"]}
    error = largest_difference(OnnxRuntime(exported).run(inputs), expected)
    yield Result(subject, "trained export in ONNX Runtime", error, OUTPUT_TOLERANCE)


def check_model(name: str, folder: Path) -> Iterator[Result]:
    data = make_data(name)
    model = used_model(name, data["x"])
    losses = {False: Losses.of(model, data), True: Losses.of(folded(model), data)}
    for number, exporter in enumerate(EXPORTERS):
        subject, path = f"{name} ({exporter})", folder / str(number) / "model.onnx"
        path.parent.mkdir()
        try:
            exporter.write(model, data["x"], path)
            yield from check_file(subject, path, data, losses[exporter.plain])
        except Exception as cause:  # The exporters and the runtime raise many kinds.
            yield failure(subject, "runs", cause)
