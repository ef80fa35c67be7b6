"""The workloads in PyTorch, with the fused optimizer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch_models import make_model
from workloads import LEARNING_RATE, MOMENTUM, read_batches, read_weights

VERSION = torch.__version__.split("+")[0]


def make_step(name: str, setup: list[str], threads: int, folder: Path) -> Callable[[int], float]:
    torch.set_flush_denormal(True)  # The momentum of a dead unit decays into slow numbers.
    torch.set_num_threads(threads)
    model = make_model(name)
    model.load_state_dict({key: torch.from_numpy(v) for key, v in read_weights(folder).items()})
    batches = [(torch.from_numpy(x), torch.tensor(y)) for x, y in read_batches(folder)]
    if "channels_last" in setup:
        model = model.to(memory_format=torch.channels_last)
        batches = [(x.to(memory_format=torch.channels_last), y) for x, y in batches]
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def loss_of(images: Any, labels: Any) -> Any:
        return nn.functional.cross_entropy(model(images), labels)

    forward = torch.compile(loss_of) if "compile" in setup else loss_of

    def step(batch: int) -> float:
        optimizer.zero_grad()
        loss = forward(*batches[batch])
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
