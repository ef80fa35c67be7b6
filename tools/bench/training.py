"""Times one workload's training step in Scull and in its peers."""

import json
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from model_files import write_for_training
from processes import HERE, Failure, Options, Peer, fma_peak, log, scull_bench
from results import Result
from workloads import (
    DATA_FILE,
    LEARNING_RATE,
    MOMENTUM,
    ONNX_FILE,
    OTHERS,
    WEIGHTS_FILE,
    WORKLOADS,
    Workload,
)

LOSS_TOLERANCE = 1e-3
# A framework whose heat is this many times the best cannot win by drift, and runs no rounds.
HOPELESS = 3
# A heat is a short trial run. If two are within this factor, drift may have decided between them.
CLOSE = 1.5


def check_losses(name: str, losses: list[float], expected: list[float]) -> None:
    if not np.allclose(losses, expected, rtol=LOSS_TOLERANCE, atol=0):
        raise Failure(f"the losses differ\n{name}: {losses}\nScull: {expected}")


def scull_setups(name: str, workload: Workload, threads: int, folder: Path) -> dict[str, list[str]]:
    """The arguments of `scull bench`, by label. The first is the one that others are held to."""
    imported = folder / "imported.json"
    config = {
        "model": {"import": ONNX_FILE},
        "data": {"train": DATA_FILE, "batch_size": workload.batch_size, "shuffle": False},
        "loss": "softmax_cross_entropy",
        "optimizer": {"type": "momentum", "learning_rate": LEARNING_RATE, "momentum": MOMENTUM},
    }
    imported.write_text(json.dumps(config))
    from_onnx = {"imported": [str(imported), f"--threads={threads}"]}
    if name in OTHERS:
        return from_onnx
    native = [
        str(HERE / f"{name}.yaml"),
        f"data.train={folder / DATA_FILE}",
        f"--weights={folder / WEIGHTS_FILE}",
    ]
    one_thread = {"one thread": [*native, "--threads=1"]} if threads > 1 else {}
    return {"native": [*native, f"--threads={threads}"], **from_onnx, **one_thread}


def usable(peer: str, options: Options) -> bool:
    if "conda" in peer and not options.conda:
        return False
    # Only PyTorch can be held to one instruction set.
    return options.isa == "best" or peer.startswith("torch:")


def start_peers(
    name: str, options: Options, folder: Path, losses: list[float], stack: ExitStack
) -> list[Peer]:
    def start(setup: str) -> Peer:
        peer = stack.enter_context(closing(Peer(name, setup, options, folder)))
        check_losses(setup, peer.heat["first_losses"], losses)
        return peer

    peers = [start(setup) for setup in (WORKLOADS | OTHERS)[name].peers if usable(setup, options)]
    if name in WORKLOADS:  # Keeping freed memory is fast, but raises the peak.
        torches = [peer for peer in peers if peer.framework == "torch"]
        leanest = min(torches, key=lambda peer: peer.heat["peak_rss_mb"])
        peers.append(start(f"{leanest.name}+default_malloc"))
    return peers


def heat_ms(peer: Peer) -> float:
    return float(peer.heat["step_ms"])


def pick_finalists(peers: list[Peer]) -> list[Peer]:
    """Up to three close set-ups of each framework, since a heat is too noisy to pick one."""
    finalists = []
    for framework in dict.fromkeys(peer.framework for peer in peers):
        setups = sorted((peer for peer in peers if peer.framework == framework), key=heat_ms)
        finalists += [peer for peer in setups[:3] if heat_ms(peer) < CLOSE * heat_ms(setups[0])]
    limit = HOPELESS * min(map(heat_ms, finalists))
    return [peer for peer in finalists if heat_ms(peer) < limit]


def measure(name: str, options: Options, folder: Path) -> Result:
    workload = (WORKLOADS | OTHERS)[name]
    write_for_training(name, workload, folder)
    setups = scull_setups(name, workload, options.threads, folder)
    ours: dict[str, list[Any]] = {label: [] for label in setups}

    def time_scull(label: str, steps: int, losses: int) -> Any:
        return scull_bench(options, *setups[label], f"--steps={steps}", f"--losses={losses}")

    first = time_scull(next(iter(setups)), 1, workload.checked_steps)
    losses, peaks = first["first_losses"], []
    with ExitStack() as stack:
        peers = start_peers(name, options, folder, losses, stack)
        theirs: dict[Peer, list[float]] = {peer: [] for peer in pick_finalists(peers)}
        for number in range(options.rounds):
            log(f"{name}: round {number + 1} of {options.rounds}")
            peaks.append(fma_peak(options)["gflops"])
            # The set-up that the peers are compared with runs just before them.
            for label in reversed(setups):
                checked = workload.checked_steps if number == 0 else 1
                result = time_scull(label, options.steps(first["step_ms"]), checked)
                check_losses(f"Scull, {label}", result["first_losses"], losses[:checked])
                ours[label].append(result)
            for peer, times in theirs.items():
                times.append(peer.train(options.steps(heat_ms(peer))))

    return {
        "flops": first["flops"],
        "peak_gflops": peaks,
        "threads": options.threads,
        "scull": {
            label: {
                "step_ms": [result["step_ms"] for result in rounds],
                "compile_ms": [result["compile_ms"] for result in rounds],
                "memory_mb": max(result["peak_rss_mb"] for result in rounds),
            }
            for label, rounds in ours.items()
        },
        "peers": {
            peer.label: {
                "heat_ms": heat_ms(peer),
                "step_ms": theirs.get(peer, []),
                "memory_mb": peer.heat["peak_rss_mb"],
            }
            for peer in peers
        },
    }
