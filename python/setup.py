"""Builds libscull.so with CMake, and puts it inside the package (docs/reference/python.md)."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

CHECKOUT = Path(__file__).resolve().parents[1]


def version() -> str:
    project = CHECKOUT / "CMakeLists.txt"
    found = project.exists() and re.search(r"project\(scull VERSION (\S+)", project.read_text())
    if not found:
        raise SystemExit("This package is built from Scull's checkout: pip install ./python")
    return found[1]


def cmake(*arguments: object) -> None:
    if shutil.which("cmake") is None or subprocess.call(["cmake", *map(str, arguments)]) != 0:
        raise SystemExit(
            "CMake could not build libscull.so. Run ./dev build first, which installs what it "
            "needs, or set SCULL_LIBRARY to a library that is already built."
        )


def build_folder() -> Path:
    """The folder that `./dev build` uses, so that neither repeats the other's work."""
    if chosen := os.environ.get("SCULL_BUILD_DIR"):
        return CHECKOUT / chosen
    is_conda = (CHECKOUT / "build-conda").exists() and not (CHECKOUT / "build/build.ninja").exists()
    return CHECKOUT / ("build-conda" if is_conda else "build")


def build_library(prefix: Path) -> tuple[Path, Path]:
    """Gives the library, installed into `prefix`, and the folder of the plug-ins that are built."""
    build = build_folder()
    if not (build / "build.ninja").exists() and not (build / "Makefile").exists():
        cmake("-S", CHECKOUT, "-B", build, "-G", "Ninja", "-DSCULL_BUILD_TESTS=OFF")
    cmake("--build", build, "--target", "scull_c")
    cmake("--install", build, "--component", "python", "--prefix", prefix, "--strip")
    return prefix / "libscull.so.0", build / "lib" / "scull"


class BuildWithLibrary(build_py):
    def run(self) -> None:
        # What an earlier build left must not reach this wheel.
        shutil.rmtree(Path(self.build_lib, "scull"), ignore_errors=True)
        super().run()
        package = Path(CHECKOUT / "python" if self.editable_mode else self.build_lib, "scull")
        with tempfile.TemporaryDirectory() as prefix:
            if given := os.environ.get("SCULL_LIBRARY"):
                library = CHECKOUT / given
                plugins = library.parent / "scull"
                if not library.is_file():
                    raise SystemExit(f"SCULL_LIBRARY is {library}, which is not a file.")
            else:
                library, plugins = build_library(Path(prefix))
            # A running program may have the old file mapped, so it is not written over.
            (package / "libscull.so").unlink(missing_ok=True)
            shutil.copy(library, package / "libscull.so")
        for plugin in plugins.glob("libscull_*.so"):
            (package / "scull").mkdir(exist_ok=True)
            (package / "scull" / plugin.name).unlink(missing_ok=True)
            shutil.copy(plugin, package / "scull")


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The library ties the wheel to a platform, but not to a release of Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=version(),
    distclass=NativeDistribution,
    cmdclass={"build_py": BuildWithLibrary, "bdist_wheel": WheelForAnyPython},
)
