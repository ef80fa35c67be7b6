"""Fine-tunes published models with the configs in examples/fine_tune: `./dev pretrained`."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from runners import BIN, Arrays, OnnxRuntime, largest_difference, run_in_scull, scull
from safetensors.numpy import save_file
from sources import (
    MINILM,
    bert_inputs,
    definitions,
    fashion_test_set,
    token_ids,
    write_minilm,
    write_resnet18,
)

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "fine_tune"
TOLERANCE = 1e-4
TRAIN_ROWS, TEST_ROWS, TOKENS = 800, 200, 32  # The rows are for each category.


def prepare_resnet18(folder: Path) -> tuple[Arrays, Arrays]:
    """Writes the model, and returns inputs for it and for its fine-tuned export."""
    return {"image": write_resnet18(folder)}, {"image": fashion_test_set()[0][:16]}


def prepare_minilm(folder: Path) -> tuple[Arrays, Arrays]:
    """Writes the model and the data as tokens, and returns inputs for it and for its export."""
    write_minilm(folder)
    chosen = definitions(TRAIN_ROWS + TEST_ROWS).values()
    for name, part in (("train", slice(TRAIN_ROWS)), ("test", slice(TRAIN_ROWS, None))):
        ids = token_ids(MINILM, [text for texts in chosen for text in texts[part]], TOKENS)
        label = np.repeat(np.arange(len(chosen)), len(ids) // len(chosen))
        save_file({**bert_inputs(ids), "label": label}, folder / f"{name}.safetensors")
    return bert_inputs(ids[:16]), bert_inputs(ids[:16])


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
