"""Measures the readers: the memory to stream a CSV file, and the rate of an image folder."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from results import print_table, ratios, spread

SCULL = Path(__file__).resolve().parents[2] / "build" / "bin" / "scull"
RESNET = Path(__file__).with_name("resnet18.yaml")
SMALL_ROWS, IMAGES, ROUNDS, BATCH = 250_000, 640, 5, 16


def train(config: Path, model_dir: Path, *overrides: str) -> tuple[float, float]:
    """Returns the seconds and the peak memory in MB."""
    start = time.perf_counter()
    # Through `time`, because a child of this process would inherit its peak.
    words = [SCULL, "train", config, f"run.model_dir={model_dir}", *overrides]
    done = subprocess.run(["time", "-f", "%M", *map(str, words)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("id," + ",".join(f"x{i}" for i in range(12)) + ",kind,label\n")
        for first in range(0, rows, 10_000):
            x = random.normal(size=(10_000, 12)).round(3).tolist()
            for number, row in enumerate(x, first):
                file.write(f"r{number},{','.join(map(str, row))},k{number % 9},{row[0] > row[1]}\n")


def measure_streaming(folder: Path) -> None:
    config, table, rows = folder / "table.yaml", folder / "table.csv", []
    data = {"train": "table.csv", "keep": "id", "batch_size": 256, "validation": 0.01}
    # A small network at a fixed rate, so that reading is what is timed and a run can be extended.
    model = {"layers": [{"type": "linear", "units": 64}, "relu", {"type": "linear", "units": 2}]}
    run = {"epochs": 1, "eval_steps": 0}
    config.write_text(json.dumps({"data": data, "model": model, "optimizer": "adam", "run": run}))
    for count in (SMALL_ROWS, 10 * SMALL_ROWS):
        write_table(table, count)
        whole, resumed = folder / f"whole{count}", folder / f"resumed{count}"
        seconds, memory = train(config, whole)
        train(config, resumed, f"run.max_steps={count // 256 * 4 // 7}")
        train(config, resumed)
        first, second = (
            (run / "export/final/weights.safetensors").read_bytes() for run in (whole, resumed)
        )
        size = table.stat().st_size / 2**20
        rows.append(
            (f"{count:,}", f"{size:.0f}", f"{memory:.0f}", f"{seconds:.1f}", str(first == second))
        )
    print_table(
        ("rows", "file, MB", "peak memory, MB", "fit and one epoch, s", "resumes exactly"), rows
    )


def write_photos(folder: Path) -> None:
    """Writes photos of ImageNet's usual size, with enough grain to take about 100 kB each."""
    random = np.random.default_rng(0)
    for index in range(IMAGES):
        coarse = Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(coarse) + random.normal(0, 16, (375, 500, 1))
        path = folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def measure_images(folder: Path) -> None:
    write_photos(folder / "photos")
    data = [f"data.train={folder / 'photos'}", "data.image={size: 224, augment: [crop, flip]}"]

    def step_ms(steps: int, *overrides: str) -> float:
        """A short run's time is taken off, to leave the start and the export out."""
        seconds = []
        for count in (2, 2 + steps):
            shutil.rmtree(folder / "run", ignore_errors=True)
            seconds.append(
                train(RESNET, folder / "run", *data, f"run.max_steps={count}", *overrides)[0]
            )
        return (seconds[1] - seconds[0]) / steps * 1000

    alone, reading, both = [], [], []
    for _ in range(ROUNDS):
        bench = [str(SCULL), "bench", str(RESNET), *data, "--json", "--steps=8", "--losses=1"]
        alone.append(
            json.loads(subprocess.run(bench, capture_output=True, check=True).stdout)["step_ms"]
        )
        both.append(step_ms(16))
        reading.append(step_ms(40, "model.layers=[global_avg_pool, {type: linear, units: 10}]"))
    rows = [
        (name, spread(times), spread(ratios(times, alone), 2))
        for name, times in (("a step alone", alone), ("reading alone", reading), ("both", both))
    ]
    print_table((f"ResNet-18, {BATCH} JPEG files", "ms", "times a step alone"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="scull-bench-") as scratch:
        measure_streaming(Path(scratch))
        measure_images(Path(scratch))
