"""Real daemons for the tests, from the folder $HONE_BIN."""

import os
import re
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import hone

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("HONE_BIN", ROOT / "build/bin"))


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def resident_bytes(client: hone.Client) -> int:
    return sum(device.resident_bytes for device in client.devices())


class Daemon:
    """It listens on a Unix socket unless `listen` is given, and has only "cpu" unless `opencl`."""

    def __init__(
        self,
        folder: Path,
        *options: object,
        listen: str = "",
        opencl: bool = False,
        programs: Path = BIN,
    ):
        self._programs = programs
        self.address = listen or f"unix:{folder}/socket"
        self._folder = folder
        self._options = [str(option) for option in options]
        self._environment = dict(os.environ, XDG_CACHE_HOME=str(folder))
        if not opencl:
            self._environment["OCL_ICD_VENDORS"] = str(folder)
        if "--read-only" in options:
            # Such a daemon makes no cache for itself.
            command = [BIN / "hone", "devices", "--cache", folder / "cache.db"]
            subprocess.run(command, env=self._environment, check=True, capture_output=True)
        self.start()

    def start(self) -> None:
        log = self.log = self._folder / "log"
        command = [
            self._programs / "honed",
            "--listen",
            self.address,
            "--cache",
            self._folder / "cache.db",
        ]
        with log.open("w") as file:
            self.process = subprocess.Popen(
                command + self._options, stderr=file, env=self._environment
            )
        wait_until(lambda: "listening on" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()
        if self.address.endswith(":0"):
            self.address = re.findall(r"listening on ([0-9.:]+)", log.read_text())[0]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def hone(self, *words: object) -> subprocess.CompletedProcess[str]:
        command = [BIN / "hone", *map(str, words), "--server", self.address]
        return subprocess.run(command, capture_output=True, text=True)
