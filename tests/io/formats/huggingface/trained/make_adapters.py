"""Writes fixtures/: a random PEFT adapter for each tiny decoder and for some encoders.

Run it with the Python of `./dev interop`. Beside each folder is NAME.safetensors, with a batch, the
logits that PEFT gives for it, and the losses of three steps of AdamW.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = Path(__file__).parent.parent
ROWS, LENGTH, STEPS, RATE, LABELS = 2, 8, 3, 0.01, 3
ENCODER = "bert_body"
EVERY_LAYER = {"r": 2, "lora_alpha": 3, "target_modules": "all-linear"}
CASES: dict[str, dict[str, Any]] = {
    "llama": EVERY_LAYER,
    "mistral": {**EVERY_LAYER, "r": 4, "use_rslora": True},
    "qwen2": {**EVERY_LAYER, "target_modules": ["q_proj", "v_proj"]},
    "qwen3": EVERY_LAYER,
    "gemma3": EVERY_LAYER,
    "gpt2": {**EVERY_LAYER, "fan_in_fan_out": True},
    ENCODER: EVERY_LAYER,
}
# transformers names the modules of these otherwise than their weights. They have no losses here.
IMAGE_MODELS = ["vit", "dinov2"]


def base_of(name: str) -> Path:
    return MODELS / ("fixtures" if name in (ENCODER, *IMAGE_MODELS) else "decoders/fixtures") / name


def adapted(name: str) -> Any:
    """B is random too, so that the adapter changes the results from the start."""
    if name == ENCODER:
        base = hf.BertForSequenceClassification.from_pretrained(base_of(name), num_labels=LABELS)
        config = peft.LoraConfig(task_type="SEQ_CLS", **CASES[name])
    elif name in IMAGE_MODELS:
        base = hf.AutoModelForImageClassification.from_pretrained(
            base_of(name), dtype=torch.float32
        )
        config = peft.LoraConfig(modules_to_save=["classifier"], **EVERY_LAYER)
    else:
        base = hf.AutoModelForCausalLM.from_pretrained(base_of(name), dtype=torch.float32)
        config = peft.LoraConfig(task_type="CAUSAL_LM", **CASES[name])
    model = peft.get_peft_model(base, config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data.normal_(0, 0.2)
    return model


def save(model: Any, name: str) -> None:
    folder = FIXTURES / name
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder)
    (folder / "README.md").unlink()
    config = json.loads((folder / "adapter_config.json").read_text())
    config["base_model_name_or_path"] = os.path.relpath(base_of(name), folder)
    config["target_modules"].sort()
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")


def expected_of(model: Any, name: str) -> dict[str, torch.Tensor]:
    if name in IMAGE_MODELS:
        pixels = load_file(f"{base_of(name)}.safetensors")["pixel_values"][:1].clone()
        with torch.no_grad():
            return {"pixel_values": pixels, "logits": model.eval()(pixel_values=pixels).logits}
    ids = torch.randint(4, 29, (ROWS, LENGTH))
    batch = {
        "input_ids": ids,
        "labels": torch.randint(LABELS, (ROWS,)) if name == ENCODER else ids.clone(),
    }
    with torch.no_grad():
        logits = model.eval()(input_ids=ids).logits
    trained = [weight for weight in model.train().parameters() if weight.requires_grad]
    # Gradients that are 0 but for rounding would move their weights under a tiny epsilon.
    optimizer = torch.optim.AdamW(trained, lr=RATE, eps=1e-3)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(model(**batch).loss)
        losses[-1].backward()
        optimizer.step()
    return {**batch, "logits": logits, "losses": torch.stack(losses).detach()}


def main() -> None:
    for name in [*CASES, *IMAGE_MODELS]:
        torch.manual_seed(len(name))
        model = adapted(name)
        save(model, name)
        save_file(expected_of(model, name), FIXTURES / f"{name}.safetensors")


if __name__ == "__main__":
    main()
