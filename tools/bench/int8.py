"""Quantises LeNet and the fine-tuned ResNet-18, beside ONNX Runtime's own int8: `./dev bench int8`.

Both calibrate on 512 training images. Accuracy is on the 10,000 test images.
"""

import gzip
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.shape_inference import quant_pre_process
from processes import ROOT, SPIN_SECONDS, Failure, Options, log, run, scull_bench
from results import Result, print_table, ratios, spread
from timing import median_ms

DATA = Path("/usr/share/datasets/fashion-mnist")
CALIBRATION_ROWS = 512
BATCHES = (1, 64)
# The config, the export, and the command that makes it.
TRAINED = {
    "lenet": ("examples/lenet/lenet.yaml", "out/lenet/export/best", "./dev demo"),
    "resnet18": (
        "out/resnet18/resnet18.yaml",
        "out/resnet18/out/export/final",
        "./dev pretrained resnet18",
    ),
}
# The file before fine-tuning, at its own image size. Random images serve, since it is only timed.
IMAGENET = "resnet18_224"

Images = NDArray[Any]


def fashion(name: str, header: int) -> Images:
    with gzip.open(DATA / f"{name}-ubyte.gz") as file:
        return np.frombuffer(file.read(), np.uint8, offset=header)


class Batches:
    """What ONNX Runtime's calibration reads."""

    def __init__(self, images: Images) -> None:
        size = 1 if images.ndim == 4 else 16
        self.rest: Iterator[Images] = iter(np.split(images, len(images) // size))

    def get_next(self) -> dict[str, Images] | None:
        return next(({"image": images} for images in self.rest), None)


def their_int8(model: Path, calibration: Images, folder: Path) -> Path:
    prepared, quantized = folder / "prepared.onnx", folder / "theirs.onnx"
    quant_pre_process(model, prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        quantized,
        Batches(calibration),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Gemm", "MatMul", "Add", "Relu", "MaxPool"],
    )
    return quantized


def runtime(model: Path, threads: int) -> Callable[[Images], Images]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda images: np.asarray(session.run(None, {"image": images})[-1])


def accuracy(model: Path, images: Images, options: Options) -> float:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    logits = [session.run(["logits"], {"image": part})[0] for part in np.split(images, 100)]
    return float(np.mean(np.concatenate(logits).argmax(1) == fashion("t10k-labels-idx1", 8)))


def bytes_of(model: Path) -> int:
    return sum(file.stat().st_size for file in ([model] if model.is_file() else model.iterdir()))


def timed(models: dict[str, Path], images: Images, options: Options, folder: Path) -> Result:
    """The models whose names start with "scull" run in Scull, and the others in ONNX Runtime."""
    np.save(folder / "x.npy", images)
    words = (f"--inputs={folder / 'x.npy'}", f"--threads={options.threads}")
    calls: dict[str, list[Callable[[], float]]] = {}
    for label, model in models.items():
        if label.startswith("scull"):
            bench = partial(scull_bench, options, model, *words, f"--seconds={options.seconds}")
            calls[label] = [partial(lambda call: float(call()["step_ms"]), bench)]
        else:
            calls[label] = [
                partial(median_ms, partial(runtime(model, count), images), options.seconds)
                for count in sorted({1, options.threads})
            ]
    times: Result = {label: [] for label in calls}
    for _ in range(options.rounds):
        for label, set_ups in calls.items():
            time.sleep(SPIN_SECONDS)
            times[label].append(min(call() for call in set_ups))
    return times


def measure(name: str, options: Options, folder: Path) -> Result:
    config, export, command = TRAINED["resnet18" if name == IMAGENET else name]
    model, ours = ROOT / export, folder / "int8"
    if not model.exists():
        raise Failure(f"there is no {export}; {command} makes it")
    log(f"{name}: quantising")
    result: Result = {}
    if name == IMAGENET:
        model = onnx_file = ROOT / "out/resnet18/resnet18.onnx"
        calibration = test = np.random.default_rng(0).standard_normal((8, 3, 224, 224), np.float32)
        np.save(folder / "calibration.npy", calibration)
        run("scull", "quantize", model, ours, f"--calibration={folder / 'calibration.npy'}")
    else:
        calibration = fashion("train-images-idx3", 16).reshape(-1, 28, 28)[:CALIBRATION_ROWS]
        test = fashion("t10k-images-idx3", 16).reshape(-1, 28, 28)
        onnx_file = folder / "float.onnx"
        run("scull", "convert", model, onnx_file)
        report = run("scull", "quantize", model, ours, f"--calibration={ROOT / config}", "--json")
        result["accuracy"] = json.loads(report)["metrics"][0]
    theirs = their_int8(onnx_file, calibration, folder)
    if name != IMAGENET:
        run("scull", "convert", ours, folder / "ours.onnx")
        result["accuracy"]["theirs"] = accuracy(theirs, test, options)
        result["accuracy"]["exported"] = accuracy(folder / "ours.onnx", test, options)
    result["bytes"] = [bytes_of(model), bytes_of(ours)]
    models = {"scull_float": model, "scull_int8": ours, "their_int8": theirs}
    for batch in BATCHES[:1] if name == IMAGENET else BATCHES:
        log(f"{name}: timing a batch of {batch}")
        result[f"batch {batch}"] = timed(models, test[:batch], options, folder)
    return result


def print_summary(results: dict[str, Result]) -> None:
    print_table(
        ("model", "float", "int8", "its export in ONNX Runtime", "ONNX Runtime's int8", "smaller"),
        (
            (
                name,
                *(f"{r['accuracy'][key]:.2%}" for key in ("float", "int8", "exported", "theirs")),
                f"{r['bytes'][0] / r['bytes'][1]:.2f}",
            )
            for name, r in results.items()
            if "accuracy" in r
        ),
    )
    print_table(
        ("model", "int8, ms", "over float", f"over ONNX Runtime {onnxruntime.__version__}'s int8"),
        (
            (
                f"{name}, {batch}",
                spread(ms["scull_int8"]),
                spread(ratios(ms["scull_float"], ms["scull_int8"]), 2),
                spread(ratios(ms["their_int8"], ms["scull_int8"]), 2),
            )
            for name, result in results.items()
            for batch, ms in result.items()
            if batch.startswith("batch")
        ),
    )
