"""Writes fixtures/: tiny random models with unusual settings, and what transformers gives for them.

Run it with the Python of `./dev interop`. Beside each folder is NAME.safetensors, with a batch, the
outputs, each weight's gradient and the losses of three steps of AdamW.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).parent / "fixtures"
ROWS, STEPS, RATE = 3, 3, 0.01
VOCABULARY = (
    "[PAD] [UNK] [CLS] [SEP] [MASK] . , the a is in from red green blue cat dog bird ##s ann bob "
    "oslo rome lives good bad very not and"
)
WORDS = VOCABULARY.split()

NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
SIZES = {"hidden_size": 12, "num_attention_heads": 3, "num_hidden_layers": 2}
TEXT = {**NO_DROPOUT, **SIZES, "vocab_size": len(WORDS), "intermediate_size": 10}
SHORT = {**TEXT, "max_position_embeddings": 24, "layer_norm_eps": 0.01}
STAGES = {"hidden_sizes": [4, 8], "depths": [1, 2], "num_labels": 3}


@dataclass(frozen=True)
class Case:
    model: str  # The class in transformers.
    config: dict[str, Any]
    row: tuple[int, ...] = (7,)  # The shape of a row of the main input.
    dtype: torch.dtype = torch.float32
    saving: dict[str, Any] = field(default_factory=dict)


CASES = {
    "bert": Case(
        "BertForSequenceClassification",
        {
            **SHORT,
            "hidden_act": "gelu_new",
            "type_vocab_size": 3,
            "id2label": {0: "RED", 1: "GREEN", 2: "BLUE"},
        },
        saving={"max_shard_size": "4KB"},
    ),
    "bert_body": Case("BertModel", {**SHORT, "hidden_size": 16, "num_attention_heads": 2}),
    "distilbert": Case(
        "DistilBertForTokenClassification",
        {
            "vocab_size": len(WORDS),
            "dim": 12,
            "n_heads": 2,
            "n_layers": 2,
            "hidden_dim": 7,
            "max_position_embeddings": 9,
            "activation": "relu",
            "sinusoidal_pos_embds": True,
            "dropout": 0.0,
            "attention_dropout": 0.0,
            "num_labels": 4,
        },
        dtype=torch.float16,
    ),
    "roberta": Case(
        "RobertaForSequenceClassification",
        {**SHORT, "pad_token_id": 3, "type_vocab_size": 1, "hidden_act": "silu", "num_labels": 1},
        dtype=torch.bfloat16,
    ),
    "xlm_roberta": Case("XLMRobertaForTokenClassification", {**SHORT, "num_labels": 3}),
    "ernie": Case(
        "ErnieForSequenceClassification",
        {**SHORT, "use_task_id": True, "type_vocab_size": 4, "hidden_act": "quick_gelu"},
    ),
    "mpnet": Case(
        "MPNetForSequenceClassification",
        {**TEXT, "hidden_size": 6, "max_position_embeddings": 142, "num_labels": 3},
        row=(140,),
    ),
    "vit": Case(
        "ViTForImageClassification",
        {
            **NO_DROPOUT,
            **SIZES,
            "intermediate_size": 9,
            "image_size": [8, 12],
            "patch_size": [2, 4],
            "num_channels": 1,
            "qkv_bias": False,
        },
        row=(1, 8, 12),
    ),
    "dinov2": Case(
        "Dinov2ForImageClassification",
        {**NO_DROPOUT, **SIZES, "image_size": 15, "patch_size": 3, "mlp_ratio": 1},
        row=(3, 9, 21),
    ),
    "dinov2_gated": Case(
        "Dinov2ForImageClassification",
        {**SIZES, "image_size": 4, "patch_size": 2, "mlp_ratio": 2, "use_swiglu_ffn": True},
        row=(3, 4, 4),
    ),
    "resnet": Case(
        "ResNetForImageClassification",
        {**STAGES, "embedding_size": 4, "layer_type": "basic"},
        row=(3, 16, 16),
    ),
    "resnet_bottleneck": Case(
        "ResNetForImageClassification",
        {
            **STAGES,
            "hidden_sizes": [8, 12],
            "embedding_size": 3,
            "hidden_act": "silu",
            "downsample_in_first_stage": True,
            "downsample_in_bottleneck": True,
        },
        row=(3, 33, 40),
    ),
    "convnext": Case(
        "ConvNextForImageClassification",
        {**STAGES, "num_stages": 2, "patch_size": 3, "layer_norm_eps": 0.01},
        row=(3, 14, 12),
    ),
}


def make_model(case: Case) -> Any:
    """All weights are random, so that no bias or scale can be left out unnoticed."""
    model_class = getattr(hf, case.model)
    model = model_class(model_class.config_class(**case.config))
    for name, value in model.state_dict().items():
        if value.is_floating_point():
            value.normal_(1 if value.ndim == 1 and name.endswith("weight") else 0, 0.3)
        if "word_embeddings" in name:
            value.normal_(0, 2)  # So that a text's words show in its features, and can be learned.
        if name.endswith("running_var"):
            value.uniform_(0.5, 2)
    return model


def make_batch(case: Case, config: Any) -> dict[str, torch.Tensor]:
    if len(case.row) == 3:
        return {"pixel_values": torch.randn(ROWS, *case.row)}
    mask = torch.ones(ROWS, *case.row, dtype=torch.int64)
    mask[1, -2:] = mask[2, :3] = 0
    ids = torch.where(mask == 1, torch.randint(5, len(WORDS), mask.shape), config.pad_token_id)
    ids[0, 2] = config.pad_token_id  # Padding that is not masked is read, but not trained.
    batch = {"input_ids": ids, "attention_mask": mask}
    if config.model_type in ("bert", "ernie"):
        batch["token_type_ids"] = torch.randint(config.type_vocab_size, mask.shape)
    return batch


def make_labels(logits: torch.Tensor, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    if logits.shape[-1] == 1:
        return torch.randn(ROWS)
    labels = torch.randint(logits.shape[-1], logits.shape[:-1])
    return labels if labels.ndim == 1 else torch.where(batch["attention_mask"] == 1, labels, -100)


def gradients_by_stored_name(model: Any, folder: Path) -> dict[str, torch.Tensor]:
    """transformers renames some weights when it saves them, so this saves the gradients too."""
    copy = type(model).from_pretrained(folder, dtype=torch.float32)
    for ours, theirs in zip(copy.parameters(), model.parameters(), strict=True):
        ours.data = torch.zeros_like(ours) if theirs.grad is None else theirs.grad.clone()
    with tempfile.TemporaryDirectory() as scratch:
        copy.save_pretrained(scratch)
        stored = load_file(Path(scratch, "model.safetensors"))
    not_learned = ("running_mean", "running_var", "num_batches_tracked", "mask_token")
    return {f"gradient.{n}": v.clone() for n, v in stored.items() if not n.endswith(not_learned)}


def write_case(name: str, case: Case) -> None:
    folder = FIXTURES / name
    make_model(case).to(case.dtype).save_pretrained(folder, **case.saving)
    model = getattr(hf, case.model).from_pretrained(folder, dtype=torch.float32).eval()
    batch = make_batch(case, model.config)
    with torch.no_grad():
        outputs = dict(model(**batch))
    expected = {**batch, **{f"output.{key}": value for key, value in outputs.items()}}
    if "logits" in outputs:
        expected["label"] = make_labels(outputs["logits"], batch)
        # Gradients that are 0 but for rounding would move their weights under a tiny epsilon.
        optimizer = torch.optim.AdamW(model.train().parameters(), lr=RATE, eps=1e-3)
        losses = []
        for step in range(STEPS):
            optimizer.zero_grad()
            losses.append(model(**batch, labels=expected["label"]).loss)
            losses[-1].backward()
            if step == 0:
                expected |= gradients_by_stored_name(model, folder)
            optimizer.step()
        expected["losses"] = torch.stack(losses).detach()
    save_file({n: v.contiguous() for n, v in expected.items()}, FIXTURES / f"{name}.safetensors")


def main() -> None:
    shutil.rmtree(FIXTURES, ignore_errors=True)
    for name, case in CASES.items():
        torch.manual_seed(len(name))
        write_case(name, case)
    for name in ("bert", "bert_body"):
        (FIXTURES / name / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    images = {"size": 16, "crop_pct": 0.8, "image_mean": [0.5, 0.4, 0.3], "image_std": 0.25}
    (FIXTURES / "resnet" / "preprocessor_config.json").write_text(json.dumps(images) + "\n")


if __name__ == "__main__":
    main()
