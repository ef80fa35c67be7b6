"""The lenet workload as a PaddlePaddle static graph."""

from collections.abc import Callable

import numpy as np
import paddle
from paddle.nn import functional
from workloads import LEARNING_RATE, MOMENTUM, WORKLOADS

VERSION = paddle.__version__


def make_step(name: str, setup: list[str], threads: int) -> Callable[[int], float]:
    workload = WORKLOADS[name]
    batches = workload.batches()
    paddle.enable_static()
    paddle.base.core.set_num_threads(threads)
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        weights = {}
        for key, value in workload.weights().items():
            first = np.ascontiguousarray(value.T) if value.ndim == 2 else value
            initializer = paddle.nn.initializer.Assign(first)
            weights[key] = paddle.create_parameter(
                first.shape, "float32", default_initializer=initializer
            )
        x = paddle.static.data("image", [workload.batch_size, *workload.row_shape], "float32")
        labels = paddle.static.data("label", [workload.batch_size], "int64")
        for layer, shape in workload.weight_shapes.items():
            weight, bias = weights[f"{layer}.weight"], weights[f"{layer}.bias"]
            if len(shape) == 4:
                x = functional.conv2d(x, weight, bias, padding=2 if layer == "conv1" else 0)
                x = functional.max_pool2d(functional.relu(x), 2)
            else:
                x = functional.linear(paddle.flatten(x, 1), weight, bias)
                x = x if layer == "head" else functional.relu(x)
        loss = functional.cross_entropy(x, labels)
        paddle.optimizer.Momentum(LEARNING_RATE, MOMENTUM).minimize(loss)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)

    def step(batch: int) -> float:
        feed = dict(zip(("image", "label"), batches[batch], strict=True))
        return float(executor.run(main, feed=feed, fetch_list=[loss])[0])

    return step
