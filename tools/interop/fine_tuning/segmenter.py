"""A segmenter: finds the animals, produce and vehicles in collages of Tux Paint's stamps.

Household things lie among them and count as background, so an outline alone is not enough. No stamp
is in both the training images and the test's.
"""

import random
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.metrics import jaccard_score

from . import stamps
from .job import Failure, Job
from .task import Baseline, Goal, Outcome, Scores, Task

Mask = NDArray[np.uint8]

TRAIN_IMAGES, TEST_IMAGES, SIZE = 120, 60, 128
# The stamps of each class, in the order of the masks' values, and the masks' colours.
CLASSES = [["household"], ["bird", "mammal"], ["fruit", "vegetable"], ["vehicle"]]
PALETTE = [0, 0, 0, 230, 60, 60, 60, 180, 60, 60, 100, 230]


def background(rng: random.Random) -> Image.Image:
    """Broad patches of colour, under a finer texture."""

    def noise(least: int, most: int) -> Image.Image:
        width, height = rng.randint(least, most), rng.randint(least, most)
        cells = Image.frombytes("RGB", (width, height), rng.randbytes(3 * width * height))
        return cells.resize((SIZE, SIZE), Image.Resampling.BICUBIC)

    return Image.blend(noise(1, 4), noise(6, 48), rng.uniform(0.1, 0.4))


def collage(photos: list[list[Path]], rng: random.Random) -> tuple[Image.Image, Image.Image]:
    """An image and its mask, from the photos of each class."""
    image, mask = background(rng), Image.new("P", (SIZE, SIZE))
    mask.putpalette(PALETTE)
    for value in (0, *rng.choices(range(1, len(CLASSES)), k=rng.randint(1, 3))):
        side = rng.randint(SIZE * 3 // 8, SIZE * 3 // 4)
        stamp = ImageOps.contain(stamps.cut_out(rng.choice(photos[value])), (side, side))
        if rng.random() < 0.5:
            stamp = ImageOps.mirror(stamp)
        corner = rng.randint(0, SIZE - stamp.width), rng.randint(0, SIZE - stamp.height)
        image.paste(stamp, corner, stamp)
        mask.paste(value, corner, Image.fromarray(np.asarray(stamp.getchannel("A")) >= 128))
    return image, mask


def write_data(folder: Path, seed: int) -> None:
    rng = random.Random(seed)
    photos = [[path for name in names for path in stamps.photos(name)] for names in CLASSES]
    divided = [stamps.divide(paths, len(paths) * 2 // 3, rng) for paths in photos]
    for side, (part, count) in enumerate((("train", TRAIN_IMAGES), ("test", TEST_IMAGES))):
        images, masks = folder / part / "images", folder / part / "masks"
        images.mkdir(parents=True)
        masks.mkdir()
        for number in range(count):
            image, mask = collage([sides[side] for sides in divided], rng)
            image.save(images / f"{number:03}.jpg", quality=90)
            mask.save(masks / f"{number:03}.png", bits=8)


def read_masks(folder: Path) -> Mask:
    """One for each test image."""
    masks = [np.asarray(Image.open(folder / f"{n:03}.png")) for n in range(TEST_IMAGES)]
    if wrong := {mask.shape for mask in masks} - {(SIZE, SIZE)}:
        raise Failure(f"a mask in {folder} has the shape {wrong.pop()}, expected {(SIZE, SIZE)}")
    return np.stack(masks)


def mean_iou(data: Path, predicted: Mask) -> Scores:
    """Over the classes, background included, each counted on the pixels of all the images."""
    truth, values = read_masks(data / "test" / "masks"), range(len(CLASSES))
    mean = jaccard_score(truth.ravel(), predicted.ravel(), labels=values, average="macro")
    return {"mean IoU": 100 * mean}


def all_background(_model: str, data: Path) -> Outcome:
    return Outcome(mean_iou(data, np.zeros((TEST_IMAGES, SIZE, SIZE), np.uint8)))


def score(job: Job) -> Scores:
    return mean_iou(job.data, read_masks(job.predict_into("masks", "test/images")))


TASK = Task(
    name="segmenter",
    model="microsoft/resnet-18",
    rows=f"{TRAIN_IMAGES} / {TEST_IMAGES} images",
    config="data: {train: train}",
    write_data=write_data,
    baselines=(Baseline("all background", Goal.BEAT, all_background),),
    score=score,
    check_folder=None,  # transformers has no segmenter of this kind.
)
