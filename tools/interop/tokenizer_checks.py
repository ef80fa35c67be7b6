"""Checks Scull's reading of tokenizer.json against the tokenizers package, and times both."""

import json
import os
import random
import subprocess
import time
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from readers import SENTENCES, random_sentences
from runners import BIN, Result
from sources import definitions
from tokenizers import Encoding, Tokenizer

PUBLISHED = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "google-t5/t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
SPACES = [" ", "  ", "\t", "\n", "\r\n", "\u00a0", "\u2003", "\u3000", "\u200b", "\u2581"]
OTHER_BITS = [
    "a",
    "it's",
    "12",
    "<s>",
    "<mask>",
    "[MASK]",
    "</s>",
    "<|endoftext|>",
    "👍🏽",
    "e\u0301",
]

# Has "texts", of one or two, and may have "max_length".
Request = dict[str, Any]
Answer = dict[str, Any]


def single(texts: list[str]) -> list[Request]:
    return [{"texts": [text]} for text in texts]


def request_sets() -> dict[str, list[Request]]:
    pick = random.Random(0)
    prose = [text for texts in definitions(200).values() for text in texts]
    code = [path.read_text() for path in sorted(Path(__file__).parent.glob("*.*"))]
    spaced = ["".join(pick.choices(SPACES + OTHER_BITS, k=i % 9)) for i in range(3000)]
    pairs = [
        {"texts": pick.sample(prose + SENTENCES, 2), "max_length": pick.randint(8, 60)}
        for _ in range(500)
    ]
    return {
        "multilingual text, emoji": single(SENTENCES),
        "prose and code": single(prose + code),
        "white space, added tokens": single(spaced),
        "random characters": single(random_sentences(3000)),
        "truncated pairs": pairs,
    }


def their_encoding(tokenizer: Tokenizer, request: Request) -> Encoding:
    tokenizer.no_truncation()
    if "max_length" in request:
        tokenizer.enable_truncation(request["max_length"])
    return tokenizer.encode(*request["texts"])


def their_answer(tokenizer: Tokenizer, request: Request) -> Answer:
    """In the form that encode_texts prints, whose offsets count bytes."""
    encoding = their_encoding(tokenizer, request)
    tokens = []
    for token, kind, word, number, offsets in zip(
        encoding.ids,
        encoding.type_ids,
        encoding.word_ids,
        encoding.sequence_ids,
        encoding.offsets,
        strict=True,
    ):
        text = request["texts"][number or 0]
        in_bytes = [len(text[:offset].encode()) for offset in offsets]
        tokens.append([token, kind, -1 if word is None else word, *in_bytes])
    return {"decoded": tokenizer.decode(encoding.ids), "tokens": tokens}


def is_same(ours: Answer, theirs: Answer, texts: list[str]) -> bool:
    """Leaves offsets out if a text has a combining mark or a control character.

    The package's offsets then lose the mark, or slip by the character that was dropped.
    """
    kinds = {unicodedata.category(letter) for letter in "".join(texts) if not letter.isspace()}
    fields = 3 if kinds & {"Mn", "Mc", "Me", "Cc"} else 5
    tokens = [[token[:fields] for token in answer["tokens"]] for answer in (ours, theirs)]
    return tokens[0] == tokens[1] and ours["decoded"] == theirs["decoded"]


def our_report(path: str, requests: list[Request], folder: Path) -> dict[str, Any]:
    (folder / "requests.json").write_text(json.dumps(requests))
    command = [str(BIN / "encode_texts"), path, str(folder / "requests.json")]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report


def their_seconds(tokenizer: Tokenizer, texts: list[str]) -> float:
    """Processor time, for one thread. A batch is the package's fastest way to give offsets."""
    tokenizer.no_truncation()
    start = time.process_time()
    tokenizer.encode_batch(texts)
    return time.process_time() - start


def check_tokenizers(folder: Path) -> Iterator[Result]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    sets = request_sets()
    timed = sets["prose and code"] + sets["multilingual text, emoji"] * 100
    for model in PUBLISHED:
        path, subject = hf_hub_download(model, "tokenizer.json"), model.split("/")[1]
        theirs = Tokenizer.from_file(path)
        theirs.no_padding()
        for name, requests in sets.items():
            answers = our_report(path, requests, folder)["answers"]
            wrong = [
                request["texts"]
                for request, ours in zip(requests, answers, strict=True)
                if not is_same(ours, their_answer(theirs, request), request["texts"])
            ]
            examples = "".join(f", {texts!a:.80}" for texts in wrong[:2])
            yield Result(subject, name, len(wrong), 0, f"{len(requests)} texts{examples}")
        texts = [request["texts"][0] for request in timed]
        our_time = min(our_report(path, timed, folder)["seconds"] for _ in range(3))
        their_time = min(their_seconds(theirs, texts) for _ in range(3))
        speed = f"{their_time / our_time:.1f} times as fast"
        yield Result(subject, "time over the package's", our_time / their_time, 1, speed)
