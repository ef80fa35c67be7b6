"""Tiny, randomly initialised versions of architectures from timm and transformers.

Each takes one input and gives a score for each of CLASSES classes. None has dropout, so that its
training is the same in any tool.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import timm.models
import torch
import transformers
from numpy.typing import NDArray

# TorchScript cannot trace the flags that some of timm's models give to fused attention.
timm.layers.set_fused_attn(False)

CLASSES = 5
TOKENS = 40
LENGTH = 12
IMAGE = (3, 32, 32)


@dataclass(frozen=True)
class Architecture:
    make: Callable[[], Any]
    # The shape of a row of floats. Without one, a row is LENGTH token ids.
    row_shape: tuple[int, ...] | None = None

    def rows(self, count: int) -> NDArray[Any]:
        random = np.random.default_rng(1)
        if self.row_shape is None:
            return random.integers(3, TOKENS, (count, LENGTH))  # The lowest ids are special.
        return random.standard_normal((count, *self.row_shape), np.float32)


class Scores(torch.nn.Module):  # type: ignore[misc,unused-ignore]
    """A model from transformers, reduced to one input and one output."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Any) -> Any:
        more = {}
        if self.net.main_input_name == "input_ids":
            # Without a mask, transformers looks for packed rows, which TorchScript cannot export.
            more["attention_mask"] = (x > 0).long()
            if self.net.config.is_encoder_decoder:
                more["decoder_input_ids"] = x[:, :6]
                more["decoder_attention_mask"] = (x[:, :6] > 0).long()
        logits = self.net(x, **more).logits
        # A language model scores each position. Its first few words stand for the classes.
        return logits.mean(1)[:, :CLASSES] if logits.dim() == 3 else logits


def from_transformers(
    name: str, row_shape: tuple[int, ...] | None = None, **settings: Any
) -> Architecture:
    def make() -> Any:
        model_class = getattr(transformers, name)
        config = model_class.config_class(num_labels=CLASSES, **settings)
        config.use_cache = False
        for key, value in config.to_dict().items():
            if "drop" in key and isinstance(value, float):
                setattr(config, key, 0.0)
        return Scores(model_class(config))

    return Architecture(make, row_shape)


def from_timm(make: Callable[..., Any], **settings: Any) -> Architecture:
    return Architecture(lambda: make(num_classes=CLASSES, **settings), IMAGE)


def nfnet(num_classes: int) -> Any:
    config = timm.models.nfnet.NfCfg(
        depths=(1, 1),
        channels=(16, 32),
        stem_type="3x3",
        stem_chs=8,
        bottle_ratio=0.5,
        skipinit=True,
        act_layer="gelu",
        attn_layer="se",
        attn_kwargs={"rd_ratio": 0.5},
    )
    return timm.models.NormFreeNet(config, num_classes=num_classes)


def efficientnet(num_classes: int) -> Any:
    blocks = [["ds_r1_k3_s1_e1_c8_se0.25"], ["ir_r2_k3_s2_e2_c16_se0.25"]]
    decoded = timm.models.efficientnet.decode_arch_def(blocks)
    return timm.models.EfficientNet(decoded, num_classes, num_features=32, stem_size=8)


