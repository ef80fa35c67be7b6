"""The workloads in PyTorch, with the fused optimizer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch_models import make_model
from workloads import LEARNING_RATE, MOMENTUM, WORKLOADS

VERSION = torch.__version__


def make_step(name: str, setup: list[str], threads: int) -> Callable[[int], float]:
    torch.set_num_threads(threads)
    workload = WORKLOADS[name]
    model = make_model(name)
    model.load_state_dict({key: torch.from_numpy(v) for key, v in workload.weights().items()})
    batches = [(torch.from_numpy(x), torch.from_numpy(y)) for x, y in workload.batches()]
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
