"""Checks `scull serve` with real clients, and prints each result as a line of JSON.

The clients have an environment of their own, so `./dev interop serve` runs this as a program.
Arguments name the parts to run.
"""

import json
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from runners import Result, failure

from .following import check_following
from .manual import check_manual
from .openai_routes import check_openai
from .rows import check_job
from .trained import JOBS
from .triton import check_triton

# Each gets an empty folder.
PARTS: dict[str, Callable[[Path], Iterator[Result]]] = {
    **{name: partial(check_job, name) for name in JOBS},
    "tritonclient": check_triton,
    "openai": check_openai,
    "curl": check_manual,
    "following": check_following,
}


def results_of(name: str) -> Iterator[Result]:
    try:
        with tempfile.TemporaryDirectory(prefix="scull-interop-") as folder:
            yield from PARTS[name](Path(folder))
    except Exception as cause:  # Each client has errors of its own, and the other parts still run.
        yield failure(f"serve {name}", f"raises {type(cause).__name__}", cause)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    for part in sys.argv[1:] or PARTS:
        for result in results_of(part):
            print(json.dumps(asdict(result)), flush=True)
