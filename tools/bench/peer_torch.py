"""The workloads in PyTorch, with the fused optimizer. bfloat16 is torch.autocast."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch_models import make_model
from workloads import (
    ADAMW_LEARNING_RATE,
    ADAMW_WEIGHT_DECAY,
    BFLOAT16,
    LEARNING_RATE,
    MOMENTUM,
    TRAINED,
    read_batches,
    read_weights,
)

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
    workload = TRAINED[name]
    if workload.adamw:
        optimizer = torch.optim.AdamW(
            model.parameters(), ADAMW_LEARNING_RATE, weight_decay=ADAMW_WEIGHT_DECAY, fused=True
        )
    else:
        optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def loss_of(rows: Any, labels: Any) -> Any:
        with torch.autocast("cpu", torch.bfloat16) if BFLOAT16 in setup else nullcontext():
            scores = model(rows)
            if workload.label_shape:
                scores, labels = scores.flatten(0, -2), labels.flatten()
            return nn.functional.cross_entropy(scores, labels)

    forward = torch.compile(loss_of) if "compile" in setup else loss_of
    steps_without_dropout = workload.checked_steps if workload.dropout else 0
    step_numbers = count()

    def step(batch: int) -> float:
        number = next(step_numbers)
        is_training = number >= steps_without_dropout
        if number <= steps_without_dropout:
            model.train(is_training)
        optimizer.zero_grad()
        loss = (forward if is_training else loss_of)(*batches[batch])
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step
