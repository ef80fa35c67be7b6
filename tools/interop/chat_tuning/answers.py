"""Greedy answers in float32, from each program. A chat's last message is left out of its prompt."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import torch
from runners import scull

from .orders import Messages, write_chats

MOST_TOKENS = 24
ROWS_AT_ONCE = 25


def of_scull(model: object, chats: list[Messages], folder: Path) -> list[str]:
    prompts = write_chats(folder / "prompts.jsonl", [chat[:-1] for chat in chats])
    flags = (f"--max-tokens={MOST_TOKENS}", "--temperature=0", "--precision=float32")
    lines = scull("generate", model, f"--input={prompts}", *flags).split("\n")
    return [json.loads(line)["text"].strip() for line in lines if line]


def of_transformers(model: Any, tokenizer: Any, chats: list[Messages]) -> list[str]:
    tokenizer.padding_side = "left"
    answers = []
    for start in range(0, len(chats), ROWS_AT_ONCE):
        prompts = [chat[:-1] for chat in chats[start : start + ROWS_AT_ONCE]]
        inputs = tokenizer.apply_chat_template(
            prompts, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        with torch.no_grad():
            ids = model.eval().generate(**inputs, max_new_tokens=MOST_TOKENS, do_sample=False)
        new = ids[:, inputs["input_ids"].shape[1] :]
        answers += [text.strip() for text in tokenizer.batch_decode(new, skip_special_tokens=True)]
    return answers


def of_llama_cpp(programs: Path, gguf: Path, chats: list[Messages]) -> list[str]:
    """It renders the chat with the file's own template and tokeniser."""
    command = [str(programs / "llama-completion"), "-m", str(gguf), "-n", str(MOST_TOKENS)]
    command += ["--jinja", "-cnv", "-st", "--temp", "0", "--no-display-prompt", "--no-warmup"]
    command += ["-c", "512", "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    answers = []
    for system, user, _ in chats:
        done = subprocess.run(
            [*command, "-sys", system["content"], "-p", user["content"]],
            env={**os.environ, "GGML_NO_BACKTRACE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise RuntimeError(f"llama-completion: {done.stderr[-400:]}")
        answers.append(done.stdout.strip().removesuffix("[end of text]").strip())
    return answers
