"""Times one workload's step in this machine's PyTorch, for check_machine.py.

machine_torch.py WORKLOAD DEVICE PRECISION THREADS BATCH_SIZE eager|compile prints the median step
in milliseconds. As in Scull, a step includes copying its batch to the device and reading its loss.
"""

import sys
import time
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch_models import make_model
from workloads import BFLOAT16, LEARNING_RATE, MOMENTUM, WORKLOADS

WARM_UP_STEPS = 3
SECONDS = 1


def main() -> None:
    name, device, precision, threads, batch_size, form = sys.argv[1:]
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    torch.backends.cudnn.allow_tf32 = False  # Scull's float32 is float32.
    torch.backends.cudnn.benchmark = True
    data = replace(WORKLOADS[name], batch_size=int(batch_size)).data()
    rows, labels = (torch.from_numpy(data[field][: int(batch_size)]) for field in ("x", "label"))
    model = make_model(name).to(device)
    if rows.dim() == 4:
        model = model.to(memory_format=torch.channels_last)
        rows = rows.contiguous(memory_format=torch.channels_last)
    if device == "cuda":
        rows, labels = rows.pin_memory(), labels.pin_memory()
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE, MOMENTUM, fused=True)

    def loss_of(rows: Any, labels: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=precision == BFLOAT16):
            return torch.nn.functional.cross_entropy(model(rows), labels)

    forward = torch.compile(loss_of) if form == "compile" else loss_of

    def step_seconds() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = forward(rows.to(device, non_blocking=True), labels.to(device, non_blocking=True))
        loss.backward()
        optimizer.step()
        loss.item()
        return time.perf_counter() - start

    for _ in range(WARM_UP_STEPS):
        step_seconds()
    times = [step_seconds()]
    while sum(times) < SECONDS:
        times.append(step_seconds())
    print(1000 * median(times))


if __name__ == "__main__":
    main()
