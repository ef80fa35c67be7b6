"""Turns the times of training steps into ratios, and sets them beside the targets.

Scull in float32 is compared with the peers in float32, and in bfloat16 with the peers in either.
"""

from statistics import median

from results import Result, peak_shares, print_table, ratios, spread, verdict
from workloads import (
    BFLOAT16,
    FLOAT32,
    MEMORY_TARGET,
    PRECISIONS,
    TEXT,
    TRAINED,
    TWO_THREADS_TARGET,
    WORKLOADS,
    precision_of,
)

# A parameter, its gradient and AdamW's two moments, in float32.
ADAMW_BYTES_A_PARAMETER = 4 * 4


def ours(result: Result, precision: str = FLOAT32) -> Result:
    """The native model's figures, or else the imported one's."""
    return dict(next(iter(result["scull"].values()))[precision])


def rivals(result: Result, precision: str) -> dict[str, Result]:
    peers = result["peers"].items()
    return {label: peer for label, peer in peers if precision_of(label) in (FLOAT32, precision)}


def fastest_peer(result: Result, precision: str) -> str:
    peers = rivals(result, precision).items()
    times = {label: median(peer["step_ms"]) for label, peer in peers if peer["step_ms"]}
    return min(times, key=lambda label: times[label])


def speed_ups(result: Result, scull: Result, precision: str) -> list[float]:
    return ratios(result["peers"][fastest_peer(result, precision)]["step_ms"], scull["step_ms"])


def leanest_torch(result: Result, precision: str) -> str:
    torches = [label for label in rivals(result, precision) if label.startswith("torch")]
    return min(torches, key=lambda label: result["peers"][label]["memory_mb"])


def torch_memory_mb(result: Result, precision: str) -> float:
    return float(result["peers"][leanest_torch(result, precision)]["memory_mb"])


def print_details(name: str, result: Result) -> None:
    times = ours(result)["step_ms"]
    trainers = {
        f"Scull, {form}, {precision}": scull
        for form, precisions in result["scull"].items()
        for precision, scull in precisions.items()
    }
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


def float32_row(name: str, result: Result, form: str) -> list[str]:
    scull, target = result["scull"][form][FLOAT32], TRAINED[name].target
    gains = speed_ups(result, scull, FLOAT32)
    return [
        *(name, form, spread(scull["step_ms"]), fastest_peer(result, FLOAT32)),
        *(spread(gains, 2), verdict(target, median(gains) >= target)),
        spread(peak_shares(result["flops"], scull["step_ms"], result["peak_gflops"]), 0),
    ]


def mixed_row(name: str, result: Result, form: str) -> list[str]:
    scull, target = result["scull"][form], TRAINED[name].mixed_target
    gains = {precision: speed_ups(result, scull[precision], BFLOAT16) for precision in PRECISIONS}
    faster = min(PRECISIONS, key=lambda precision: median(scull[precision]["step_ms"]))
    return [
        *(name, form, spread(scull[BFLOAT16]["step_ms"]), fastest_peer(result, BFLOAT16)),
        *(spread(gains[BFLOAT16], 2), faster, spread(gains[faster], 2)),
        verdict(target, median(gains[faster]) >= target),
    ]


def memory_row(name: str, result: Result, form: str, precision: str) -> list[str]:
    scull, torch = result["scull"][form][precision]["memory_mb"], torch_memory_mb(result, precision)
    row = [name, form, precision, f"{scull:.0f}", f"{torch:.0f}", f"{scull / torch:.2f}"]
    if name not in TEXT:
        return [*row, verdict(MEMORY_TARGET, scull <= MEMORY_TARGET * torch)]
    one_copy = ADAMW_BYTES_A_PARAMETER * result["parameters"] / 2**20
    return [*row, f"{one_copy:.0f}", f"{scull - one_copy:.0f}"]


def setups_row(name: str, result: Result) -> list[str]:
    workload, scull = WORKLOADS[name], ours(result)
    row = [name, "", ""]
    if alone := result["scull"].get("one_thread"):
        gains = ratios(alone[FLOAT32]["step_ms"], scull["step_ms"])
        row[1] = spread(gains, 2)
        if workload.large and result["threads"] == 2:
            row[2] = verdict(TWO_THREADS_TARGET, median(gains) >= TWO_THREADS_TARGET)
    limit = workload.compile_target_ms
    met = verdict(limit, median(scull["compile_ms"]) < limit) if limit else ""
    return [*row, spread(scull["compile_ms"]), met]


def print_summary(results: dict[str, Result]) -> None:
    models = [
        (name, result, form)
        for name, result in results.items()
        for form in ("native", "imported")
        if form in result["scull"]
    ]
    start = ("workload", "model")
    print("\n### In float32, against the fastest peer in float32")
    print_table(
        (*start, "step, ms", "fastest peer", "speed-up", "target", "% of FMA peak"),
        [float32_row(*model) for model in models],
    )
    if mixed := [model for model in models if BFLOAT16 in model[1]["scull"][model[2]]]:
        print("\n### Against the fastest peer in any precision")
        faster = ("Scull's faster", "its speed-up", "target")
        print_table(
            (*start, "bfloat16 step, ms", "fastest peer", "speed-up", *faster),
            [mixed_row(*model) for model in mixed],
        )
    print("\n### Peak memory")
    is_text = results.keys() <= TEXT.keys()
    limits = ("parameters, gradients and moments", "all else") if is_text else ("target",)
    print_table(
        (*start, "precision", "MB", "PyTorch's lowest", "share", *limits),
        [
            memory_row(name, result, form, precision)
            for name, result, form in models
            for precision in result["scull"][form]
        ],
    )
    if results.keys() <= WORKLOADS.keys():
        print("\n### Threads and compiling, in float32")
        print_table(
            ("workload", "times one thread", "target", "compile, ms", "target"),
            [setups_row(*item) for item in results.items()],
        )
