"""Fine-tunes published models with the configs in examples/fine_tune: `./dev pretrained`."""

import argparse
import gzip
import json
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from runners import BIN, Arrays, OnnxRuntime, largest_difference, run_in_scull, scull
from safetensors.numpy import save_file

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "fine_tune"
TOLERANCE = 1e-4
PADDING = 0
# The numbers of WordNet's files of nouns: act, animal, artifact, attribute, body, cognition,
# communication, food, group, location, person and plant.
CATEGORIES = [4, 5, 6, 7, 8, 9, 10, 13, 14, 15, 18, 20]
TRAIN_ROWS, TEST_ROWS, TOKENS = 800, 200, 32  # The rows are for each category.


def prepare_resnet18(folder: Path) -> tuple[Arrays, Arrays]:
    """Writes the model, and returns inputs for it and for its fine-tuned export."""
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
    with gzip.open("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)
    return {"image": image.numpy()}, {"image": images[:16]}


def prepare_minilm(folder: Path) -> tuple[Arrays, Arrays]:
    """Likewise, and writes the definitions of Princeton's WordNet as tokens."""
    from tokenizers import Tokenizer

    source = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(source, "onnx/model.onnx"), folder / "minilm.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(source, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # From version 1 on.
        tokenizer = tokenizer.compile()

    def ids_of(text: str) -> list[int]:
        *words, end = [number for number in tokenizer.encode(text).ids if number != PADDING]
        return [*words[: TOKENS - 1], end, *[PADDING] * TOKENS][:TOKENS]

    definitions: dict[int, set[str]] = {number: set() for number in CATEGORIES}
    for line in Path("/usr/share/wordnet/data.noun").read_text(encoding="latin-1").splitlines():
        if not line.startswith(" ") and (number := int(line.split()[1])) in definitions:
            definitions[number].add(line.partition("| ")[2].partition('; "')[0].strip())
    chosen = [
        random.Random(0).sample(sorted(texts), TRAIN_ROWS + TEST_ROWS)
        for texts in definitions.values()
    ]
    for name, part in (("train", slice(TRAIN_ROWS)), ("test", slice(TRAIN_ROWS, None))):
        ids = np.array([ids_of(text) for texts in chosen for text in texts[part]])
        inputs = {
            "input_ids": ids,
            "attention_mask": (ids != PADDING).astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
        }
        label = np.repeat(np.arange(len(chosen)), len(ids) // len(chosen))
        save_file({**inputs, "label": label}, folder / f"{name}.safetensors")
    sample = {name: values[:16] for name, values in inputs.items()}
    return sample, sample


MODELS: dict[str, Callable[[Path], tuple[Arrays, Arrays]]] = {
    "resnet18": prepare_resnet18,
    "minilm": prepare_minilm,
}


def against_onnx_runtime(model: Path, onnx_file: Path, inputs: Arrays, folder: Path) -> float:
    return largest_difference(
        OnnxRuntime(onnx_file).run(inputs), run_in_scull(model, inputs, folder)
    )


def fine_tune(name: str, folder: Path) -> bool:
    shutil.rmtree(folder / "out", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    inputs, tuned_inputs = MODELS[name](folder)
    original, tuned = folder / f"{name}.onnx", folder / "tuned.onnx"
    import_error = against_onnx_runtime(original, original, inputs, folder)

    start = time.monotonic()
    config = shutil.copy(EXAMPLES / f"{name}.yaml", folder)
    done = subprocess.run(
        [BIN / "scull", "train", config, "--json"], stdout=subprocess.PIPE, check=True
    )
    seconds, result = time.monotonic() - start, json.loads(done.stdout)
    scull("convert", result["final_model"], tuned)
    export_error = against_onnx_runtime(result["final_model"], tuned, tuned_inputs, folder)
    print(
        f"{name}: accuracy {result['accuracy']:.2%} after {result['step']} steps"
        f" in {seconds:.0f} s; against ONNX Runtime, the import differs by {import_error:.1e}"
        f" and {tuned} by {export_error:.1e}"
    )
    return max(import_error, export_error) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev pretrained", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}")
    names = parser.parse_args().names or list(MODELS)
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"there is no model {unknown[0]}; there are {', '.join(MODELS)}")
    agreed = [fine_tune(name, Path("out", name).resolve()) for name in names]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
