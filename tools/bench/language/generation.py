"""Decoding and reading a prompt, at each width of the weights, beside llama.cpp and transformers.

As in llama-bench, a first run that is not timed maps the weights, and decoding starts from an empty
cache. Its limit is the memory's reading speed over the bytes of the GGUF file of that width, so it
does not depend on how Scull holds the weights.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from processes import Failure, log, run
from results import Result, print_table, ratios, spread, verdict

from .setting import Setting, output_of

TOKENS = {"decoding": 64, "prompt": 512}
HEAT_SHARE = 4  # A trial of one of llama.cpp's set-ups has this many times fewer tokens.
WIDTHS = {16: [], 8: ["--weight-bits=8"], 4: ["--weight-bits=4"]}
# Times llama.cpp's rate, and in percent of the limit.
TARGETS = {"decoding": (1, 70), "prompt": (3, 50)}


@dataclass(frozen=True)
class LlamaSetup:
    file: Path
    flash_attention: int

    def __str__(self) -> str:
        return self.file.stem + (", flash attention" if self.flash_attention else "")

    def rate(self, setting: Setting, task: str, tokens: int) -> float:
        assert setting.llama
        prompt, answer = (tokens, 0) if task == "prompt" else (0, tokens)
        flags = ("-m", self.file, "-fa", self.flash_attention, "-p", prompt, "-n", answer, "-r", 1)
        words = (setting.llama / "llama-bench", *flags, "-t", setting.options.threads, "-o", "json")
        output = output_of(list(map(str, words)), {"GGML_NO_BACKTRACE": "1"})
        return float(json.loads(output)[0]["avg_ts"])


def scull_rate(setting: Setting, bits: int, task: str) -> float:
    prompt, answer = (TOKENS[task], 1) if task == "prompt" else (1, TOKENS[task] + 1)
    prompts = setting.scratch / "prompts.jsonl"
    lines = (json.dumps({"prompt": word * prompt}) for word in (" a", " the"))
    prompts.write_text("\n".join(lines))
    flags = ("--raw", f"--input={prompts}", "--sequences=1", f"--max-tokens={answer}")
    fixed = ("--temperature=0", "--ignore-stop-tokens", f"--threads={setting.options.threads}")
    answers = run("scull", "generate", setting.model, *flags, *fixed, *WIDTHS[bits])
    result = json.loads(answers.splitlines()[1])
    if (counts := (result["prompt_tokens"], len(result["token_ids"]))) != (prompt, answer):
        raise Failure(f"Scull read and wrote {counts} tokens, expected {prompt, answer}")
    return float(result["prompt_tokens_per_s" if task == "prompt" else "tokens_per_s"])


def write_gguf_files(setting: Setting, bits: int) -> list[Path]:
    """At 16 bits there are two, since llama.cpp may be faster in float16."""
    first = setting.scratch / f"{'bf16' if bits == 16 else f'q{bits}_0'}.gguf"
    run("scull", "convert", setting.model, first, *(WIDTHS[bits] or ["--precision=bfloat16"]))
    if bits != 16 or not setting.llama:
        return [first]
    second = setting.scratch / "f16.gguf"
    output_of([str(setting.llama / "llama-quantize"), str(first), str(second), "F16"], {})
    return [first, second]


def measure_task(setting: Setting, bits: int, task: str, files: list[Path]) -> Result:
    log(f"generation: {task} at {bits} bits")
    setups = [LlamaSetup(file, flash) for file in files for flash in (0, 1) if setting.llama]
    heats = {setup: setup.rate(setting, task, TOKENS[task] // HEAT_SHARE) for setup in setups}
    best = max(setups, key=lambda setup: heats[setup], default=None)
    result: Result = {"bits": bits, "task": task, "scull": [], "llama": [], "limit": []}
    if best:
        result["llama_setup"] = str(best)
    for _ in range(setting.options.rounds):
        flops, bytes_read = setting.limits()
        if task == "prompt":
            result["limit"].append(flops / setting.shape.prompt_flops(TOKENS[task]))
        else:
            result["limit"].append(bytes_read / files[0].stat().st_size)
        result["scull"].append(scull_rate(setting, bits, task))
        if best:
            result["llama"].append(best.rate(setting, task, TOKENS[task]))
    return result


def measure(setting: Setting) -> Result:
    rows = []
    for bits in WIDTHS:
        files = write_gguf_files(setting, bits)
        rows += [measure_task(setting, bits, task, files) for task in TOKENS]
    peers = {
        precision: setting.run_peer("generation", precision, TOKENS["prompt"], TOKENS["decoding"])
        for precision in (("float32", "bfloat16") if setting.has_bfloat16 else ("float32",))
    }
    return {"rows": rows, "transformers": peers}


def cells_of(row: Result) -> list[object]:
    speed_target, share_target = TARGETS[row["task"]]
    shares = [100 * share for share in ratios(row["scull"], row["limit"])]
    beside: list[object] = ["", "", "", "not installed"]
    if row["llama"]:
        speed = ratios(row["scull"], row["llama"])
        met = verdict(speed_target, median(speed) >= speed_target)
        beside = [spread(row["llama"]), spread(speed), met, row["llama_setup"]]
    limit = [f"{median(row['limit']):.0f}", spread(shares)]
    met = verdict(share_target, median(shares) >= share_target)
    return [row["bits"], spread(row["scull"]), *limit, met, *beside]


def print_result(result: Result) -> None:
    own = ("bits", "Scull", "limit", "% of it", "target")
    beside = ("llama.cpp", "speed-up", "target", "its fastest set-up")
    for task, tokens in TOKENS.items():
        title = "Decoding" if task == "decoding" else "Reading a prompt of"
        print(f"\n### {title} {tokens} tokens, in tokens a second")
        print_table(own + beside, (cells_of(row) for row in result["rows"] if row["task"] == task))
        rates = (f"{one[task]:.0f} in {name}" for name, one in result["transformers"].items())
        print(f"\ntransformers, in one run: {', '.join(rates)}.")
    print("\nconda-forge's llama.cpp is a generic build; one made for this CPU may be faster.")
