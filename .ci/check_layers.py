"""Checks the includes of every C++ file under the current folder against the design.

A layer uses only the layers before it, and only their public headers. Inside a layer, no two
modules may depend on each other, where a module is a header together with its source file.

No two headers may define a type of the same name. The linker would silently give both types the
constructor and the other inline functions of one of them.
"""

import re
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

LAYERS = ["framework", "operators", "executor", "io", "estimator", "tools"]
INCLUDE = re.compile(r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*[<"]([^>"]+)[>"]')
NAMESPACE = re.compile(r"namespace ?(\S*) \{$")
TYPE = re.compile(r"(?:struct|class|enum class|enum) (\w+)(?: final)?(?: :[^;{]*)? \{")
KERNELS = "executor/cpu/kernels/"
# A standard header has no folder and no suffix; cpuid.h is the compiler's.
KERNELS_MAY_INCLUDE = re.compile(
    rf"\w+|cpuid\.h|hwy/.+|scull/({KERNELS}.+|framework/(types/(dtype|half)|primitives/scalar)\.h)"
)
# These count as one module, because what they describe is circular: a program holds ops, an op's
# attributes may hold a block of a program, and an op's rules build programs.
CORE = re.compile(
    r"framework/(program|op_def|op_registry|builder|var|primitives|types/attrs"
    r"|ir/blame|ir/draft|ir/graph)"
)


def fault(path: str, header: str, public: set[str]) -> str | None:
    """Why `path` may not include `header`, or None if it may."""
    if ".." in header.split("/"):
        return 'includes start at "scull/"'
    if path.startswith(KERNELS) and not KERNELS_MAY_INCLUDE.fullmatch(header):
        return "the kernels depend on Highway and the standard library alone"
    if not header.startswith("scull/"):
        return None
    included = header.removeprefix("scull/")
    layer, owner = path.split("/")[0], included.split("/")[0]
    allowed = LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else LAYERS
    if owner not in allowed:
        return f"{layer} may use only {', '.join(allowed)}"
    if owner != layer and included not in public:
        return f"that is internal to {owner} (see cmake/public_headers.txt)"
    return None


def module_of(path: str) -> str:
    stem = re.sub(r"(-inl)?\.(h|cc|c)$", "", path)
    return "the framework's core" if CORE.fullmatch(stem) else stem


def repeated_types(headers: list[Path]) -> list[str]:
    """A fault for each type that several headers define in the same namespace."""
    definers: dict[str, list[str]] = defaultdict(list)
    for header in headers:
        namespaces: list[str] = []
        for line in header.read_text(encoding="utf-8").splitlines():
            if match := NAMESPACE.match(line):
                namespaces.append(match[1])
            elif line.startswith("}  // namespace"):
                namespaces.pop()
            elif match := TYPE.match(line):
                definers["::".join([*namespaces, match[1]])].append(header.as_posix())
    return [
        f"{name} is defined in {' and in '.join(paths)}"
        for name, paths in definers.items()
        if len(set(paths)) > 1
    ]


def main() -> int:
    public = set(Path("cmake/public_headers.txt").read_text(encoding="utf-8").splitlines())
    files = [file for folder in [*LAYERS, "examples"] for file in Path(folder).rglob("*")]
    faults = repeated_types(sorted(file for file in files if file.suffix == ".h"))
    uses: dict[str, set[str]] = defaultdict(set)
    for file in sorted(file for file in files if file.suffix in (".h", ".cc", ".c")):
        path = file.as_posix()
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            if reason := fault(path, match[1], public):
                faults.append(f"{path}:{number}: includes {match[1]}, but {reason}")
            if match[1].startswith("scull/"):
                uses[module_of(path)] |= {module_of(match[1].removeprefix("scull/"))}
    graph = {module: used - {module} for module, used in uses.items()}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            break
        except CycleError as error:
            cycle = error.args[1][::-1]
            faults.append(f"these include each other: {' -> '.join(cycle)}")
            graph[cycle[0]].remove(cycle[1])  # Go on to find the other cycles.
    for line in faults:
        print(line)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
