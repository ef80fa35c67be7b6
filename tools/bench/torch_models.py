"""The workloads' models in PyTorch. The benchmark and the checks in tools/interop share them."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

TOKENS = 8000
LENGTH = 128

# PyTorch is not installed where the types are checked.
Module: Any = nn.Module


def sequence(**layers: Any) -> Any:
    return nn.Sequential(OrderedDict(layers))


def relu() -> Any:
    return nn.ReLU(inplace=True)


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Any:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def mlp() -> Any:
    return sequence(
        fc1=nn.Linear(784, 256),
        fc1_relu=relu(),
        fc2=nn.Linear(256, 128),
        fc2_relu=relu(),
        head=nn.Linear(128, 10),
    )


def lenet() -> Any:
    return sequence(
        conv1=nn.Conv2d(1, 6, 5, padding=2),
        conv1_relu=relu(),
        conv1_pool=nn.MaxPool2d(2),
        conv2=nn.Conv2d(6, 16, 5),
        conv2_relu=relu(),
        conv2_pool=nn.MaxPool2d(2),
        flatten=nn.Flatten(),
        fc1=nn.Linear(400, 120),
        fc1_relu=relu(),
        fc2=nn.Linear(120, 84),
        fc2_relu=relu(),
        head=nn.Linear(84, 10),
    )


def separable(inputs: int, outputs: int) -> Any:
    """Every widening but the first halves the image."""
    stride = 2 if 32 < inputs < outputs else 1
    return sequence(
        depthwise=conv(inputs, inputs, 3, stride, groups=inputs),
        depthwise_bn=nn.BatchNorm2d(inputs),
        depthwise_relu=relu(),
        pointwise=conv(inputs, outputs, 1),
        pointwise_bn=nn.BatchNorm2d(outputs),
        pointwise_relu=relu(),
    )


def mobilenet_v1() -> Any:
    widths = [32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]
    return sequence(
        stem=conv(3, 32, 3, stride=2),
        stem_bn=nn.BatchNorm2d(32),
        stem_relu=relu(),
        blocks=nn.Sequential(*map(separable, widths, widths[1:])),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        head=nn.Linear(1024, 1000),
    )


class Residual(Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = conv(inputs, outputs, 3, stride)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = conv(outputs, outputs, 3)
        self.bn2 = nn.BatchNorm2d(outputs)
        shortcut = [conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Any) -> Any:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18() -> Any:
    """Its parameters have torchvision's names."""

    def stage(inputs: int, outputs: int) -> Any:
        return nn.Sequential(Residual(inputs, outputs), Residual(outputs, outputs))

    return sequence(
        conv1=conv(3, 64, 7, stride=2),
        bn1=nn.BatchNorm2d(64),
        relu=relu(),
        maxpool=nn.MaxPool2d(3, 2, 1),
        layer1=stage(64, 64),
        layer2=stage(64, 128),
        layer3=stage(128, 256),
        layer4=stage(256, 512),
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Linear(512, 1000),
    )


class Transformer(Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, 256)
        self.positions = nn.Parameter(0.02 * torch.randn(LENGTH, 256))
        self.blocks = nn.Sequential()
        for _ in range(4):
            self.blocks.append(
                nn.TransformerEncoderLayer(
                    256, 4, 1024, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
                )
            )
        self.head = nn.Linear(256, 10)

    def forward(self, ids: Any) -> Any:
        return self.head(self.blocks(self.tokens(ids) + self.positions).mean(1))


MODELS: dict[str, Callable[[], Any]] = {
    "mlp": mlp,
    "lenet": lenet,
    "mobilenet_v1": mobilenet_v1,
    "resnet18": resnet18,
    "transformer": Transformer,
}


def make_model(name: str) -> Any:
    """A new module, with weights from PyTorch's generator."""
    return MODELS[name]()
