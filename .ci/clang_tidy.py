"""Runs clang-tidy on every file that the build compiles, skipping those that have passed before.

A pass is remembered under a hash of all that decides it: the file with its includes expanded and
its comments and macros kept, the flags, the configuration and clang-tidy's version. The checkout's
path is left out, so checkouts share results.

Much of the time would go to parsing the same system headers again, so files with the same flags
share a precompiled header. It holds only system headers that each of those files includes anyway,
so a missing include is still an error.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Earlier versions run every check over the system headers too, which doubles the time.
TIDY = "clang-tidy-22"
COMPILER = "clang++-22"
# The build's flags may be meant for g++. Deprecations are left to the build, because clang
# reports one inside libstdc++ 12's std::stable_sort.
EXTRA_FLAGS = ["-Wno-unknown-warning-option", "-Wno-deprecated-declarations"]
# Only g++ takes these, or only the joined sources need them.
BUILD_FLAGS = ("-fno-gnu-unique", "-Wno-subobject-linkage", "-fmacro-prefix-map")
UNUSED_RESULT_SECONDS = 30 * 24 * 3600
# The system headers that are slow to parse. Each further one makes the groups of files smaller.
COMMON_HEADERS = [
    *("algorithm", "cmath", "functional", "map", "memory", "optional", "string", "vector"),
    "absl/status/statusor.h",
    "gmock/gmock.h",
    "google/protobuf/message.h",
    "gtest/gtest.h",
    "nlohmann/json.hpp",
]
# Precompiling takes about as long as it saves on this many files.
FEWEST_FILES_TO_PRECOMPILE = 3


@dataclass
class Source:
    path: str
    directory: str
    flags: tuple[str, ...]
    # None if the file cannot be preprocessed, which clang-tidy will then report.
    result_key: str | None = None
    files_read: frozenset[Path] = frozenset()
    precompiled: Path | None = None

    def common_headers(self) -> tuple[str, ...]:
        system = [str(file) for file in self.files_read if file.is_relative_to("/usr")]
        return tuple(h for h in COMMON_HEADERS if any(file.endswith(f"/{h}") for file in system))


def separate(entry: dict[str, str]) -> list[dict[str, str]]:
    """An entry for each source that the build joins into this one, so each is checked alone."""
    file = Path(entry["file"])
    if file.parent.name != "Unity":
        return [entry]
    joined = re.findall(r'^#include "(.+)"$', file.read_text(), re.MULTILINE)
    return [entry | {"file": source} for source in joined]


def flags_of(entry: dict[str, str]) -> list[str]:
    """Without the file, the output, the precompiled header and the BUILD_FLAGS."""
    flags = [flag for flag in shlex.split(entry["command"])[1:] if not flag.startswith(BUILD_FLAGS)]
    for name in ("-o", "-c", "-include"):
        if name in flags:
            del flags[flags.index(name) : flags.index(name) + 2]
    return flags + EXTRA_FLAGS


def read_source(entry: dict[str, str], version: bytes) -> Source:
    source = Source(entry["file"], entry["directory"], tuple(flags_of(entry)))
    command = [COMPILER, *source.flags, source.path, "-E", "-frewrite-includes"]
    expanded = subprocess.run(command, cwd=source.directory, capture_output=True, check=False)
    if expanded.returncode != 0:
        return source
    configs = [folder / ".clang-tidy" for folder in Path(source.path).parents]
    configs = [config for config in configs if config.exists()]
    pieces = [version, shlex.join(command).encode(), expanded.stdout]
    pieces += [config.read_bytes() for config in configs]
    # CMake keeps the path as it was typed, which may lead through a link.
    checkout = next(p for p in Path(source.path).parents if p.resolve() == ROOT)
    content = b"\0".join(pieces).replace(bytes(checkout) + b"/", b"")
    source.result_key = hashlib.sha256(content).hexdigest()
    # The preprocessor writes such a line as it enters a file.
    entered = re.findall(rb'\n# 1 "([^<"][^"]*)"', expanded.stdout)
    source.files_read = frozenset(
        [*configs, *(Path(source.directory, e.decode()) for e in entered)]
    )
    return source


def groups_to_precompile(sources: list[Source]) -> list[list[Source]]:
    """The files of a group have the same flags, and include the same common headers."""
    groups: dict[object, list[Source]] = defaultdict(list)
    for source in sources:
        if headers := source.common_headers():
            groups[source.flags, headers].append(source)
    return [group for group in groups.values() if len(group) >= FEWEST_FILES_TO_PRECOMPILE]


def precompile(group: list[Source], folder: Path) -> None:
    """If that fails, the files are checked without a precompiled header."""
    first = group[0]
    header, output = folder / f"{first.result_key}.h", folder / f"{first.result_key}.pch"
    header.write_text("".join(f"#include <{name}>\n" for name in first.common_headers()))
    command = [COMPILER, *first.flags, "-fpch-instantiate-templates", "-xc++-header", str(header)]
    result = subprocess.run([*command, "-o", str(output)], cwd=first.directory, check=False)
    if result.returncode == 0:
        for source in group:
            source.precompiled = output


def check(source: Source, cache: Path, start_time: float) -> str:
    """Returns "passed" or "failed"."""
    command = [TIDY, "--quiet", source.path, "--", *source.flags]
    if source.precompiled is not None:
        command += ["-include-pch", str(source.precompiled)]
    result = subprocess.run(
        command, cwd=source.directory, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return "failed"
    # If a file was edited meanwhile, the key may not stand for what has passed.
    is_unchanged = all(f.exists() and f.stat().st_ctime < start_time for f in source.files_read)
    if source.result_key is not None and is_unchanged:
        (cache / source.result_key).touch()
    return "passed"


def check_all(entries: list[dict[str, str]], cache: Path, jobs: int) -> Counter[str]:
    """Counts the files that were "cached", "passed" or "failed"."""
    about = subprocess.check_output([TIDY, "--version"]).splitlines()
    version = b"".join(line for line in about if b"version" in line)  # The rest names the CPU.
    start_time = time.time()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(jobs) as pool:
        unchecked = []
        for source in pool.map(lambda entry: read_source(entry, version), entries):
            if source.result_key is not None and (cache / source.result_key).exists():
                (cache / source.result_key).touch()
                counts["cached"] += 1
            else:
                unchecked.append(source)
        groups = groups_to_precompile(unchecked)
        list(pool.map(lambda group: precompile(group, Path(folder)), groups))
        counts.update(pool.map(lambda source: check(source, cache, start_time), unchecked))
    return counts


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
    database = [single for entry in database for single in separate(entry)]
    entries = {e["file"]: e for e in database if is_wanted(Path(e["file"]).resolve())}
    if not entries:
        parser.error("the build compiles none of those files")

    args.cache.mkdir(parents=True, exist_ok=True)
    counts = check_all(list(entries.values()), args.cache, args.jobs)
    for result in args.cache.iterdir():
        if result.stat().st_mtime < time.time() - UNUSED_RESULT_SECONDS:
            result.unlink(missing_ok=True)
    print("clang-tidy:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
