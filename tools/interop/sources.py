"""Published models and public data, written as the files that a user would have."""

import gzip
import random
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

MINILM = "Xenova/all-MiniLM-L6-v2"
# WordNet's files of nouns, by number.
CATEGORIES = {
    4: "act", 5: "animal", 6: "artifact", 7: "attribute", 8: "body", 9: "cognition",
    10: "communication", 13: "food", 14: "group", 15: "location", 18: "person", 20: "plant",
}  # fmt: skip


def write_resnet18(folder: Path) -> NDArray[Any]:
    """Writes resnet18.onnx, and returns an input for it."""
    import timm
    import torch

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    image = torch.randn(1, 3, 224, 224)
    torch.onnx.export(
        model,
        (image,),
        folder / "resnet18.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamo=False,
        do_constant_folding=False,  # Keeps batch norm.
    )
    return np.asarray(image)


def write_minilm(folder: Path) -> None:
    """Writes minilm.onnx and vocab.txt."""
    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "minilm.onnx")
    shutil.copyfile(hf_hub_download(MINILM, "vocab.txt"), folder / "vocab.txt")


def fashion_test_set() -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The images and labels."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        with gzip.open(f"/usr/share/datasets/fashion-mnist/t10k-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def definitions(count: int) -> dict[str, list[str]]:
    """That many definitions of each category, from Princeton's WordNet."""
    found: dict[int, set[str]] = {number: set() for number in CATEGORIES}
    for line in Path("/usr/share/wordnet/data.noun").read_text(encoding="latin-1").splitlines():
        if not line.startswith(" ") and (number := int(line.split()[1])) in found:
            found[number].add(line.partition("| ")[2].partition('; "')[0].strip())
    return {
        CATEGORIES[n]: random.Random(0).sample(sorted(texts), count) for n, texts in found.items()
    }


def token_ids(model: str, texts: list[str], length: int) -> NDArray[np.int64]:
    """Returns Hugging Face's token ids, cut and padded with 0 to that length."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 on.
        tokenizer = tokenizer.compile()
    rows = np.zeros((len(texts), length), np.int64)
    for row, text in zip(rows, texts, strict=True):
        *pieces, end = np.trim_zeros(tokenizer.encode(text).ids, "b")
        ids = [*pieces[: length - 1], end]
        row[: len(ids)] = ids
    return rows


def bert_inputs(ids: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
