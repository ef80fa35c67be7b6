"""Fine-tunes published models on raw files, into out/tasks/, and scores them beside the peers."""

import argparse
import sys

import torch
import transformers

from . import cache, embedding, photos, reranker, segmenter, tagger, topics
from .comparison import measure_peers, measure_scull
from .table import print_comparisons

TASKS = {
    task.name: task
    for task in (
        topics.TASK,
        tagger.TASK,
        reranker.TASK,
        embedding.TASK,
        photos.TASK,
        photos.DINOV2_TASK,
        segmenter.TASK,
    )
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev pretrained tasks", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="NAME|KEY=VALUE",
        help=f"a task, of {', '.join(TASKS)}; or an override for each of Scull's jobs",
    )
    parser.add_argument("--baselines-only", action="store_true", help="do not run Scull")
    parser.add_argument("--skip-exports", action="store_true", help="do not convert the models")
    parser.add_argument(
        "--splits", type=int, choices=(1, 2, 3), default=3, help="how many of the photos' to run"
    )
    arguments = parser.parse_intermixed_args()
    arguments.overrides = [word for word in arguments.words if "=" in word]
    arguments.names = [word for word in arguments.words if "=" not in word] or list(TASKS)
    if unknown := [name for name in arguments.names if name not in TASKS]:
        parser.error(f"there is no task {unknown[0]}; there are {', '.join(TASKS)}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    torch.set_num_threads(1)  # Saved times are then alike, whatever the number of cores.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    comparisons = []
    for task in (TASKS[name] for name in arguments.names):
        splits = [cache.prepare(task, split) for split in range(min(task.splits, arguments.splits))]
        comparison = measure_peers(task, splits)
        if not arguments.baselines_only:
            measure_scull(comparison, splits, arguments.overrides, not arguments.skip_exports)
        for failure in comparison.failures:
            print(f"{task.name} failed: {failure}", file=sys.stderr)
        comparisons.append(comparison)

    print_comparisons(comparisons)
    if arguments.overrides:
        print(f"Scull's jobs had the overrides `{' '.join(arguments.overrides)}`.")
    if failed := [comparison.task.name for comparison in comparisons if comparison.failures]:
        print(f"Failed: {', '.join(failed)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
