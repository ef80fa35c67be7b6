"""The lenet and resnet18 workloads as PaddlePaddle static graphs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.nn import functional
from workloads import LEARNING_RATE, MOMENTUM, read_batches, read_weights

VERSION = paddle.__version__
ONEDNN = "FLAGS_use_onednn"

Weights = dict[str, Any]


def linear(weights: Weights, name: str, x: Any) -> Any:
    return functional.linear(
        paddle.flatten(x, 1), weights[f"{name}.weight"], weights[f"{name}.bias"]
    )


def max_pool(x: Any, *window: int) -> Any:
    """The gradient of oneDNN's max pooling throws; a mask picks Paddle's own kernel."""
    if paddle.get_flags(ONEDNN)[ONEDNN]:
        return functional.max_pool2d(x, *window, return_mask=True)[0]
    return functional.max_pool2d(x, *window)


def lenet(weights: Weights, x: Any) -> Any:
    for name, padding in (("conv1", 2), ("conv2", 0)):
        x = functional.conv2d(
            x, weights[f"{name}.weight"], weights[f"{name}.bias"], padding=padding
        )
        x = max_pool(functional.relu(x), 2)
    for name in ("fc1", "fc2"):
        x = functional.relu(linear(weights, name, x))
    return linear(weights, "head", x)


def resnet18(weights: Weights, x: Any) -> Any:
    def conv_norm(conv: str, norm: str, x: Any, stride: int = 1) -> Any:
        filters = weights[f"{conv}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{p}"] for p in parts), training=True)

    x = max_pool(functional.relu(conv_norm("conv1", "bn1", x, 2)), 3, 2, 1)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        halves = f"{block}.downsample.0.weight" in weights
        y = functional.relu(conv_norm(f"{block}.conv1", f"{block}.bn1", x, 2 if halves else 1))
        if halves:
            x = conv_norm(f"{block}.downsample.0", f"{block}.downsample.1", x, 2)
        x = functional.relu(conv_norm(f"{block}.conv2", f"{block}.bn2", y) + x)
    return linear(weights, "fc", functional.adaptive_avg_pool2d(x, 1))


def make_step(name: str, setup: list[str], threads: int, folder: Path) -> Callable[[int], float]:
    batches = read_batches(folder)
    first = {
        k: np.ascontiguousarray(v.T if v.ndim == 2 else v) for k, v in read_weights(folder).items()
    }
    paddle.enable_static()
    paddle.set_flags({ONEDNN: "onednn" in setup})
    paddle.base.core.set_num_threads(threads)
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        weights = {
            key: paddle.create_parameter(
                value.shape, "float32", attr=paddle.ParamAttr(key, trainable="running" not in key)
            )
            for key, value in first.items()
        }
        x = paddle.static.data("x", batches[0][0].shape, "float32")
        labels = paddle.static.data("label", batches[0][1].shape, "int64")
        model = {"lenet": lenet, "resnet18": resnet18}[name]
        loss = functional.cross_entropy(model(weights, x), labels)
        paddle.optimizer.Momentum(LEARNING_RATE, MOMENTUM).minimize(loss)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    for key, value in first.items():
        paddle.static.global_scope().find_var(key).get_tensor().set(value, paddle.CPUPlace())

    def step(batch: int) -> float:
        feed = dict(zip(("x", "label"), batches[batch], strict=True))
        return float(executor.run(main, feed=feed, fetch_list=[loss])[0])

    return step
