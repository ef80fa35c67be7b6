"""Times SmolLM2 beside its peers, prints Markdown, and keeps the figures in out/bench.json.

Only one program runs at a time. Scull and the peer take turns, and each ratio is from one round.

parts:
  lora        a step of LoRA and its peak memory, beside PyTorch with PEFT
  generation  decoding and reading a prompt at 16, 8 and 4 bits, beside llama.cpp and transformers
  memory      the peak memory of LoRA on 1,024 tokens, for random weights of Llama-3.2-1B's shape
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import results
from compare import warn_if_busy
from processes import Failure, Options, log

from . import generation, lora, memory
from .setting import MODELS, Setting

PARTS = {"lora": lora, "generation": generation, "memory": memory}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "./dev bench language",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("model", nargs="?", choices=MODELS, default="135M")
    parser.add_argument("--parts", default=",".join(PARTS), metavar="PART,...")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama", type=Path, help="the folder with llama.cpp's llama-bench")
    given = parser.parse_args()
    given.parts = given.parts.split(",")
    if unknown := [part for part in given.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; there are {', '.join(PARTS)}")
    cpus = len(os.sched_getaffinity(0))
    if not 0 < given.threads <= cpus or given.rounds < 1:
        parser.error(f"--threads must be 1 to {cpus}, and --rounds 1 or more")
    return given


def main() -> None:
    given = parse()
    warn_if_busy()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: given.threads])
    os.environ["OMP_NUM_THREADS"] = str(given.threads)
    options = Options(given.threads, given.rounds, seconds=0, isa="best", conda=None)
    hardware = results.hardware(options)
    print(f"## language, {given.model}\n\n{hardware}. Rounds: {given.rounds}; median (range).")
    failed = []
    for part in given.parts:
        try:
            with tempfile.TemporaryDirectory(prefix="scull-bench-") as folder:
                setting = Setting(MODELS[given.model], options, given.llama, Path(folder))
                result = PARTS[part].measure(setting)
        except Failure as failure:
            log(f"{part}: {failure}")
            failed.append(part)
            continue
        results.save(f"language, {given.model}", part, {"hardware": hardware, **result})
        PARTS[part].print_result(result)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
