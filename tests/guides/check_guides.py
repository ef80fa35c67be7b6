"""Follows the guides in docs/guides against an installed Scull, and fails if one has drifted.

Each guide runs in an empty temporary folder. guide.py describes the markup, and shown_output.py
how outputs are compared.
"""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from guide import Commands, Excerpt, File, GuideError, read_steps
from shell import Shell
from shown_output import find_difference

GUIDES = Path(__file__).resolve().parents[2] / "docs" / "guides"
# A guide serves on port 8000, and the check puts a free port in its place.
SHOWN_PORT = re.compile(r"(?:(?<=localhost:)|(?<=127\.0\.0\.1:)|(?<=--port=))8000\b")


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def run_commands(step: Commands, shell: Shell, verbose: bool) -> str | None:
    """Returns how the output differs from the guide's, if it does. A failed command raises."""
    status, output = shell.run(step.script)
    if verbose:
        print(f"--- line {step.line}\n{output}", flush=True)
    if status != step.status:
        ending = "hung or ended the shell" if status is None else f"gave the status {status}"
        raise GuideError(step.line, f"the commands {ending}, and printed:\n{output}")
    if step.shown is not None and (found := find_difference(step.shown, output, step.tolerance)):
        return f"line {step.line}: {found}\nThe commands printed:\n{output}"
    return None


def follow(markdown: str, prefix: Path, verbose: bool = False) -> Iterator[str]:
    """Takes a guide's steps, and yields each problem. It stops at a command that fails."""
    environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "LC_ALL": "C"}
    with tempfile.TemporaryDirectory(prefix="scull-guide-") as scratch:
        folder = Path(scratch, "work")
        folder.mkdir()
        with contextlib.closing(Shell(folder, Path(scratch), environment)) as shell:
            try:
                for step in read_steps(SHOWN_PORT.sub(str(free_port()), markdown)):
                    if isinstance(step, File):
                        (folder / step.name).write_text(step.text)
                    elif isinstance(step, Excerpt):
                        file = folder / step.name
                        if not file.is_file() or step.text not in file.read_text():
                            yield f"line {step.line}: {step.name} does not have this excerpt"
                    elif problem := run_commands(step, shell, verbose):
                        yield problem
            except GuideError as error:
                yield str(error)


def check_guides(names: list[str], prefix: Path, verbose: bool) -> bool:
    all_agree = True
    for name in names:
        start = time.monotonic()
        problems = list(follow((GUIDES / f"{name}.md").read_text(), prefix, verbose))
        for problem in problems:
            print(f"docs/guides/{name}.md, {problem}")
        result = "FAILED" if problems else "ok"
        print(f"{name}: {result} in {time.monotonic() - start:.0f} s", flush=True)
        all_agree = all_agree and not problems
    return all_agree


def main() -> int:
    known = sorted(path.stem for path in GUIDES.glob("*.md"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(known)}")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--build", type=Path, help="a build to install into a temporary prefix")
    source.add_argument("--prefix", type=Path, help="an installation")
    parser.add_argument("--verbose", action="store_true", help="show all that the commands print")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no guide '{unknown[0]}'; the guides are {', '.join(known)}")

    # The default action would skip the clean-up, and leave a guide's server running.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))

    with tempfile.TemporaryDirectory(prefix="scull-prefix-") as temporary:
        prefix = (options.prefix or Path(temporary)).resolve()
        if options.build:
            install = ["cmake", "--install", options.build, "--prefix", prefix]
            subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        if not (prefix / "bin" / "scull").is_file():
            parser.error(f"{prefix} has no bin/scull")
        return 0 if check_guides(options.names or known, prefix, options.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
