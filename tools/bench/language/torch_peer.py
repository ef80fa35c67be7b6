"""Runs PyTorch once, and prints JSON: torch_peer TASK PRECISION MODEL THREADS ARGUMENT...

lora FOLDER STEPS            trains on FOLDER's data, from its adapter
generation PROMPT ANSWER     reads that many tokens, and then decodes that many after one
"""

import json
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import peft
import torch
import transformers
from peer import peak_rss_mb
from safetensors.torch import load_file

from .setting import ALPHA, LEARNING_RATE, RANK


def train(base: Any, precision: str, folder: Path, steps: int) -> dict[str, Any]:
    """In bfloat16 the adapter is bfloat16 too. Under autocast all weights are float32."""
    config = peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules="all-linear")
    model = peft.get_peft_model(base, config, autocast_adapter_dtype=False).train()
    for name, value in load_file(folder / "adapter.safetensors").items():
        base.get_parameter(name.replace(".weight", ".default.weight")).data.copy_(value)
    ids = load_file(folder / "data.safetensors")["input_ids"]
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, LEARNING_RATE, fused=True)
    losses, seconds = [], []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
            loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - start)
    return {"tokens_per_s": ids.numel() / median(seconds[1:]), "first_losses": losses}


def generate(model: Any, prompt_tokens: int, answer_tokens: int) -> dict[str, Any]:
    def seconds(prompt: int, answer: int) -> float:
        ids, start = torch.arange(100, 100 + prompt)[None], time.perf_counter()
        limits = {"min_new_tokens": answer, "max_new_tokens": answer}
        model.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, **limits)
        return time.perf_counter() - start

    seconds(prompt_tokens, 2)  # A warm-up.
    return {
        "prompt": prompt_tokens / seconds(prompt_tokens, 1),
        "decoding": answer_tokens / seconds(1, answer_tokens),
    }


def main() -> None:
    task, precision, folder, threads, first, second = sys.argv[1:]
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    if task == "lora":
        result = train(model, precision, Path(first), int(second))
    else:
        result = generate(model, int(first), int(second))
    versions = ", ".join(f"{one.__name__} {one.__version__}" for one in (torch, transformers, peft))
    print(json.dumps({**result, "peak_rss_mb": peak_rss_mb(), "versions": versions}))


if __name__ == "__main__":
    main()
