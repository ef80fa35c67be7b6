"""Times one row through the same ONNX file in Scull and in ONNX Runtime."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
from model_files import write_for_inference
from processes import SPIN_SECONDS, Options, fma_peak, log, run, scull_bench
from results import Result, peak_shares, print_table, ratios, spread, verdict
from safetensors.numpy import load_file
from timing import check_agreement, median_ms
from workloads import DATA_FILE, INFERENCE_TARGET, ONNX_FILE, WORKLOADS, Array


def checked_runtime(model: Path, threads: int, x: Array, expected: Array) -> Callable[[], object]:
    """Its input and output are bound beforehand, which leaves Python almost nothing to do."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    scores = onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros_like(expected))
    binding.bind_ortvalue_output("scores", scores)
    session.run_with_iobinding(binding)
    check_agreement("ONNX Runtime", expected, scores.numpy())
    return partial(session.run_with_iobinding, binding)


def measure(name: str, options: Options, folder: Path) -> Result:
    write_for_inference(name, WORKLOADS[name], folder)
    model, outputs = folder / ONNX_FILE, folder / "outputs.safetensors"
    words = (model, f"--inputs={folder / DATA_FILE}", f"--threads={options.threads}")
    run("scull", "run", *words, f"--outputs={outputs}")
    x, scores = load_file(folder / DATA_FILE)["x"], load_file(outputs)["scores"]
    runtimes = {
        f"{onnxruntime.__version__}, threads={count}": checked_runtime(model, count, x, scores)
        for count in sorted({1, options.threads})
    }
    theirs: dict[str, list[float]] = {label: [] for label in runtimes}
    ours, peaks = [], []
    for number in range(options.rounds):
        log(f"{name}: round {number + 1} of {options.rounds}")
        time.sleep(SPIN_SECONDS)
        peaks.append(fma_peak(options)["gflops"])
        ours.append(scull_bench(options, *words, f"--seconds={options.seconds}"))
        for label, call in runtimes.items():
            theirs[label].append(median_ms(call, options.seconds))
    return {
        "flops": ours[0]["flops"],
        "peak_gflops": peaks,
        "scull_ms": [result["step_ms"] for result in ours],
        "scull_memory_mb": max(result["peak_rss_mb"] for result in ours),
        "onnxruntime_ms": theirs,
    }


def row(name: str, result: Result) -> list[str]:
    ours = result["scull_ms"]
    label, theirs = min(result["onnxruntime_ms"].items(), key=lambda item: median(item[1]))
    gains = ratios(theirs, ours)
    return [
        *(name, spread(ours), spread(theirs), label, spread(gains, 2)),
        verdict(INFERENCE_TARGET, median(gains) >= INFERENCE_TARGET),
        spread(peak_shares(result["flops"], ours, result["peak_gflops"]), 0),
        f"{result['scull_memory_mb']:.0f}",
    ]


def print_summary(results: dict[str, Result]) -> None:
    header = ("model", "Scull, ms", "ONNX Runtime, ms", "its best set-up", "speed-up", "target")
    rows = [row(*item) for item in results.items()]
    print_table((*header, "% of FMA peak", "Scull's memory, MB"), rows)