ENCODER: dict[str, Any] = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
TEXT: dict[str, Any] = {"vocab_size": TOKENS, "bos_token_id": 1, "eos_token_id": 2}
GPT: dict[str, Any] = {**TEXT, "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32}
TRANSLATOR: dict[str, Any] = {
    **TEXT,
    "pad_token_id": 0,
    "decoder_start_token_id": 1,
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "decoder_ffn_dim": 24,
}
PATCHES: dict[str, Any] = {"img_size": 32, "patch_size": 8, "embed_dim": 16, "num_heads": 2}
WINDOWS: dict[str, Any] = {
    "img_size": 32,
    "embed_dim": 8,
    "depths": (2, 1),
    "num_heads": (2, 2),
    "window_size": 4,
    "drop_path_rate": 0.0,
}

# The comments say what makes each one's weights hard to tell from its constants.
ARCHITECTURES = {
    # Batch norm's statistics.
    "efficientnet": from_timm(efficientnet),
    # Filters that are standardised before use. NFNet also has gains that are one number.
    "nfnet": from_timm(nfnet),
    "bit": from_timm(
        timm.models.ResNetV2,
        layers=(1, 1),
        channels=(32, 64),
        stem_chs=8,
        conv_layer=timm.layers.StdConv2d,
        norm_layer=partial(timm.layers.GroupNormAct, num_groups=2),
    ),
    # A learned scale for each channel.
    "convnext": from_timm(timm.models.ConvNeXt, depths=(1, 1, 1, 1), dims=(8, 8, 16, 16)),
    # A class token, and learned positions.
    "vit": from_timm(timm.models.VisionTransformer, depth=2, **PATCHES),
    # Rotary tables that are stored, and a bias of which one third is fixed at zero.
    "eva": from_timm(timm.models.Eva, depth=2, use_rot_pos_emb=True, **PATCHES),
    # Sinusoids of the positions that pass through a learned layer, and a learned temperature.
    "xcit": from_timm(timm.models.Xcit, depth=1, cls_attn_layers=1, **PATCHES),
    # A learned table of relative positions beside a fixed mask.
    "swin": from_timm(timm.models.SwinTransformer, **WINDOWS),
    # A small network whose input is a fixed table of coordinates.
    "swin_v2": from_timm(timm.models.SwinTransformerV2, **WINDOWS),
    # An activation with a learned scale and bias, each one number.
    "metaformer": from_timm(timm.models.MetaFormer, depths=(1, 1), dims=(8, 16)),
    "bert": from_transformers(
        "BertForSequenceClassification", max_position_embeddings=32, **TEXT, **ENCODER
    ),
    # One layer that is called twice.
    "albert": from_transformers(
        "AlbertForSequenceClassification",
        embedding_size=8,
        max_position_embeddings=32,
        **TEXT,
        **ENCODER,
    ),
    # The last layer shares the embedding table.
    "gpt2": from_transformers("GPT2LMHeadModel", **GPT),
    # Rotary frequencies. Gemma also scales by one plus its norms' weights.
    "llama": from_transformers("LlamaForCausalLM", num_key_value_heads=1, **TEXT, **ENCODER),
    "gemma": from_transformers(
        "GemmaForCausalLM", num_key_value_heads=1, head_dim=8, **TEXT, **ENCODER
    ),
    # A stored table of rotations.
    "gptj": from_transformers("GPTJForCausalLM", rotary_dim=4, **GPT),
    # Fixed slopes that multiply the positions.
    "bloom": from_transformers("BloomForCausalLM", hidden_size=16, n_layer=2, n_head=2, **TEXT),
    # A learned table that positions alone index, and that all layers share.
    "mpnet": from_transformers(
        "MPNetForSequenceClassification", max_position_embeddings=32, **TEXT, **ENCODER
    ),
    # Stored sinusoidal tables.
    "marian": from_transformers("MarianMTModel", max_position_embeddings=32, **TRANSLATOR),
    "whisper": from_transformers(
        "WhisperForAudioClassification",
        (8, 24),
        num_mel_bins=8,
        max_source_positions=12,
        classifier_proj_size=8,
        **TRANSLATOR,
    ),
    # A filter with weight norm.
    "wav2vec2": from_transformers(
        "Wav2Vec2ForSequenceClassification",
        (200,),
        conv_dim=(8, 8),
        conv_stride=(5, 2),
        conv_kernel=(10, 3),
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        classifier_proj_size=8,
        mask_time_prob=0.0,
        **ENCODER,
    ),
    # Learned positions that are interpolated to the image's size.
    "dinov2": from_transformers(
        "Dinov2ForImageClassification", IMAGE, image_size=48, patch_size=8, **ENCODER
    ),
}

# With its defaults, each exporter folds some parameters of these into tensors that train
# differently, so the file no longer holds the model that PyTorch would train.
FOLDED_BY = {
    "torchscript": {"efficientnet", "nfnet", "xcit"},
    "dynamo": {
        "efficientnet",
        "nfnet",
        "xcit",
        "bit",
        "eva",
        "swin",
        "swin_v2",
        "mpnet",
        "wav2vec2",
        "dinov2",
    },
}
