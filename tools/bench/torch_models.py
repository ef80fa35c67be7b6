"""The workloads' models in PyTorch. The benchmark and the checks in tools/interop share them."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from workloads import GPT2_TOKENS, T5_ANSWER_LENGTH, TOKENS, Array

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
    def __init__(
        self, length: int, width: int, heads: int, hidden: int, blocks: int, classes: int
    ) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, width)
        self.positions = nn.Embedding(length, width)
        nn.init.normal_(self.positions.weight, std=0.02)
        self.blocks = nn.Sequential()
        for _ in range(blocks):
            self.blocks.append(
                nn.TransformerEncoderLayer(
                    width, heads, hidden, 0.0, "gelu", batch_first=True, norm_first=True
                )
            )
        self.head = nn.Linear(width, classes)

    def forward(self, ids: Any) -> Any:
        return self.head(self.blocks(self.tokens(ids) + self.positions.weight).mean(1))


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> Any:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, groups), nn.BatchNorm2d(outputs))


def classifier(width: int, classes: int) -> list[Any]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


class Sum(Module):  # type: ignore[misc]
    def __init__(self, body: Any, shortcut: Any) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: Any) -> Any:
        return self.body(x).add_(self.shortcut(x))


def inverted_net() -> Any:
    """Inverted residual blocks, as in MobileNetV2 and EfficientNet."""

    def block(inputs: int, outputs: int, kernel: int, stride: int, activation: Any) -> Any:
        wide = 4 * inputs
        body = nn.Sequential(
            *(conv_norm(inputs, wide, 1), activation(inplace=True)),
            *(conv_norm(wide, wide, kernel, stride, groups=wide), activation(inplace=True)),
            conv_norm(wide, outputs, 1),
        )
        return Sum(body, nn.Identity()) if stride == 1 else body

    return nn.Sequential(
        *(conv_norm(3, 18, 3, stride=2), nn.ReLU6(inplace=True)),
        *(block(18, 26, 3, 2, nn.ReLU6), block(26, 26, 3, 1, nn.ReLU6)),
        *(block(26, 44, 5, 2, nn.SiLU), block(44, 44, 5, 1, nn.SiLU)),
        *(block(44, 84, 5, 2, nn.SiLU), block(84, 84, 5, 1, nn.SiLU)),
        *(conv_norm(84, 344, 1), nn.SiLU(inplace=True)),
        *classifier(344, 37),
    )


def bottleneck_net() -> Any:
    """Bottleneck blocks, as in ResNet-50; those of the middle stage are grouped, as in ResNeXt."""

    def block(inputs: int, width: int, stride: int = 1, groups: int = 1) -> Any:
        outputs = 3 * width
        body = nn.Sequential(
            *(conv_norm(inputs, width, 1), relu()),
            *(conv_norm(width, width, 3, stride, groups), relu()),
            conv_norm(width, outputs, 1),
        )
        shortcut = nn.Identity() if inputs == outputs else conv_norm(inputs, outputs, 1, stride)
        return nn.Sequential(Sum(body, shortcut), relu())

    return nn.Sequential(
        *(conv_norm(3, 40, 5, stride=2), relu(), nn.MaxPool2d(3, 2, 1)),
        *(block(40, 40), block(120, 40)),
        *(block(120, 72, stride=2, groups=3), block(216, 72, groups=3)),
        *(block(216, 136, stride=2), block(408, 136)),
        *classifier(408, 37),
    )


class SqueezeExcite(Module):  # type: ignore[misc]
    def __init__(self, width: int, narrow: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            *(nn.AdaptiveAvgPool2d(1), nn.Conv2d(width, narrow, 1), nn.SiLU(inplace=True)),
            *(nn.Conv2d(narrow, width, 1), nn.Sigmoid()),
        )

    def forward(self, x: Any) -> Any:
        return x * self.gate(x)


def mobile_net(activation: Any, *, excites: bool = False) -> Any:
    """Inverted residual blocks of the widths that MobileNetV3 and EfficientNet-B0 have."""

    def block(inputs: int, outputs: int, kernel: int, stride: int) -> Any:
        wide = 4 * inputs
        body = nn.Sequential(
            *(conv_norm(inputs, wide, 1), activation(inplace=True)),
            *(conv_norm(wide, wide, kernel, stride, groups=wide), activation(inplace=True)),
            SqueezeExcite(wide, inputs // 4) if excites else nn.Identity(),
            conv_norm(wide, outputs, 1),
        )
        return Sum(body, nn.Identity()) if inputs == outputs else body

    layers = [conv_norm(3, 16, 3, stride=2), activation(inplace=True)]
    for inputs, outputs, kernel in ((16, 24, 3), (24, 40, 5), (40, 80, 3), (80, 160, 5)):
        layers += [block(inputs, outputs, kernel, 2), block(outputs, outputs, kernel, 1)]
    layers += [conv_norm(160, 960, 1), activation(inplace=True)]
    return nn.Sequential(*layers, *classifier(960, 100))


class TextModel(Module):  # type: ignore[misc]
    """A model of transformers, from ids to scores. `arguments` makes its arguments from the ids."""

    def __init__(self, model: Any, arguments: Callable[[Any], dict[str, Any]]) -> None:
        super().__init__()
        self.model, self.arguments = model, arguments

    def forward(self, ids: Any) -> Any:
        return self.model(input_ids=ids, **self.arguments(ids)).logits


class ImageModel(Module):  # type: ignore[misc]
    """A model of transformers, from pixels to scores."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Any) -> Any:
        return self.model(pixel_values=pixels).logits


