"""Times a ResNet-18 step in PyTorch on one thread, under DistributedDataParallel if RANK is set."""

import json
import os
import sys
import time
from statistics import median

import torch
from torch_models import MODELS

BATCH = 16


def main() -> None:
    torch.set_num_threads(1)
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    model = MODELS["resnet18"]().to(memory_format=torch.channels_last)
    if ranks > 1:
        torch.distributed.init_process_group(
            "gloo", sys.argv[2], rank=int(os.environ["RANK"]), world_size=ranks
        )
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
    x = torch.randn(BATCH // ranks, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    labels, times = torch.randint(1000, (len(x),)), []
    for _ in range(2 + int(sys.argv[1])):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        times.append(1e3 * (time.perf_counter() - start))
    print(json.dumps({"step_ms": median(times[2:])}))


if __name__ == "__main__":
    main()
