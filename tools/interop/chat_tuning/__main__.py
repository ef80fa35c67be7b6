"""Teaches SmolLM2-135M-Instruct to turn typed orders into records, from a config of two lines.

It scores exact matches on held-out rows, before and after, and beside PEFT under the same settings.
Then Scull, PEFT on the exported adapter, transformers on the merged folder and llama.cpp on the
GGUF file must give the same greedy answers. All is written to out/chat.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
import yaml
from processes import log
from results import print_table
from runners import scull

from . import answers, peft_training
from .orders import Messages, chat, exact_match, make_chats, write_chats

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = f"model: {{import: hf:{MODEL}, lora: {{rank: 16}}}}\ndata: {{train: chats.jsonl}}\n"
FOLDER = Path("out", "chat").resolve()
# With 100 held-out rows, two runs of one trainer may differ by this much.
MOST_BEHIND = 0.05
MOST_BEFORE, LEAST_AFTER = 0.05, 0.8
# The programs are compared on some held-out rows, and on these, where the model is less sure.
COMPARED_ROWS = 8
OTHER_QUESTIONS = (
    "Name three rivers.",
    "What is 17 + 25?",
    "Où est le café ? ☕",
    "nine huge pies",
)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev pretrained chat", description=__doc__)
    parser.add_argument("--rows", type=int, default=240, help="to train on; by default 240")
    parser.add_argument("--held-out", type=int, default=100, help="to score; by default 100")
    parser.add_argument("--seed", type=int, default=0, help="for the rows, and PEFT's training")
    parser.add_argument("--no-peft-training", action="store_true", help="leaves that score out")
    parser.add_argument("--llama", type=Path, help="the folder with llama.cpp's llama-completion")
    given = parser.parse_args()
    most = len(make_chats(given.seed))
    if min(given.rows, given.held_out) < 1 or given.rows + given.held_out > most:
        parser.error(f"--rows and --held-out must be 1 or more, and at most {most} together")
    return given


def load(source: object) -> tuple[Any, Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(str(source), dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(str(source))


def learns(given: argparse.Namespace, train: list[Messages], test: list[Messages]) -> bool:
    write_chats(FOLDER / "chats.jsonl", train)
    (FOLDER / "job.yaml").write_text(CONFIG)
    before = exact_match(answers.of_scull(f"hf:{MODEL}", test, FOLDER), test)
    log(f"before training: {before:.0%}; training with Scull")
    start = time.monotonic()
    trained = scull("train", FOLDER / "job.yaml", f"run.model_dir={FOLDER / 'run'}", "--json")
    seconds = time.monotonic() - start
    after = exact_match(answers.of_scull(FOLDER / "run", test, FOLDER), test)
    rows = [("before", f"{before:.0%}", ""), ("Scull", f"{after:.0%}", f"{seconds:.0f}")]

    theirs = 0.0
    if not given.no_peft_training:
        log(f"after training: {after:.0%}; training with PEFT")
        config = yaml.safe_load((FOLDER / "run" / "config.yaml").read_text())
        start = time.monotonic()
        base, tokenizer = load(MODEL)
        model = peft_training.train(
            base, tokenizer, train, config, json.loads(trained)["step"], given.seed
        )
        seconds = time.monotonic() - start
        theirs = exact_match(answers.of_transformers(model, tokenizer, test), test)
        rows.append(("PEFT", f"{theirs:.0%}", f"{seconds:.0f}"))
    print_table(("model", f"exact matches in {len(test)} rows", "seconds to train"), rows)
    return before <= MOST_BEFORE and after >= max(LEAST_AFTER, theirs - MOST_BEHIND)


def exports_agree(llama: Path | None, chats: list[Messages]) -> bool:
    run, adapter, merged, gguf = (FOLDER / name for name in ("run", "peft", "merged", "chat.gguf"))
    scull("convert", run, adapter, "--format=peft")
    scull("convert", run, merged, "--format=huggingface", "--precision=float32")
    scull("convert", run, gguf, "--precision=float32")
    expected = answers.of_scull(run, chats, FOLDER)
    base, tokenizer = load(MODEL)
    adapted = peft.PeftModel.from_pretrained(base, adapter)
    given = {
        "Scull, on the adapter": answers.of_scull(adapter, chats, FOLDER),
        "PEFT, on the adapter": answers.of_transformers(adapted, tokenizer, chats),
        "transformers, on the merged folder": answers.of_transformers(*load(merged), chats),
    }
    if llama:
        given["llama.cpp, on the GGUF file"] = answers.of_llama_cpp(llama, gguf, chats)
    else:
        log("llama.cpp is not installed, so the GGUF file is not checked")
    rows = []
    for name, texts in given.items():
        different = [pair for pair in zip(texts, expected, strict=True) if pair[0] != pair[1]]
        for text, own in different:
            log(f"{name} answers {text!r}, where Scull's export answers {own!r}")
        rows.append((name, f"{len(chats) - len(different)} of {len(chats)}"))
    print_table(("in float32", "answers that are those of Scull's export"), rows)
    return all(texts == expected for texts in given.values())


def main() -> None:
    given = parse()
    transformers.logging.disable_progress_bar()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    chats = make_chats(given.seed)
    train, test = chats[: given.rows], chats[-given.held_out :]
    compared = test[:COMPARED_ROWS] + [chat(question, "") for question in OTHER_QUESTIONS]
    try:
        checks = {
            "the task is not learned, or not as well as by PEFT": learns(given, train, test),
            "the exports answer differently": exports_agree(given.llama, compared),
        }
    except RuntimeError as failure:
        sys.exit(str(failure))
    if faults := [fault for fault, passed in checks.items() if not passed]:
        sys.exit("; ".join(faults))


if __name__ == "__main__":
    main()
