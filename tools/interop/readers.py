"""Checks the tokeniser against Hugging Face's, and images against Pillow."""

import json
import random
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from runners import Result, encoded_rows
from sources import MINILM, bert_inputs, definitions, token_ids

LENGTH = 48
SENTENCES = [
    "Größere Änderungen kosten 1.234,50 € – sagte sie.",
    "L'été, où êtes-vous? «Ça va!» İstanbul'da ılık ǅ ﬁne",
    "ΟΔΥΣΣΕΥΣ και Привет, мир! Їжак й ёлка",
    "今日は東京でラーメンを食べました。我们在北京，好吗？𠀀𫝀",
    "안녕하세요 세계 مرحبًا بالعالم שָׁלוֹם",
    "नमस्ते दुनिया, வணக்கம் สวัสดีครับ Tiếng Việt",
    "emoji 👩‍👩‍👧 ❤️ ok\u00a0no\u200bbreak\u00adsoft\ttab\r\nline\u2028end \ufffd \x07\x85",
    "a [MASK] b[SEP]c [mask] ##ing " + "x" * 101,
]


def random_sentences(count: int) -> list[str]:
    """Uses only characters whose category is as in Unicode 3.2: Hugging Face's are older."""
    old = unicodedata.ucd_3_2_0
    points = [chr(p) for p in range(1, 0x30000) if old.category(chr(p)) not in ("Cn", "Cs")]
    points = [c for c in points if old.category(c) == unicodedata.category(c)]
    pick = random.Random(0)
    pools = [[c for c in points if ord(c) < 0x3100], points, list("abc de ")]
    return ["".join(pick.choice(pick.choice(pools)) for _ in range(20)) for _ in range(count)]


def check_tokens(folder: Path) -> Iterator[Result]:
    sets = {
        "multilingual text": SENTENCES,
        "definitions": [text for texts in definitions(200).values() for text in texts],
        "random characters": random_sentences(5000),
    }
    for model in (MINILM, "google-bert/bert-base-multilingual-cased"):
        text = {"column": "t", "vocab": hf_hub_download(model, "vocab.txt"), "max_length": LENGTH}
        for name, texts in sets.items():
            lines = [json.dumps({"t": t, "label": i % 2}) for i, t in enumerate(texts)]
            (folder / "t.jsonl").write_text("\n".join(lines))
            ours = encoded_rows({"train": "t.jsonl", "eval": "t.jsonl", "text": text}, folder)
            theirs = bert_inputs(token_ids(model, texts, LENGTH))
            wrong = np.any([ours[key] != value for key, value in theirs.items()], axis=(0, 2))
            note = f"{len(texts)} rows" + "".join(
                f", {texts[i]!a}" for i in np.flatnonzero(wrong)[:3]
            )
            yield Result(model.split("/")[1], name, float(wrong.sum()), 0, note)


def check_images(folder: Path) -> Iterator[Result]:
    noise = np.random.default_rng(0).integers(0, 256, (23, 31, 3), np.uint8)
    photo = Image.fromarray(noise).resize((125, 90), Image.Resampling.BICUBIC)
    turned = Image.Exif()
    turned[274] = 6
    kinds = [("RGB", "png"), ("L", "png"), ("P", "png"), ("1", "png"), ("RGB", "jpeg")]
    for index, (mode, ending) in enumerate([*kinds, ("L", "jpeg"), ("CMYK", "jpeg")]):
        (folder / f"images/{index}").mkdir(parents=True)
        path = folder / f"images/{index}/{mode}.{ending}"
        photo.convert(mode).save(path, exif=turned, progressive=mode == "L")
    paths = sorted(folder.glob("images/*/*"))
    for size in (64, 200):
        data = {"train": "images", "eval": "images", "image": {"size": size}}
        for path, ours in zip(paths, encoded_rows(data, folder)["image"], strict=True):
            upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            theirs = np.asarray(ImageOps.fit(upright, (size, size), Image.Resampling.BILINEAR))
            error = np.abs(ours.transpose(1, 2, 0).astype(int) - theirs).max()
            # Pillow rounds to bytes between its two passes.
            yield Result(path.name, f"levels from Pillow at {size}", float(error), 1)
