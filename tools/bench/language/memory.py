"""The peak memory of a whole `scull train` of LoRA, for a model of Llama-3.2-1B's shape."""

import json
import math
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
from processes import BIN, Failure, log
from results import Result, print_table, verdict
from safetensors.numpy import save_file

from .setting import LlamaShape, Setting

LENGTH = 1024
TARGETS_GB = {16: 4, 4: 2}  # By the weights' bits.
LIMIT_MB = 1900  # For a last run at 4 bits, which recomputes to stay under 2 GB.
CONFIG: dict[str, Any] = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": True,
}


def bfloat16_bytes(values: Any) -> bytes:
    return bytes((np.asarray(values, "<f4").view("<u4") >> 16).astype("<u2"))


def write_random_model(folder: Path) -> None:
    """Repeats one run of random values, so that this process stays small and the writing quick."""
    width = CONFIG["hidden_size"]
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens": (CONFIG["vocab_size"], width)}
    shapes |= LlamaShape(CONFIG).linear_layers()
    for layer in range(CONFIG["num_hidden_layers"]):
        for norm in ("input_layernorm", "post_attention_layernorm"):
            shapes[f"model.layers.{layer}.{norm}"] = (width,)
    shapes["model.norm"] = (width,)
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    noise = bfloat16_bytes(np.random.default_rng(0).normal(0, 0.02, 1_000_003))

    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for shape in shapes.values():
            values = noise if len(shape) == 2 else bfloat16_bytes(np.ones(width))
            for left in range(2 * math.prod(shape), 0, -len(values)):
                file.write(values[:left])


def train(setting: Setting, job: Path, bits: int, limit_mb: int = 0) -> Result:
    """One step, its checkpoint and the export. The peak counts the pages of the mapped weights."""
    log(f"memory: {bits} bits")
    folder = setting.scratch / f"out{bits}_{limit_mb}"
    keys = ["run.max_steps=1", f"run.model_dir={folder}", f"run.memory_limit_mb={limit_mb}"]
    keys += [f"model.weight_bits={bits}"] if bits != 16 else []
    flags = ["--precision=bfloat16", f"--threads={setting.options.threads}"]
    output, start = setting.scratch / "scull.log", time.monotonic()
    with output.open("w") as file:
        command = [str(BIN / "scull"), "train", str(job), *keys, *flags]
        process = subprocess.Popen(command, stdout=file, stderr=file)
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise Failure(f"{' '.join(command)} failed:\n{output.read_text()}")
    return {
        "bits": bits,
        "limit_mb": limit_mb,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
        "seconds": time.monotonic() - start,
        "tokens_per_s": json.loads((folder / "metrics.jsonl").read_text())["tokens_per_s"],
    }


def measure(setting: Setting) -> Result:
    write_random_model(setting.scratch / "model")
    ids = np.random.default_rng(0).integers(CONFIG["vocab_size"], size=(1, LENGTH))
    save_file({"input_ids": ids}, setting.scratch / "data.safetensors")
    job = setting.write_job(setting.scratch / "model", rows=1)
    rows = [train(setting, job, bits) for bits in TARGETS_GB]
    return {"rows": [*rows, train(setting, job, 4, LIMIT_MB)]}


def print_result(result: Result) -> None:
    print(f"\n### LoRA on {LENGTH} tokens in bfloat16, for Llama-3.2-1B's shape")
    rows = []
    for row in result["rows"]:
        target = TARGETS_GB[row["bits"]]
        met = verdict(target, row["peak_gb"] <= target)
        speed = (f"{row['tokens_per_s']:.0f}", f"{row['seconds']:.0f}")
        rows.append((row["bits"], row["limit_mb"] or "", f"{row['peak_gb']:.2f}", met, *speed))
    memory = ("bits", "run.memory_limit_mb", "peak memory, GB", "target")
    print_table((*memory, "tokens a second", "seconds to load, step and export"), rows)
