"""Writes fixtures/: a random PEFT adapter for each tiny decoder and for one encoder.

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
from safetensors.torch import save_file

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


def base_of(name: str) -> Path:
    return MODELS / ("fixtures" if name == ENCODER else "decoders/fixtures") / name


def adapted(name: str) -> Any:
    """B is random too, so that the adapter changes the results from the start."""
    if name == ENCODER:
        base = hf.BertForSequenceClassification.from_pretrained(base_of(name), num_labels=LABELS)
    else:
        base = hf.AutoModelForCausalLM.from_pretrained(base_of(name), dtype=torch.float32)
    task = "SEQ_CLS" if name == ENCODER else "CAUSAL_LM"
    model = peft.get_peft_model(base, peft.LoraConfig(task_type=task, **CASES[name]))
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
    for name in CASES:
        torch.manual_seed(len(name))
        model = adapted(name)
        save(model, name)
        save_file(expected_of(model, name), FIXTURES / f"{name}.safetensors")


if __name__ == "__main__":
    main()
