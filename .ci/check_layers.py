"""Checks that the given C++ files include only what their layer may."""

import re
import sys
from pathlib import Path

LAYERS = ["framework", "operators", "executor", "io", "estimator", "tools"]
INCLUDE = re.compile(r'\s*#\s*(?:include|define\s+HWY_TARGET_INCLUDE)\s*[<"]([^>"]+)[>"]')
KERNELS = "executor/cpu/kernels/"
# A standard header has no folder and no suffix; cpuid.h is the compiler's.
KERNELS_MAY_INCLUDE = re.compile(
    rf"\w+|cpuid\.h|hwy/.+|scull/({KERNELS}.+|executor/plan/kernel_specs\.h|"
    r"framework/(types/dtype|primitives/scalar)\.h)"
)


def fault(path: str, header: str) -> str | None:
    """Why `path` may not include `header`, or None if it may."""
    layer = path.split("/")[0]
    if layer not in LAYERS:
        return None
    parts = header.split("/")
    if ".." in parts:
        return 'includes start at "scull/"'
    if path.startswith(KERNELS) and not KERNELS_MAY_INCLUDE.fullmatch(header):
        return "the kernels depend on Highway and the standard library alone"
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    if parts[0] == "scull" and parts[1] not in allowed:
        return f"{layer} may use only {', '.join(allowed)}"
    return None


def main() -> int:
    status = 0
    for path in sys.argv[1:]:
        for number, line in enumerate(Path(path).read_text(encoding="utf-8").splitlines(), 1):
            if (match := INCLUDE.match(line)) and (reason := fault(path, match[1])):
                print(f"{path}:{number}: includes {match[1]}, but {reason}")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
