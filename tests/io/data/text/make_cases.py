"""Writes cases.json: small tokenisers of every kind, and what the tokenizers package gives.

Run it with the Python of `./dev interop`, and tools/interop and tools/bench on PYTHONPATH.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizer_checks import Request, their_answer
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as split

LESSONS = [
    "The rower pulls the oars, and the boat runs on. It's the rower's 12th race in 2024!",
    "Größere Boote fahren über den Fluß. L'été, où êtes-vous? Привет, мир! 東京の川",
    "for (int i = 0; i < 10; ++i) {\n\treturn rows[i];\n}",
] * 2
TEXTS = [
    "",
    "  The ROWERS don't  pull\t1234 oars...\r\n",
    "İ ﬁne Été ①\u00a0\u200bмир 東京都 👩‍👧 한",
    "aⒶb",
    "E\u0301te\u0301",
    "a <mask> b<s>oar oars  OAR",
]
SPECIAL = ["<unk>", "<s>", "</s>"]
SIZE = {"vocab_size": 110, "special_tokens": SPECIAL, "show_progress": False}
MARKS = [("<s>", 1), ("</s>", 2)]


def trained(model: models.Model, trainer: trainers.Trainer, **stages: Any) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(LESSONS, trainer)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True)])
    tokenizer.add_tokens([AddedToken("oar", single_word=True, rstrip=True), "ROWERS"])
    return tokenizer


def with_byte_fallback(tokenizer: Tokenizer) -> Tokenizer:
    """The trainers cannot add the tokens of bytes, so they are put into the file."""
    file = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    for byte in sorted(set("".join(TEXTS).encode())):
        if isinstance(vocabulary, dict):
            vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
        else:
            vocabulary.append([f"<0x{byte:02X}>", -20])
    file["model"]["byte_fallback"] = True
    file["added_tokens"] = file["added_tokens"][: len(SPECIAL)]
    return Tokenizer.from_str(json.dumps(file))


def every_kind() -> Iterator[tuple[str, Tokenizer]]:
    yield (
        "word pieces",
        trained(
            models.WordPiece(unk_token="<unk>"),
            trainers.WordPieceTrainer(**SIZE),
            normalizer=norm.BertNormalizer(),
            pre_tokenizer=split.BertPreTokenizer(),
            post_processor=processors.BertProcessing(MARKS[1], MARKS[0]),
            decoder=decoders.WordPiece(),
        ),
    )
    yield (
        "byte-level pairs",
        trained(
            models.BPE(),
            trainers.BpeTrainer(
                **SIZE | {"vocab_size": 290}, initial_alphabet=split.ByteLevel.alphabet()
            ),
            pre_tokenizer=split.ByteLevel(add_prefix_space=True),
            post_processor=processors.RobertaProcessing(MARKS[1], MARKS[0]),
            decoder=decoders.ByteLevel(),
        ),
    )
    yield (
        "pairs after a regular expression",
        trained(
            models.BPE(ignore_merges=True),
            trainers.BpeTrainer(
                **SIZE | {"vocab_size": 290}, initial_alphabet=split.ByteLevel.alphabet()
            ),
            normalizer=norm.NFC(),
            pre_tokenizer=split.Sequence(
                [
                    split.Split(Regex(r"(?i:'t)|\p{L}+|\p{N}{1,3}|\s*[\r\n]+"), "isolated"),
                    split.ByteLevel(add_prefix_space=False, use_regex=False),
                ]
            ),
            post_processor=processors.ByteLevel(trim_offsets=False),
            decoder=decoders.ByteLevel(),
        ),
    )
    yield (
        "pairs with byte fallback",
        with_byte_fallback(
            trained(
                models.BPE(unk_token="<unk>", fuse_unk=True),
                trainers.BpeTrainer(**SIZE),
                normalizer=norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
                post_processor=processors.TemplateProcessing(
                    "<s> $A", "<s> $A <s>:1 $B:1", MARKS[:1]
                ),
                decoder=decoders.Sequence(
                    [
                        decoders.Replace("▁", " "),
                        decoders.ByteFallback(),
                        decoders.Fuse(),
                        decoders.Strip(" ", 1, 0),
                    ]
                ),
            )
        ),
    )
    yield (
        "pairs with an end of word",
        trained(
            models.BPE(unk_token="<unk>", end_of_word_suffix="</w>"),
            trainers.BpeTrainer(**SIZE | {"vocab_size": 130}, end_of_word_suffix="</w>"),
            normalizer=norm.Sequence(
                [norm.NFKD(), norm.StripAccents(), norm.Lowercase(), norm.Strip()]
            ),
            pre_tokenizer=split.Sequence(
                [split.Whitespace(), split.Digits(individual_digits=True)]
            ),
            decoder=decoders.BPEDecoder(),
        ),
    )
    for name, scheme in (("unigram", "always"), ("unigram with byte fallback", "first")):
        tokenizer = trained(
            models.Unigram(),
            trainers.UnigramTrainer(**SIZE, unk_token="<unk>"),
            normalizer=norm.Sequence([norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")]),
            pre_tokenizer=split.Sequence(
                [split.Metaspace(prepend_scheme=scheme), split.Punctuation("contiguous")]
            ),
            post_processor=processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", MARKS[1:]),
            decoder=decoders.Metaspace(prepend_scheme=scheme),
        )
        yield name, with_byte_fallback(tokenizer) if "fallback" in name else tokenizer


def main() -> None:
    requests: list[Request] = [{"texts": [text]} for text in TEXTS]
    requests += [
        {"texts": TEXTS[1:3], "max_length": 13},
        {"texts": ["oars", TEXTS[1]], "max_length": 12},
    ]
    requests += [{"texts": ["ह😀"], "max_length": length} for length in (3, 4, 5)]
    lines = []
    for name, tokenizer in every_kind():
        file = json.loads(tokenizer.to_str())
        cases = [request | their_answer(tokenizer, request) for request in requests]
        kind = {"name": name, "file": file, "cases": cases}
        lines.append(json.dumps(kind, ensure_ascii=False, separators=(",", ":")))
    Path(__file__).with_name("cases.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
