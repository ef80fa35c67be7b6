"""Times Scull beside its peers, prints Markdown, and keeps the figures in out/bench.json.

Machine speed drifts, so Scull and the peers take turns, and each ratio is of times from one round.

modes:
  training   a step of each workload, beside PyTorch, JAX and PaddlePaddle (the default)
  inference  one row through each workload's model, beside ONNX Runtime
  int8       the trained LeNet and ResNet-18 in int8, beside float and ONNX Runtime's int8
  others     a step of three models with odd sizes and of three with inverted residuals, imported
             from ONNX, beside PyTorch
  text       a step of fine-tuning DistilBERT, distilgpt2, T5 and a tied output layer, likewise
  folders    a step of fine-tuning BERT-base and ViT-base from Hugging Face folders, likewise
  layers     each distinct convolution and linear layer of the odd sizes, beside PyTorch
  chart      draws docs/speed.svg from the saved figures of training

training, others, text and folders time both float32 and bfloat16.
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

import chart
import results
from processes import SPIN_SECONDS, Failure, Options, log
from training_tables import print_details
from workloads import FOLDERS, ODD_SIZES, OTHERS, TEXT, WORKLOADS

# The module with `measure`, the one with `print_summary`, and the models.
MODES: dict[str, tuple[str, str, Collection[str]]] = {
    "training": ("training", "training_tables", WORKLOADS),
    "inference": ("inference", "inference", WORKLOADS),
    "int8": ("int8", "int8", ("lenet", "resnet18", "resnet18_224")),
    "others": ("training", "training_tables", OTHERS),
    "text": ("training", "training_tables", TEXT),
    "folders": ("training", "training_tables", FOLDERS),
    "layers": ("layers", "layers", ODD_SIZES),
}
TORCH_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def section_of(mode: str, isa: str) -> str:
    return mode if isa == "best" else f"{mode}, {isa}"


def parse() -> tuple[str, list[str], Options]:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="[MODE] MODEL", help="by default every model")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="for each side in a round")
    parser.add_argument(
        "--isa",
        choices=("best", "avx2"),
        default="best",
        help="holds Scull and PyTorch to it, and leaves the other peers out",
    )
    parser.add_argument("--conda", type=Path, help="the Python of conda-forge's pytorch-cpu")
    parser.add_argument(
        "--skip",
        default="",
        metavar="WORD,...",
        help="leaves out the set-ups with such a word, as in compile,paddle,one_thread",
    )
    parser.add_argument(
        "--finalists",
        action="store_true",
        help="starts only the peers' set-ups that were fastest or leanest in the saved run",
    )
    given = parser.parse_intermixed_args()
    names = given.words
    mode = names.pop(0) if names and names[0] in (*MODES, "chart") else "training"
    known = list(MODES[mode][2]) if mode in MODES else []
    if unknown := [name for name in names if name not in known]:
        parser.error(f"{mode} has no model {unknown[0]}; it has {', '.join(known) or 'none'}")
    cpus = len(os.sched_getaffinity(0))
    if not 0 < given.threads <= cpus or given.rounds < 1 or not 0 < given.seconds <= 3600:
        parser.error(f"--threads must be 1 to {cpus}, --rounds 1 or more, and --seconds 0 to 3600")
    if mode == "inference" and given.isa != "best":
        parser.error("ONNX Runtime cannot be held to an instruction set")
    options = Options(
        *(given.threads, given.rounds, given.seconds, given.isa, given.conda),
        skip=tuple(given.skip.split(",")),
        finalists_of=section_of(mode, given.isa) if given.finalists else None,
    )
    return mode, names or known, options


def warn_if_busy() -> None:
    """OpenMP's threads wait by spinning, so other work slows the peers far more than Scull."""
    time.sleep(SPIN_SECONDS)  # NumPy's threads have just started.
    running = int(Path("/proc/loadavg").read_text().split()[3].split("/")[0])
    if running > 1:
        log("warning: other programs are running, which can inflate the speed-ups many times")


def compare(mode: str, names: list[str], options: Options) -> None:
    warn_if_busy()
    # Every side inherits these, and PyTorch reads them when it is first imported, below.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ.update(TORCH_AVX2 if options.isa == "avx2" else {})
    # torch.compile would reuse code for the wrong vector width, and compute nonsense.
    if "TORCHINDUCTOR_CACHE_DIR" in os.environ:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] += f"-{options.isa}"
    runner, tables = map(importlib.import_module, MODES[mode][:2])

    section = section_of(mode, options.isa)
    hardware = results.hardware(options)
    print(f"## {section}\n\n{hardware}. Rounds: {options.rounds}; median (range).", flush=True)
    done = {}
    for name in names:
        try:
            with tempfile.TemporaryDirectory(prefix="scull-bench-") as folder:
                done[name] = runner.measure(name, options, Path(folder))
        except Failure as failure:
            log(f"{name}: {failure}")
            continue
        results.save(section, name, {"hardware": hardware, **done[name]})
        if "peers" in done[name]:
            print_details(name, done[name])
    if done:
        tables.print_summary(done)
    if failed := [name for name in names if name not in done]:
        raise Failure(f"failed: {', '.join(failed)}")


def main() -> None:
    mode, names, options = parse()
    try:
        if mode == "chart":
            chart.draw()
        else:
            compare(mode, names, options)
    except Failure as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main()
