"""Checks Scull against other tools. Run it with `./dev interop`."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from architecture_zoo import ARCHITECTURES
from architectures import check_architecture
from catalogue import check_catalogue
from jobs import JOBS, check_job
from logs import check_events, check_metrics
from python_package import check_python
from readers import check_images, check_tokens
from runners import Result
from tokenizer_checks import check_tokenizers
from torch_files import ROW_SHAPES, check_model


def check_serving(_: Path) -> Iterator[Result]:
    """Runs serve_clients with the Python that has the clients, which `dev` names."""
    command = [os.environ["SCULL_SERVING_PYTHON"], "-m", "serve_clients"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as clients:
        assert clients.stdout
        yield from (Result(**json.loads(line)) for line in clients.stdout)
    yield Result("serve", "the clients' exit status", abs(clients.returncode), 0)


# Each gets an empty folder.
CHECKS: dict[str, Callable[[Path], Iterator[Result]]] = {
    "catalogue": check_catalogue,
    **{name: partial(check_model, name) for name in ROW_SHAPES},
    **{name: partial(check_architecture, name) for name in ARCHITECTURES},
    "metrics": check_metrics,
    "events": check_events,
    "tokens": check_tokens,
    "tokenizers": check_tokenizers,
    "images": check_images,
    "python": check_python,
    "serve": check_serving,
    **{name: partial(check_job, name) for name in JOBS},
}
ROW = "{:<36} {:<31} {:>7} {:>9}  {}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev interop", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CHECKS)}")
    names = parser.parse_args().names or list(CHECKS)
    if unknown := [name for name in names if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}; there are {', '.join(CHECKS)}")

    print(ROW.format("subject", "check", "error", "tolerance", "result"))
    failures = 0
    for name in names:
        with tempfile.TemporaryDirectory(prefix="scull-interop-") as folder:
            for row in CHECKS[name](Path(folder)):
                failures += not row.passed
                verdict = ("ok" if row.passed else "FAILED") + (row.note and f": {row.note}")
                errors = f"{row.error:.1e}", f"{row.tolerance:.1e}"
                print(ROW.format(row.subject, row.check, *errors, verdict), flush=True)
    print(f"{failures} failed" if failures else "All passed.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
