"""A step of LoRA on every linear layer but the head, beside PyTorch with PEFT.

Both sides start from one adapter and repeat one batch, so their first losses must agree.
"""

from statistics import median
from typing import Any

import numpy as np
from processes import Failure, log, scull_bench
from results import Result, print_table, ratios, spread, verdict
from safetensors.numpy import save_file

from .setting import RANK, Setting

ROWS, LENGTH = 4, 256
STEPS = 3  # Of a peer. All are checked, and the first is not timed.
FLOAT32_TOLERANCE, BFLOAT16_TOLERANCE = 1e-3, 2e-2  # As for the other workloads.
SPEED_TARGET, MEMORY_TARGET = 1.5, 3


def write_inputs(setting: Setting) -> None:
    random, shape = np.random.default_rng(0), setting.shape
    ids = random.integers(shape.config["vocab_size"], size=(ROWS, LENGTH))
    save_file({"input_ids": ids}, setting.scratch / "data.safetensors")
    adapter = {
        f"{name}.lora_A.weight": (random.uniform(-1, 1, (RANK, inputs)) / inputs**0.5).astype("f4")
        for name, (_, inputs) in shape.linear_layers().items()
    }
    save_file(adapter, setting.scratch / "adapter.safetensors")


def run_scull(setting: Setting, precision: str) -> Any:
    log(f"lora: Scull, {precision}")
    return scull_bench(
        setting.options,
        setting.write_job(setting.model, ROWS),
        f"--weights={setting.scratch / 'adapter.safetensors'}",
        f"--precision={precision}",
        f"--threads={setting.options.threads}",
        f"--losses={STEPS}",
        f"--steps={STEPS - 1}",
    )


def measure(setting: Setting) -> Result:
    write_inputs(setting)
    ours = {"float32": [run_scull(setting, "float32")]}
    expected = ours["float32"][0]["first_losses"]

    def checked(side: str, setup: str, run: Any) -> Any:
        tolerance = FLOAT32_TOLERANCE if setup.startswith("float32") else BFLOAT16_TOLERANCE
        if not np.allclose(run["first_losses"], expected, rtol=tolerance, atol=0):
            raise Failure(f"{side} in {setup} has the losses {run['first_losses']}, not {expected}")
        return run

    def run_peer(setup: str) -> Any:
        return checked("PEFT", setup, setting.run_peer("lora", setup, setting.scratch, STEPS))

    # Without the instruction, PyTorch takes many times as long in bfloat16 as in float32.
    precisions = ("float32", "autocast", "bfloat16") if setting.has_bfloat16 else ("float32",)
    setups = [precision + malloc for precision in precisions for malloc in ("+default_malloc", "")]
    theirs = {setup: [run_peer(setup)] for setup in setups}
    fastest = max(setups, key=lambda setup: theirs[setup][0]["tokens_per_s"])

    own = "bfloat16" if setting.has_bfloat16 else "float32"
    ours[own], theirs[fastest], limits = [], [], []
    for _ in range(setting.options.rounds):
        limits.append(setting.limits()[0] / setting.shape.lora_flops(LENGTH))
        ours[own].append(checked("Scull", own, run_scull(setting, own)))
        theirs[fastest].append(run_peer(fastest))

    def summary(runs: list[Any]) -> Result:
        return {
            "tokens_per_s": [run["tokens_per_s"] for run in runs],
            "memory_mb": max(run["peak_rss_mb"] for run in runs),
            "first_losses": runs[0]["first_losses"],
        }

    return {
        "scull": {precision: summary(runs) for precision, runs in ours.items()},
        "peft": {setup: summary(runs) for setup, runs in theirs.items()},
        "compared": [own, fastest],
        "limit": limits,
        "versions": theirs[fastest][0]["versions"],
    }


def print_result(result: Result) -> None:
    print(f"\n### LoRA of rank {RANK}, on {ROWS} rows of {LENGTH} tokens\n\n{result['versions']}.")
    print_table(
        ("set-up", "tokens a second", "peak memory, MB", "first losses"),
        (
            (
                f"{side}, {setup}",
                spread(one["tokens_per_s"]),
                f"{one['memory_mb']:.0f}",
                ", ".join(f"{loss:.3f}" for loss in one["first_losses"]),
            )
            for side in ("Scull", "PEFT")
            for setup, one in result[side.lower()].items()
        ),
    )
    own, fastest = result["compared"]
    ours = result["scull"][own]
    speed = ratios(ours["tokens_per_s"], result["peft"][fastest]["tokens_per_s"])
    memory = min(one["memory_mb"] for one in result["peft"].values()) / ours["memory_mb"]
    shares = [100 * share for share in ratios(ours["tokens_per_s"], result["limit"])]
    is_fast, is_lean = median(speed) >= SPEED_TARGET, memory >= MEMORY_TARGET
    print_table(
        (f"Scull in {own}", "is", "target"),
        (
            (f"times as fast as PEFT, {fastest}", spread(speed), verdict(SPEED_TARGET, is_fast)),
            ("times less memory than its lowest", f"{memory:.2f}", verdict(MEMORY_TARGET, is_lean)),
            (f"% of the limit, {median(result['limit']):.0f} tokens a second", spread(shares), ""),
        ),
    )
