"""What the parts share: the model, its sizes, the machine's limits, and how a peer is started."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from processes import KEEP_MEMORY, Failure, Options, fma_peak, log

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
RANK, ALPHA, LEARNING_RATE = 16, 32, 2e-4


@dataclass(frozen=True)
class LlamaShape:
    config: dict[str, Any]  # As in config.json.

    def linear_layers(self) -> dict[str, tuple[int, int]]:
        """The outputs and the inputs of each but the head, by its name."""
        width, hidden = self.config["hidden_size"], self.config["intermediate_size"]
        keys = width // self.config["num_attention_heads"] * self.config["num_key_value_heads"]
        sizes = {
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, width),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }
        layers = range(self.config["num_hidden_layers"])
        return {f"model.layers.{i}.{name}": size for i in layers for name, size in sizes.items()}

    def _linear_flops(self) -> float:
        return 2.0 * sum(rows * columns for rows, columns in self.linear_layers().values())

    def _attention_flops(self, length: int) -> float:
        """A token sees half of its row on average, and has two products with each of those."""
        return 2.0 * length * int(self.config["hidden_size"] * self.config["num_hidden_layers"])

    def prompt_flops(self, length: int) -> float:
        """For each token of a prompt. Only the last one needs the head."""
        return self._linear_flops() + self._attention_flops(length)

    def lora_flops(self, length: int) -> float:
        """For each trained token. A frozen weight has one product backward, and any other two."""
        head = 2.0 * int(self.config["vocab_size"] * self.config["hidden_size"])
        adapters = 2.0 * RANK * sum(map(sum, self.linear_layers().values()))
        return 2 * (self._linear_flops() + head) + 3 * (adapters + self._attention_flops(length))


@dataclass(frozen=True)
class Setting:
    name: str  # On the hub.
    options: Options
    llama: Path | None  # The folder of llama.cpp's programs.
    scratch: Path

    @cached_property
    def model(self) -> Path:
        wanted = ["config.json", "generation_config.json", "*token*.json", "model.safetensors"]
        return Path(snapshot_download(self.name, allow_patterns=wanted))

    @property
    def shape(self) -> LlamaShape:
        return LlamaShape(json.loads((self.model / "config.json").read_text()))

    @property
    def has_bfloat16(self) -> bool:
        return "bf16" in Path("/proc/cpuinfo").read_text()

    def limits(self) -> tuple[float, float]:
        """Operations, and bytes read, in a second. The bfloat16 instruction doubles the first."""
        peak = fma_peak(self.options)
        return 1e9 * peak["gflops"] * (2 if self.has_bfloat16 else 1), 1e9 * peak["read_gb_per_s"]

    def run_peer(self, task: str, setup: str, *arguments: object) -> Any:
        """Runs torch_peer.py to its end. A set-up is a precision, and perhaps +default_malloc."""
        log(f"{task}: PyTorch, {setup}")
        words = (task, setup.split("+")[0], self.model, self.options.threads, *arguments)
        command = [sys.executable, "-m", "language.torch_peer", *map(str, words)]
        return json.loads(output_of(command, {} if "default_malloc" in setup else KEEP_MEMORY))

    def write_job(self, model: Path, rows: int) -> Path:
        """A config that trains LoRA on all of data.safetensors, which has that many rows."""
        job = {
            "model": {"import": str(model), "lora": {"rank": RANK, "alpha": ALPHA}},
            "data": {"train": "data.safetensors", "batch_size": rows, "shuffle": False},
            "optimizer": {"type": "adamw", "learning_rate": LEARNING_RATE},
        }
        path = self.scratch / "job.json"
        path.write_text(json.dumps(job))
        return path


def output_of(command: list[str], environment: dict[str, str]) -> str:
    done = subprocess.run(
        command,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout
