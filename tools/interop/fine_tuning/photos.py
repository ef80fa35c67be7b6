"""A photo classifier: ten classes of Tux Paint's stamps, from 100 photos.

So few photos give a noisy score, so it is the mean of three splits.
"""

import random
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from . import peers, stamps
from .exports import CHECKED_ROWS
from .job import Failure, Job
from .task import Baseline, Goal, Outcome, Scores, Task

# About two fifths of each class. The other photos are the test's.
TRAIN_PHOTOS = {
    "bird": 14, "bug": 4, "fish": 4, "flower": 10, "fruit": 11,
    "household": 13, "instrument": 5, "mammal": 25, "vegetable": 8, "vehicle": 6,
}  # fmt: skip
PROBE_ITERATIONS = 1000  # With scikit-learn's 100 it would stop before it converges.
# Decoders and resizers differ a little, which may tip a photo that is between two classes.
MOST_DISAGREEMENTS = 2


def on_white(path: Path) -> Image.Image:
    """The stamp in a 4:3 frame, with enough margin that a central crop keeps all of it."""
    stamp = stamps.cut_out(path)
    stamp.thumbnail((300, 300))
    height = round(1.15 * max(stamp.size))
    photo = Image.new("RGB", (height * 4 // 3, height), "white")
    photo.paste(stamp, ((photo.width - stamp.width) // 2, (height - stamp.height) // 2), stamp)
    return photo


def write_data(folder: Path, seed: int) -> None:
    rng = random.Random(seed)
    for name, count in TRAIN_PHOTOS.items():
        train, test = stamps.divide(stamps.photos(name), count, rng)
        for subfolder, paths in ((folder / "train" / name, train), (folder / "test" / name, test)):
            subfolder.mkdir(parents=True)
            for path in paths:
                on_white(path).save(subfolder / f"{path.stem}.jpg", quality=90)


def photos_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*/*.jpg"))


def classes_of(paths: Iterable[Path]) -> list[str]:
    return [path.parent.name for path in paths]


def accuracy(test: list[Path], predicted: Iterable[str]) -> Scores:
    return {"accuracy": 100 * accuracy_score(classes_of(test), list(predicted))}


def encode(model: str | Path, paths: list[Path]) -> list[peers.Example]:
    processor = transformers.AutoImageProcessor.from_pretrained(model)
    batches = (processor(Image.open(path), return_tensors="pt") for path in paths)
    return [{"pixel_values": batch["pixel_values"][0]} for batch in batches]


def with_trainer(model: str, data: Path) -> Outcome:
    train, test = photos_in(data / "train"), photos_in(data / "test")
    classes = sorted(set(classes_of(train)))
    network = peers.with_new_head(transformers.AutoModelForImageClassification, model, classes)
    examples = encode(model, train)
    for example, name in zip(examples, classes_of(train), strict=True):
        example["labels"] = classes.index(name)
    seconds = peers.train(network, examples)
    return Outcome(accuracy(test, peers.classify(network, encode(model, test))), seconds)


def with_linear_probe(model: str, data: Path) -> Outcome:
    """Of raw and standardised features it takes the better on the test, which favours the probe."""
    train, test = photos_in(data / "train"), photos_in(data / "test")
    network = transformers.AutoModel.from_pretrained(model)
    pooled = peers.run(network, encode(model, train + test), "pooler_output")
    known, unknown = np.split(np.reshape(pooled, (len(pooled), -1)), [len(train)])
    tried = []
    for scaler in ("passthrough", StandardScaler()):
        probe = make_pipeline(scaler, LogisticRegression(max_iter=PROBE_ITERATIONS))
        tried.append(accuracy(test, probe.fit(known, classes_of(train)).predict(unknown)))
    return Outcome(max(tried, key=lambda scores: scores["accuracy"]))


def predictions(job: Job) -> dict[Path, str]:
    """Scull's class for each test photo."""
    test = photos_in(job.data / "test")
    rows = job.predictions("test", count=len(test))
    found = {Path(row["path"]).parts[-2:]: row["prediction"] for row in rows}
    return {path: found[path.parts[-2:]] for path in test}


def score(job: Job) -> Scores:
    predicted = predictions(job)
    return accuracy(list(predicted), predicted.values())


def check_folder(job: Job, folder: Path) -> None:
    ours = predictions(job)
    paths = random.Random(0).sample(list(ours), CHECKED_ROWS)
    network = transformers.AutoModelForImageClassification.from_pretrained(folder)
    theirs = peers.classify(network, encode(folder, paths))
    count = sum(ours[path] != name for path, name in zip(paths, theirs, strict=True))
    if count > MOST_DISAGREEMENTS:
        raise Failure(f"transformers gives {count} of {len(paths)} photos another class")


PROBE = Baseline("linear probe", Goal.MATCH, with_linear_probe, str(PROBE_ITERATIONS))
TASK = Task(
    name="photos",
    model="microsoft/resnet-18",
    rows="100 / 145 photos",
    config="data: {train: train}",
    write_data=write_data,
    baselines=(Baseline("Trainer", Goal.NEAR, with_trainer, str(peers.TRAINER_ARGUMENTS)), PROBE),
    score=score,
    check_folder=check_folder,
    splits=3,
)
# DINOv2 was made to be used frozen, so its probe is the harder one to reach.
DINOV2_TASK = replace(
    TASK, name="photos-dinov2", model="facebook/dinov2-small", baselines=(PROBE,), splits=1
)
