"""Draws docs/speed.svg from the saved times of training steps."""

from html import escape
from statistics import median

from processes import ROOT, Failure
from results import RESULTS_FILE, load
from training_tables import fastest_peer, ours, speed_ups, torch_memory_mb
from workloads import BFLOAT16, FLOAT32, PRECISIONS, WORKLOADS

CHART_FILE = ROOT / "docs" / "speed.svg"
# These read on white and on black; the background is the page's.
INK, BARS = "#768390", {FLOAT32: "#4493f8", BFLOAT16: "#db6d28"}
LEGEND = {
    FLOAT32: "float32, against peers in float32",
    BFLOAT16: "bfloat16, against peers in either",
}
WIDTH, TOP, ROW, BAR_HEIGHT, BAR_GAP = 760, 34, 44, 15, 3
SPEED_LEFT, SPEED_WIDTH, MEMORY_LEFT, MEMORY_WIDTH = 104, 230, 490, 140
PEER_NAMES = {"torch": "PyTorch", "jax": "JAX", "paddle": "Paddle"}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:.1f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, precision: str) -> str:
    top = y - BAR_HEIGHT / 2
    paint = f'fill="{BARS[precision]}" fill-opacity="0.55"'  # The range must show on top of it.
    return f'<rect x="{x}" y="{top}" width="{width:.1f}" height="{BAR_HEIGHT}" {paint}/>'


def line(path: str, style: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{INK}" {style}/>'


def draw() -> None:
    saved = load().get("training", {})
    results = {name: saved[name] for name in WORKLOADS if name in saved}
    machines = {result["hardware"] for result in results.values()}
    if len(machines) != 1:
        raise Failure(f"{RESULTS_FILE} needs results from one machine; run ./dev bench")
    cases = [(name, precision) for name in results for precision in PRECISIONS]
    if any(precision not in results[name]["scull"].get("native", {}) for name, precision in cases):
        raise Failure(f"{RESULTS_FILE} needs results in both precisions; run ./dev bench")
    gains, memory = {}, {}
    for name, precision in cases:
        result, scull = results[name], ours(results[name], precision)
        gains[name, precision] = speed_ups(result, scull, precision)
        memory[name, precision] = scull["memory_mb"], torch_memory_mb(result, precision)
    speed_unit = SPEED_WIDTH / max(1, *map(max, gains.values()))
    memory_unit = MEMORY_WIDTH / max(1, *(scull / torch for scull, torch in memory.values()))
    bottom = TOP + ROW * len(results)

    parts = [
        text(SPEED_LEFT, 14, "Training speed, times the fastest peer's", 'font-weight="bold"'),
        text(MEMORY_LEFT, 14, "Peak memory, share of PyTorch's", 'font-weight="bold"'),
    ]
    for number, (name, result) in enumerate(results.items()):
        middle = TOP + ROW * (number + 0.5)
        parts.append(text(SPEED_LEFT - 8, middle, name, 'text-anchor="end"'))
        for side, precision in zip((-1, 1), PRECISIONS, strict=True):
            y = middle + side * (BAR_HEIGHT + BAR_GAP) / 2
            rounds, (our_mb, torch_mb) = gains[name, precision], memory[name, precision]
            low, high = (SPEED_LEFT + speed_unit * pick(rounds) for pick in (min, max))
            peer = PEER_NAMES[fastest_peer(result, precision).split()[0]]
            share = f"{our_mb / torch_mb:.0%} of {torch_mb:,.0f} MB"
            parts += [
                bar(SPEED_LEFT, y, speed_unit * median(rounds), precision),
                line(f"M{low:.1f} {y - 5}v10m0 -5H{high:.1f}m0 -5v10", 'stroke-width="2"'),
                text(SPEED_LEFT + SPEED_WIDTH + 10, y, f"{median(rounds):.2f}× {peer}"),
                bar(MEMORY_LEFT, y, memory_unit * our_mb / torch_mb, precision),
                text(MEMORY_LEFT + MEMORY_WIDTH + 10, y, share),
            ]
    for x, label in ((SPEED_LEFT + speed_unit, "1×"), (MEMORY_LEFT + memory_unit, "100%")):
        parts.append(line(f"M{x:.1f} {TOP}V{bottom}", 'stroke-dasharray="3 3"'))
        parts.append(text(x, bottom + 10, label, 'text-anchor="middle"'))
    for x, precision in zip((SPEED_LEFT, WIDTH // 2), PRECISIONS, strict=True):
        parts.append(bar(x, bottom + 34, BAR_HEIGHT, precision))
        parts.append(text(x + BAR_HEIGHT + 6, bottom + 34, LEGEND[precision]))
    note = f"Median and range of the rounds. {machines.pop()}."
    parts.append(text(SPEED_LEFT, bottom + 56, note, 'font-size="11"'))

    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}"'
        f' viewBox="0 0 {WIDTH} {bottom + 68}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}" role="img">'
    )
    title = "<title>Scull's training speed and peak memory beside its peers</title>"
    CHART_FILE.write_text("\n".join((start, title, *parts, "</svg>\n")))
    print(CHART_FILE.relative_to(ROOT))
