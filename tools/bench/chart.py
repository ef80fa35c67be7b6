"""Draws docs/speed.svg from the saved times of training steps."""

from html import escape
from statistics import median

from processes import ROOT, Failure
from results import RESULTS_FILE, load
from training_tables import fastest_peer, ours, speed_ups, torch_memory_mb
from workloads import WORKLOADS

CHART_FILE = ROOT / "docs" / "speed.svg"
# Both read on white and on black; the background is the page's.
INK, BAR = "#768390", "#4493f8"
WIDTH, TOP, ROW, BAR_HEIGHT = 760, 34, 28, 16
SPEED_LEFT, SPEED_WIDTH, MEMORY_LEFT, MEMORY_WIDTH = 104, 230, 490, 140
PEER_NAMES = {"torch": "PyTorch", "jax": "JAX", "paddle": "Paddle"}


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:.1f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float) -> str:
    top = y - BAR_HEIGHT / 2
    paint = f'fill="{BAR}" fill-opacity="0.55"'  # The range must show on top of it.
    return f'<rect x="{x}" y="{top}" width="{width:.1f}" height="{BAR_HEIGHT}" {paint}/>'


def line(path: str, style: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{INK}" {style}/>'


def draw() -> None:
    saved = load().get("training", {})
    results = {name: saved[name] for name in WORKLOADS if name in saved}
    machines = {result["hardware"] for result in results.values()}
    if len(machines) != 1:
        raise Failure(f"{RESULTS_FILE} needs results from one machine; run ./dev bench")
    gains = {name: speed_ups(result, ours(result)) for name, result in results.items()}
    memory = {name: (ours(r)["memory_mb"], torch_memory_mb(r)) for name, r in results.items()}
    speed_unit = SPEED_WIDTH / max(1, *map(max, gains.values()))
    memory_unit = MEMORY_WIDTH / max(1, *(scull / torch for scull, torch in memory.values()))
    bottom = TOP + ROW * len(results)

    parts = [
        text(SPEED_LEFT, 14, "Training speed, times the fastest peer's", 'font-weight="bold"'),
        text(MEMORY_LEFT, 14, "Peak memory, share of PyTorch's", 'font-weight="bold"'),
    ]
    for number, (name, result) in enumerate(results.items()):
        y = TOP + ROW * (number + 0.5)
        gain, (scull, torch) = median(gains[name]), memory[name]
        low, high = (SPEED_LEFT + speed_unit * pick(gains[name]) for pick in (min, max))
        peer = PEER_NAMES[fastest_peer(result).split()[0]]
        share = f"{scull / torch:.0%} of {torch:,.0f} MB"
        parts += [
            text(SPEED_LEFT - 8, y, name, 'text-anchor="end"'),
            bar(SPEED_LEFT, y, speed_unit * gain),
            line(f"M{low:.1f} {y - 5}v10m0 -5H{high:.1f}m0 -5v10", 'stroke-width="2"'),
            text(SPEED_LEFT + SPEED_WIDTH + 10, y, f"{gain:.2f}× {peer}"),
            bar(MEMORY_LEFT, y, memory_unit * scull / torch),
            text(MEMORY_LEFT + MEMORY_WIDTH + 10, y, share),
        ]
    for x, label in ((SPEED_LEFT + speed_unit, "1×"), (MEMORY_LEFT + memory_unit, "100%")):
        parts.append(line(f"M{x:.1f} {TOP}V{bottom}", 'stroke-dasharray="3 3"'))
        parts.append(text(x, bottom + 10, label, 'text-anchor="middle"'))
    note = f"Median and range of the rounds. {machines.pop()}."
    parts.append(text(SPEED_LEFT, bottom + 32, note, 'font-size="11"'))

    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}"'
        f' viewBox="0 0 {WIDTH} {bottom + 44}"'
        f' font-family="sans-serif" font-size="13" fill="{INK}" role="img">'
    )
    title = "<title>Scull's training speed and peak memory beside its peers</title>"
    CHART_FILE.write_text("\n".join((start, title, *parts, "</svg>\n")))
    print(CHART_FILE.relative_to(ROOT))