def padding_mask(ids: Any) -> dict[str, Any]:
    return {"attention_mask": (ids != 0).long()}


# The next five have the sizes of the published models, and random weights. They import
# transformers themselves, which would otherwise add to every peer's time and memory.
def bert_base() -> Any:
    from transformers import BertConfig, BertForSequenceClassification

    return TextModel(BertForSequenceClassification(BertConfig()), padding_mask)


def vit_base() -> Any:
    from transformers import ViTConfig, ViTForImageClassification

    return ImageModel(ViTForImageClassification(ViTConfig(num_labels=10)))


def distilbert() -> Any:
    from transformers import DistilBertConfig, DistilBertForSequenceClassification

    return TextModel(DistilBertForSequenceClassification(DistilBertConfig()), padding_mask)


def distilgpt2() -> Any:
    from transformers import GPT2Config, GPT2LMHeadModel

    return TextModel(GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False)), padding_mask)


def t5_small() -> Any:
    from transformers import T5Config, T5ForConditionalGeneration

    return TextModel(
        T5ForConditionalGeneration(T5Config(use_cache=False)),
        lambda ids: {**padding_mask(ids), "decoder_input_ids": ids[:, :T5_ANSWER_LENGTH]},
    )


def tied_output() -> Any:
    """Nearly all of its step is the output layer, whose weight is the table of embeddings."""
    model = sequence(
        tokens=nn.Embedding(GPT2_TOKENS, 256),
        hidden=nn.Linear(256, 256),
        head=nn.Linear(256, GPT2_TOKENS, bias=False),
    )
    nn.init.normal_(model.tokens.weight, std=0.02)
    model.head.weight = model.tokens.weight
    return model


MODELS: dict[str, Callable[[], Any]] = {
    "mlp": mlp,
    "lenet": lenet,
    "mobilenet_v1": mobilenet_v1,
    "resnet18": resnet18,
    "transformer": lambda: Transformer(LENGTH, 256, heads=4, hidden=1024, blocks=4, classes=10),
    "inverted_net": inverted_net,
    "bottleneck_net": bottleneck_net,
    "narrow_transformer": lambda: Transformer(77, 200, heads=5, hidden=680, blocks=3, classes=37),
    "hard_swish_net": lambda: mobile_net(nn.Hardswish),
    "silu_net": lambda: mobile_net(nn.SiLU),
    "squeeze_excite_net": lambda: mobile_net(nn.SiLU, excites=True),
    "bert_base": bert_base,
    "vit_base": vit_base,
    "distilbert": distilbert,
    "distilgpt2": distilgpt2,
    "t5_small": t5_small,
    "tied_output": tied_output,
}


def make_model(name: str) -> Any:
    """A new module, with weights from PyTorch's generator."""
    return MODELS[name]()


def used_model(name: str, rows: Array) -> Any:
    """Like a trained one, it has real statistics, and no equal tensors for an exporter to merge."""
    torch.manual_seed(1)
    model = make_model(name)
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
        for norm in norms:
            # With half of its ReLUs off, a deep random network is chaotic: PyTorch's own float32
            # and float64 losses would differ by 1e-3 within four steps.
            norm.bias += 1
            norm.momentum = 1.0
        model(torch.from_numpy(rows))
    for norm in norms:
        norm.momentum = 0.1
    return model.eval()
