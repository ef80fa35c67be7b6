"""Times forward plus backward of each distinct convolution and linear layer of a model."""

import ctypes
import json
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import torch
from processes import KEEP_MEMORY, Options, log, run
from results import Result, print_table, ratios, spread, verdict
from safetensors.numpy import load_file, save_file
from timing import check_agreement, median_ms
from torch import nn
from torch_models import make_model
from workloads import LAYER_TARGET, ODD_SIZES

# A layer's turn, as a share of a whole model's.
TURN = 0.1


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory in this process, as KEEP_MEMORY does for a new one."""
    settings = {-4: "MALLOC_MMAP_MAX_", -1: "MALLOC_TRIM_THRESHOLD_"}  # As malloc.h numbers them.
    for option, name in settings.items():
        ctypes.CDLL(None).mallopt(option, min(int(KEEP_MEMORY[name]), 2**31 - 1))


def distinct_layers(name: str) -> dict[str, tuple[Any, Any]]:
    """Maps each layer's description to it and an input. The model's data needs no gradient."""
    found = {}

    def note(layer: Any, inputs: Any) -> None:
        if isinstance(layer, nn.MultiheadAttention):  # It does not call its projections.
            note(nn.Linear(layer.embed_dim, 3 * layer.embed_dim), inputs)
            note(layer.out_proj, inputs)
            return
        x = torch.randn(inputs[0].shape)
        if isinstance(layer, nn.Linear):
            x = x.flatten(0, -2)
            label = f"linear {layer.in_features} to {layer.out_features}, {len(x)} rows"
        else:
            label = "conv {}x{}".format(*layer.kernel_size)
            label += f" {layer.in_channels} to {layer.out_channels} at {x.shape[2]}x{x.shape[3]}"
            label += f", stride {layer.stride[0]}" if layer.stride[0] > 1 else ""
            label += f", {layer.groups} groups" if layer.groups > 1 else ""
        found[label] = layer, x.requires_grad_(inputs[0].requires_grad)

    model, workload = make_model(name), ODD_SIZES[name]
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.MultiheadAttention):
            layer.register_forward_pre_hook(note)
    model(torch.from_numpy(workload.data()["x"][: workload.batch_size]))
    return found


def stored(image: Any) -> Any:
    """Returns the image with its channels last, as layer_step holds it."""
    return image.detach().movedim(1, -1).contiguous().numpy()


def torch_step(layer: Any, x: Any, dy: Any, layout: Any) -> Callable[[], dict[str, Any]]:
    inputs = {name: value.to(memory_format=layout) for name, value in layer.named_parameters()}
    x, dy = x.to(memory_format=layout), dy.to(memory_format=layout)
    wanted = {**inputs, **({"x": x} if x.requires_grad else {})}

    def step() -> dict[str, Any]:
        if isinstance(layer, nn.Linear):
            y = nn.functional.linear(x, **inputs)
        else:
            y = torch.conv2d(
                x, inputs["weight"], None, layer.stride, layer.padding, 1, layer.groups
            )
        gradients = torch.autograd.grad(y, list(wanted.values()), dy)
        return {"y": y, **dict(zip(wanted, gradients, strict=True))}

    return step


def measure_layer(label: str, layer: Any, x: Any, options: Options, folder: Path) -> Result:
    dy = torch.randn(layer(x).shape)
    layouts = [torch.contiguous_format, *([torch.channels_last] if x.dim() == 4 else [])]
    steps = [torch_step(layer, x, dy, layout) for layout in layouts]
    given, taken = folder / "given.safetensors", folder / "taken.safetensors"
    tensors = {name: value.detach().numpy() for name, value in layer.named_parameters()}
    save_file({**tensors, "x": stored(x), "dy": stored(dy)}, given)
    seconds = TURN * options.seconds
    words = [f"--inputs={given}", f"--threads={options.threads}", f"--isa={options.isa}"]
    words += [f"--seconds={seconds}", f"--input_gradient={x.requires_grad}"]
    if isinstance(layer, nn.Conv2d):
        words += [f"--stride={layer.stride[0]}", f"--groups={layer.groups}"]

    run("layer_step", *words, "--seconds=0", f"--outputs={taken}")
    outputs = load_file(taken)
    for name, value in steps[0]().items():
        expected = value.numpy() if name in tensors else stored(value)
        check_agreement(f"{label}, {name}", outputs[name], expected)

    fastest = min(steps, key=lambda step: median_ms(step, seconds))
    ours, theirs = [], []
    for _ in range(options.rounds):
        # Its results are new tensors at each step, as PyTorch's are.
        ours.append(json.loads(run("layer_step", *words, environment=KEEP_MEMORY)))
        theirs.append(median_ms(fastest, seconds))
    return {"flops": ours[0]["flops"], "scull_ms": [r["step_ms"] for r in ours], "torch_ms": theirs}


def measure(name: str, options: Options, folder: Path) -> Result:
    keep_freed_memory()
    torch.set_num_threads(options.threads)
    layers = {}
    for label, (layer, x) in distinct_layers(name).items():
        log(f"{name}: {label}")
        layers[label] = measure_layer(label, layer, x, options, folder)
    return {"layers": layers}


def print_summary(results: dict[str, Result]) -> None:
    rows, losses = [], []
    for name, result in results.items():
        for label, layer in result["layers"].items():
            ours, theirs = layer["scull_ms"], layer["torch_ms"]
            gains = ratios(theirs, ours)
            met = median(gains) >= LAYER_TARGET
            rate = spread([layer["flops"] / median(ours) / 1e6], 0)
            times = spread([median(ours)]), spread([median(theirs)]), spread(gains, 2)
            rows.append((name, label, *times, verdict(LAYER_TARGET, met), rate))
            if not met:
                losses.append((median(gains), f"- {name}, {label}: {spread(gains, 2)}"))
    header = ("model", "layer", "Scull, ms", "PyTorch, ms", "speed-up", "target", "GFLOP/s")
    print_table(header, rows)
    print(f"\nPyTorch is faster on {len(losses)} of {len(rows)} layers.\n")
    for _, line in sorted(losses):
        print(line)
