"""Turns the times of training steps into ratios, and sets them beside the targets."""

from statistics import median

from results import Result, peak_shares, print_table, ratios, spread, verdict
from workloads import MEMORY_TARGET, OTHERS, TWO_THREADS_TARGET, WORKLOADS


def ours(result: Result) -> Result:
    return dict(next(iter(result["scull"].values())))


def fastest_peer(result: Result) -> str:
    times = {label: peer["step_ms"] for label, peer in result["peers"].items() if peer["step_ms"]}
    return str(min(times, key=lambda label: median(times[label])))


def speed_ups(result: Result, scull: Result) -> list[float]:
    return ratios(result["peers"][fastest_peer(result)]["step_ms"], scull["step_ms"])


def torch_memory_mb(result: Result) -> float:
    """The lowest peak of any set-up."""
    peers = result["peers"].items()
    return float(min(peer["memory_mb"] for label, peer in peers if label.startswith("torch")))


def print_details(name: str, result: Result) -> None:
    times = ours(result)["step_ms"]
    trainers = {f"Scull, {label}": scull for label, scull in result["scull"].items()}
    trainers |= sorted(result["peers"].items(), key=lambda item: item[1]["heat_ms"])
    rows = []
    for label, trainer in trainers.items():
        if theirs := trainer["step_ms"]:
            cells = spread(theirs), "" if theirs is times else spread(ratios(theirs, times), 2)
        else:
            cells = spread([trainer["heat_ms"]]), "heat only"
        rows.append((label, *cells, f"{trainer['memory_mb']:.0f}"))
    print(f"\n### {name}")
    print_table(("trainer", "step, ms", "times Scull's step", "peak memory, MB"), rows)
    print(f"\nFMA peak {spread(result['peak_gflops'], 0)} GFLOP/s.", flush=True)


def speed_row(name: str, result: Result) -> list[str]:
    scull, target = ours(result), (WORKLOADS | OTHERS)[name].target
    gains = speed_ups(result, scull)
    return [
        *(name, spread(scull["step_ms"]), fastest_peer(result)),
        *(spread(gains, 2), verdict(target, median(gains) >= target)),
        spread(peak_shares(result["flops"], scull["step_ms"], result["peak_gflops"]), 0),
    ]


def memory_row(name: str, result: Result) -> list[str]:
    scull, torch = ours(result)["memory_mb"], torch_memory_mb(result)
    met = verdict(MEMORY_TARGET, scull <= MEMORY_TARGET * torch)
    return [name, f"{scull:.0f}", f"{torch:.0f}", f"{scull / torch:.2f}", met]


def setups_row(name: str, result: Result) -> list[str]:
    workload, scull = WORKLOADS[name], ours(result)
    row = [name, spread(speed_ups(result, result["scull"]["imported"]), 2), "", ""]
    if alone := result["scull"].get("one thread"):
        gains = ratios(alone["step_ms"], scull["step_ms"])
        row[2] = spread(gains, 2)
        if workload.large and result["threads"] == 2:
            row[3] = verdict(TWO_THREADS_TARGET, median(gains) >= TWO_THREADS_TARGET)
    limit = workload.compile_target_ms
    met = verdict(limit, median(scull["compile_ms"]) < limit) if limit else ""
    return [*row, spread(scull["compile_ms"]), met]


def print_summary(results: dict[str, Result]) -> None:
    print("\n### Against the targets")
    print_table(
        ("workload", "step, ms", "fastest peer", "speed-up", "target", "% of FMA peak"),
        [speed_row(*item) for item in results.items()],
    )
    if not results.keys() <= WORKLOADS.keys():
        return
    print_table(
        ("workload", "peak memory, MB", "PyTorch's lowest", "share", "target"),
        [memory_row(*item) for item in results.items()],
    )
    print_table(
        ("workload", "speed-up from ONNX", "times one thread", "target", "compile, ms", "target"),
        [setups_row(*item) for item in results.items()],
    )
