"""Runs clang-tidy on every file that the build compiles, skipping those that have passed before.

A pass is remembered under a hash of all that decides it: the file with its includes expanded and
its comments and macros kept, the flags, the configuration and clang-tidy's version. The checkout's
path is left out, so checkouts share results.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Earlier versions run every check over the system headers too, which doubles the time.
TIDY = "clang-tidy-22"
COMPILER = "clang++-22"
# The build's flags may be meant for g++. Deprecations are left to the build, because clang
# reports one inside libstdc++ 12's std::stable_sort.
EXTRA_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
UNUSED_RESULT_SECONDS = 30 * 24 * 3600


def flags_of(entry: dict[str, str]) -> list[str]:
    """Without the file, the output, the precompiled header and what only g++ takes."""
    flags = [flag for flag in shlex.split(entry["command"])[1:] if flag != "-fno-gnu-unique"]
    for name in ("-o", "-c", "-include"):
        if name in flags:
            del flags[flags.index(name) : flags.index(name) + 2]
    return flags + EXTRA_FLAGS


def result_key(entry: dict[str, str], version: bytes) -> str | None:
    """None if the file cannot be preprocessed, which clang-tidy will then report."""
    command = [COMPILER, *flags_of(entry), entry["file"], "-E", "-frewrite-includes"]
    expanded = subprocess.run(command, cwd=entry["directory"], capture_output=True, check=False)
    if expanded.returncode != 0:
        return None
    configs = [folder / ".clang-tidy" for folder in Path(entry["file"]).parents]
    pieces = [version, shlex.join(command).encode(), expanded.stdout]
    pieces += [config.read_bytes() for config in configs if config.exists()]
    # CMake keeps the path as it was typed, which may lead through a link.
    checkout = next(p for p in Path(entry["file"]).parents if p.resolve() == ROOT)
    return hashlib.sha256(b"\0".join(pieces).replace(bytes(checkout) + b"/", b"")).hexdigest()


def check(entry: dict[str, str], cache: Path, version: bytes) -> str:
    """Returns "cached", "passed" or "failed"."""
    key = result_key(entry, version)
    if key is not None and (cache / key).exists():
        (cache / key).touch()
        return "cached"
    command = [TIDY, "--quiet", entry["file"], "--", *flags_of(entry)]
    result = subprocess.run(
        command, cwd=entry["directory"], capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return "failed"
    if key is not None and key == result_key(entry, version):  # Unless it was edited meanwhile.
        (cache / key).touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    args = parser.parse_args()

    def is_wanted(file: Path) -> bool:
        generated = file.is_relative_to(args.build.resolve())
        return not generated and any(file.is_relative_to(path.resolve()) for path in args.paths)

    database = json.loads((args.build / "compile_commands.json").read_bytes())
    entries = {e["file"]: e for e in database if is_wanted(Path(e["file"]).resolve())}
    if not entries:
        parser.error("the build compiles none of those files")
    about = subprocess.check_output([TIDY, "--version"]).splitlines()
    version = b"".join(line for line in about if b"version" in line)  # The rest names the CPU.

    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        counts = Counter(
            pool.map(lambda entry: check(entry, args.cache, version), entries.values())
        )
    for result in args.cache.iterdir():
        if result.stat().st_mtime < time.time() - UNUSED_RESULT_SECONDS:
            result.unlink(missing_ok=True)
    print("clang-tidy:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
