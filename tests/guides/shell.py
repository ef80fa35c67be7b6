"""One bash that runs a guide's blocks in turn, as the reader's terminal does."""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
from pathlib import Path

# Only a hang reaches this limit.
SECONDS_FOR_A_BLOCK = 900


class Shell:
    """Variables and background jobs last from block to block, and `close` ends them all."""

    def __init__(self, folder: Path, scratch: Path, environment: dict[str, str]) -> None:
        """The commands run in `folder`, and their scripts and outputs are kept in `scratch`."""
        self._scratch = scratch
        self._blocks_run = 0
        self._bash = subprocess.Popen(
            ["bash", "--noprofile", "--norc"],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, script: str) -> tuple[int | None, str]:
        """Returns the status of the last command that failed, or else 0, and all that was printed.

        The status is None if the script hung or ended the shell.
        """
        assert self._bash.stdin and self._bash.stdout
        self._blocks_run += 1
        source = self._scratch / f"{self._blocks_run}.sh"
        output = source.with_suffix(".txt")
        source.write_text(f"guide_status=0; trap 'guide_status=$?' ERR\n{script}")
        self._bash.stdin.write(
            f"source {shlex.quote(str(source))} </dev/null >{shlex.quote(str(output))} 2>&1\n"
            'echo "$guide_status"\n'
        )
        self._bash.stdin.flush()
        watchdog = threading.Timer(SECONDS_FOR_A_BLOCK, self._kill)
        watchdog.start()
        try:
            status = self._bash.stdout.readline()
        finally:
            watchdog.cancel()
        return int(status) if status else None, output.read_text(errors="replace")

    def close(self) -> None:
        self._kill()
        self._bash.communicate()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._bash.pid, signal.SIGKILL)
