"""SmolLM2-135M-Instruct beside llama-server, with 16-bit weights and the same number of slots."""

import os
import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import Failure, log, run

from . import material
from .load import CLIENTS, Comparison, Timing, time_to_the_end
from .servers import HOST, Request, Server, running, scull_serving, wait_until

MODEL = f"hf:{material.SMOLLM}"
SLOTS, SLOT_TOKENS, ANSWER_TOKENS = 16, 256, 32
REQUESTS = {1: 8, 8: 24, 64: 128}  # By the number of clients.
QUIET = {"GGML_NO_BACKTRACE": "1"}


@dataclass(frozen=True)
class LlamaSetup:
    file: Path
    flash_attention: str

    def __str__(self) -> str:
        return f"{self.file.stem}, flash attention {self.flash_attention}"


def question(text: str, tokens: int, **others: object) -> Request:
    messages = [{"role": "user", "content": text}]
    settings = {"max_tokens": tokens, "temperature": 0, "ignore_eos": True, **others}
    return Request.of_json("/v1/chat/completions", {"messages": messages, **settings})


def plain_answer(server: Server) -> tuple[int, str]:
    """The length of a prompt, and an answer that is too certain for rounding to change it."""
    answer = server.ask(question("What is the capital of France?", 6)).json()
    return answer["usage"]["prompt_tokens"], answer["choices"][0]["message"]["content"]


def time_chats(server: Server, clients: int, count: int, tokens: int) -> Timing:
    """No prompt comes twice to one server, so a cache can save only the system message."""
    draws = random.Random(f"{clients} {count} {tokens}")
    requests = [question(material.text_of(draws, 8, 64), tokens) for _ in range(count)]

    def check(answer: Any) -> None:
        if (written := answer["usage"]["completion_tokens"]) != tokens:
            raise Failure(f"an answer has {written} tokens, expected {tokens}")

    return time_to_the_end(server, requests, clients, check)


@contextmanager
def llama_serving(llama: Path, setup: LlamaSetup) -> Iterator[Server]:
    command = [
        *(llama / "llama-server", "--model", setup.file, "--host", HOST, "--port", 0),
        *("--parallel", SLOTS, "--ctx-size", SLOTS * SLOT_TOKENS, "--cache-ram", 0),
        *("--threads", len(os.sched_getaffinity(0)), "--threads-http", max(CLIENTS) + 2),
        *("--flash-attn", setup.flash_attention),
    ]
    with running(command, r"listening on http://[\d.]+:(\d+)\s", QUIET) as server:
        wait_until(lambda: server.ask(Request("/health")).status == 200, "llama-server's model")
        yield server


def llama_setups(llama: Path, folder: Path) -> list[LlamaSetup]:
    """llama.cpp may be faster in float16 than in bfloat16, and with or without flash attention."""
    files = [folder / "bf16.gguf", folder / "f16.gguf"]
    run("scull", "convert", MODEL, files[0], "--precision=bfloat16")
    subprocess.run(
        [llama / "llama-quantize", *files, "F16"],
        env=os.environ | QUIET,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return [LlamaSetup(file, flash) for file in files for flash in ("off", "on")]


def measure(llama: Path | None, folder: Path, is_brief: bool) -> list[Comparison]:
    if not llama:
        raise Failure("there is no llama-server to compare with")
    tokens = 4 if is_brief else ANSWER_TOKENS
    counts = {n: n if is_brief else REQUESTS[n] for n in CLIENTS}
    log("chat: Scull")
    with scull_serving(MODEL, f"--sequences={SLOTS}") as server:
        expected = plain_answer(server)
        time_chats(server, SLOTS, SLOTS, 2)  # This warms each of the slots.
        ours = {n: time_chats(server, n, counts[n], tokens) for n in CLIENTS}

    # Short heats find llama-server's fastest set-up for one client, and for several.
    heats = {}
    for setup in llama_setups(llama, folder):
        log(f"chat: a heat of llama-server with {setup}")
        with llama_serving(llama, setup) as server:
            if (answer := plain_answer(server)) != expected:
                raise Failure(f"llama-server answers {answer}, and Scull {expected}")
            heats[setup] = [time_chats(server, n, n, tokens).rate for n in (1, 8)]
    best = {n: max(heats, key=lambda setup: heats[setup][n > 1]) for n in CLIENTS}
    theirs: dict[int, Timing] = {}
    for setup in dict.fromkeys(best.values()):
        log(f"chat: llama-server with {setup}")
        with llama_serving(llama, setup) as server:
            time_chats(server, SLOTS, SLOTS, 2)
            theirs |= {
                n: time_chats(server, n, counts[n], tokens) for n in best if best[n] == setup
            }
    return [Comparison(n, ours[n], theirs[n], str(best[n]), tokens) for n in CLIENTS]
