"""Runs the `scull` command on one job, as a user does."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from runners import BIN

from .files import Row, read_csv
from .timing import Seconds, timed


class Failure(Exception):
    """Scull failed, or what it wrote is wrong. The other tasks still run."""


class Job:
    """The config in the folder `data`. All that Scull writes goes to `folder`, emptied first."""

    def __init__(self, data: Path, folder: Path) -> None:
        self.data, self.folder = data, folder
        self._export = folder / "out" / "export" / "final"
        self._predictions: dict[tuple[str, ...], list[Row]] = {}
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def train(self, overrides: Sequence[str]) -> Seconds:
        config, model_dir = self.data / "job.yaml", f"run.model_dir={self.folder / 'out'}"
        return timed(lambda: self._scull("train", config, model_dir, *overrides))

    def predict_into(self, output: str, test: str, *arguments: str) -> Path:
        """Predicts the data's file or folder `test`, and returns the path of the output."""
        path = self.folder / output
        flags = f"--input={self.data / test}", f"--output={path}"
        self._scull("predict", self._export, *flags, *arguments)
        return path

    def predictions(self, test: str, *arguments: str, count: int) -> list[Row]:
        """The rows that Scull predicts, which must be that many. It is asked only once."""
        key = (test, *arguments)
        if key not in self._predictions:
            output = "-".join(["predictions", *arguments]) + ".csv"
            self._predictions[key] = read_csv(self.predict_into(output, test, *arguments))
        rows = self._predictions[key]
        if len(rows) != count:
            raise Failure(f"there are {len(rows)} predictions for {test}, expected {count}")
        return rows

    def convert(self, output: str, *flags: str) -> Path:
        self._scull("convert", self._export, self.folder / output, *flags)
        return self.folder / output

    def _scull(self, *words: object) -> None:
        """Adds the command and all that it prints to scull.log."""
        command, log = [str(word) for word in (BIN / "scull", *words)], self.folder / "scull.log"
        with log.open("a") as file:
            print("+", shlex.join(command), file=file, flush=True)
            status = subprocess.run(command, stdout=file, stderr=file).returncode
        if status != 0:
            ending = "\n".join(log.read_text(errors="replace").splitlines()[-3:])
            raise Failure(f"scull {words[0]} gave status {status}; {log} ends:\n{ending}")
