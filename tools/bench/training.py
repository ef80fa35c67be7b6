"""Times one workload's training step in Scull and in its peers, in float32 and in bfloat16."""

import json
import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import results
from model_files import write_for_training
from processes import HERE, Failure, Options, Peer, fma_peak, log, scull_bench
from results import Result
from training_tables import leanest_torch
from workloads import (
    ADAMW_LEARNING_RATE,
    ADAMW_WEIGHT_DECAY,
    BFLOAT16,
    CHECKED_FOLDER,
    CHECKED_ONNX_FILE,
    DATA_FILE,
    FLOAT32,
    FOLDER,
    FOLDER_DATA_FILE,
    LEARNING_RATE,
    MOMENTUM,
    ONNX_FILE,
    PRECISIONS,
    TRAINED,
    WEIGHTS_FILE,
    WORKLOADS,
    Workload,
    precision_of,
)

# Relative to Scull's losses in float32. Each rounding to bfloat16 is off by up to 2^-8, which is
# 0.4%, and a loss may be off by a few of those.
LOSS_TOLERANCES = {FLOAT32: 1e-3, BFLOAT16: 2e-2}
# A heat is a short trial run. If two are within this factor, drift may have decided between them.
CLOSE = 1.5
MOST_FINALISTS = 3  # In each precision.
# The finalists stay alive together, and one with a base-sized model holds over 4 GB.
MOST_FINALISTS_FOR_FOLDERS = 2


def check_losses(label: str, losses: list[float], expected: list[float]) -> None:
    if not np.allclose(losses, expected, rtol=LOSS_TOLERANCES[precision_of(label)], atol=0):
        raise Failure(f"the losses differ\n{label}: {losses}\nScull: {expected}")


def write_import_config(workload: Workload, model: Path) -> str:
    """Returns the path of a config, beside the model, that trains it."""
    momentum = {"type": "momentum", "learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
    adamw = {
        "type": "adamw",
        "learning_rate": ADAMW_LEARNING_RATE,
        "weight_decay": ADAMW_WEIGHT_DECAY,
    }
    data = FOLDER_DATA_FILE if workload.from_folder else DATA_FILE
    config = {
        "model": {"import": model.name},
        "data": {"train": data, "batch_size": workload.batch_size, "shuffle": False},
        "loss": {"type": "softmax_cross_entropy", "axis": 1 + len(workload.label_shape)},
        "optimizer": adamw if workload.adamw else momentum,
    }
    path = model.with_suffix(".json")
    path.write_text(json.dumps(config))
    return str(path)


def scull_setups(name: str, threads: int, folder: Path) -> dict[tuple[str, str], list[str]]:
    """The arguments of `scull bench`, by form and precision. The others are held to the first."""
    model = folder / (FOLDER if TRAINED[name].from_folder else ONNX_FILE)
    forms = {"imported": [write_import_config(TRAINED[name], model)]}
    if name in WORKLOADS:
        data, weights = f"data.train={folder / DATA_FILE}", f"--weights={folder / WEIGHTS_FILE}"
        forms = {"native": [str(HERE / f"{name}.yaml"), data, weights], **forms}
    setups = {
        (form, precision): [*words, f"--threads={threads}", f"--precision={precision}"]
        for form, words in forms.items()
        for precision in PRECISIONS
    }
    if "native" in forms and threads > 1:
        setups["one_thread", FLOAT32] = [*forms["native"], "--threads=1"]
    return setups


def checked_losses(
    name: str, setups: dict[tuple[str, str], list[str]], options: Options, folder: Path
) -> tuple[list[float], dict[str, Any]]:
    """Checks Scull's set-ups against the first. Gives its losses, and a trial of each precision."""
    workload = TRAINED[name]
    expected: list[float] = []
    trials: dict[str, Any] = {}
    for (form, precision), words in setups.items():
        if workload.dropout:
            checked = CHECKED_FOLDER if workload.from_folder else CHECKED_ONNX_FILE
            words = [write_import_config(workload, folder / checked), *words[1:]]
        trial = scull_bench(options, *words, "--steps=1", f"--losses={workload.checked_steps}")
        expected = expected or trial["first_losses"]
        check_losses(f"Scull, {form}, {precision}", trial["first_losses"], expected)
        trials.setdefault(precision, trial)
    return expected, trials


def has_bfloat16_instruction(options: Options) -> bool:
    return options.isa == "best" and "bf16" in Path("/proc/cpuinfo").read_text()


def usable(setup: str, options: Options) -> bool:
    if set(re.split("[:+]", setup)) & set(options.skip):
        return False
    if "conda" in setup and not options.conda:
        return False
    # Without the instruction, the peers take many times as long in bfloat16 as in float32.
    if BFLOAT16 in setup and not has_bfloat16_instruction(options):
        return False
    # Only PyTorch can be held to one instruction set.
    return options.isa == "best" or setup.startswith("torch:")


def saved_finalists(name: str, options: Options) -> list[str]:
    """The set-ups that ran the rounds of the saved run, and its leanest; none unless asked for."""
    saved = results.load().get(options.finalists_of or "", {}).get(name, {})
    if "parameters" not in saved:  # There is none, or it has only one precision.
        return []
    leanest = [leanest_torch(saved, precision) for precision in PRECISIONS]
    peers = saved["peers"].items()
    return [peer["setup"] for label, peer in peers if peer["step_ms"] or label in leanest]


def heat_ms(peer: Peer) -> float:
    return float(peer.heat["step_ms"])


def pick_finalists(name: str, peers: list[Peer]) -> list[Peer]:
    """The set-ups that may be the fastest in float32 or of all; a heat is too noisy to pick one."""
    most = MOST_FINALISTS_FOR_FOLDERS if TRAINED[name].from_folder else MOST_FINALISTS
    finalists = []
    for precision in PRECISIONS:
        rivals = [peer for peer in peers if precision_of(peer.name) in (FLOAT32, precision)]
        best = sorted(rivals, key=heat_ms)[:most]
        finalists += [peer for peer in best if heat_ms(peer) < CLOSE * heat_ms(best[0])]
    return list(dict.fromkeys(finalists))


def run_heats(
    name: str, options: Options, folder: Path, losses: list[float], stack: ExitStack
) -> list[Peer]:
    """Only the finalists among the result are still running."""
    peers: list[Peer] = []

    def start(setups: list[str]) -> None:
        for setup in (setup for setup in setups if usable(setup, options)):
            peers.append(stack.enter_context(closing(Peer(name, setup, options, folder))))
            check_losses(setup, peers[-1].heat["first_losses"], losses)
            for loser in set(peers) - set(pick_finalists(name, peers)):
                loser.close()

    if saved := saved_finalists(name, options):
        start(saved)
    else:
        for precision in PRECISIONS:
            first = len(peers)
            start(TRAINED[name].setups(precision))
            # Keeping freed memory is fast, but raises the peak.
            if torches := [peer for peer in peers[first:] if peer.framework == "torch"]:
                leanest = min(torches, key=lambda peer: peer.heat["peak_rss_mb"])
                start([f"{leanest.name}+default_malloc"])
    if not any(peer.framework == "torch" and BFLOAT16 not in peer.name for peer in peers):
        raise Failure("--skip leaves no set-up of PyTorch in float32")
    return peers


def measure(name: str, options: Options, folder: Path) -> Result:
    parameters = write_for_training(name, TRAINED[name], folder)
    first, *others = scull_setups(name, options.threads, folder).items()
    setups = dict([first, *(item for item in others if not set(item[0]) & set(options.skip))])
    losses, trials = checked_losses(name, setups, options, folder)
    ours: dict[tuple[str, str], list[Any]] = {label: [] for label in setups}
    peaks = []
    with ExitStack() as stack:
        peers = run_heats(name, options, folder, losses, stack)
        theirs: dict[Peer, list[float]] = {peer: [] for peer in pick_finalists(name, peers)}
        for number in range(options.rounds):
            log(f"{name}: round {number + 1} of {options.rounds}")
            peaks.append(fma_peak(options)["gflops"])
            # The set-ups that the peers are compared with run just before them.
            for (form, precision), words in reversed(setups.items()):
                steps = f"--steps={options.steps(trials[precision]['step_ms'])}"
                ours[form, precision].append(scull_bench(options, *words, steps, "--losses=1"))
            for peer, times in theirs.items():
                times.append(peer.train(options.steps(heat_ms(peer))))

    scull: dict[str, dict[str, Result]] = {}
    for (form, precision), rounds in ours.items():
        scull.setdefault(form, {})[precision] = {
            "step_ms": [result["step_ms"] for result in rounds],
            "compile_ms": [result["compile_ms"] for result in rounds],
            "memory_mb": max(result["peak_rss_mb"] for result in rounds),
        }
    return {
        "flops": trials[FLOAT32]["flops"],
        "parameters": parameters,
        "peak_gflops": peaks,
        "threads": options.threads,
        "scull": scull,
        "peers": {
            peer.label: {
                "setup": peer.name,
                "heat_ms": heat_ms(peer),
                "step_ms": theirs.get(peer, []),
                "memory_mb": peer.heat["peak_rss_mb"],
            }
            for peer in peers
        },
    }
