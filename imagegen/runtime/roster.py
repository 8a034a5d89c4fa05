"""The ranks that another launcher started on this node.

Launchers lose what matters at the end of a job: torchrun turns every failure into exit code 1, and mpirun kills a rank
a second after SIGTERM. So each rank runs under `imagegen-launch rank`, which signs in here. The node's supervisor
signals the ranks itself, and learns from here which one failed first.
"""

from __future__ import annotations

import os
import shutil
import signal
import time

from . import files, proctree
from .supervisor import Supervisor, Watcher

VARIABLE = "IMAGEGEN_ROSTER"
_LAUNCHER_PATIENCE = 2


class Roster:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def create(self) -> None:
        self.remove()
        files.write(f"{self.folder}/owner", str(os.getpid()))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def owner_is_alive(self) -> bool:
        return proctree.is_alive(int(files.read(f"{self.folder}/owner") or 0))

    def sign_in(self) -> None:
        files.write(f"{self.folder}/pid-{os.getpid()}", "")

    def pids(self) -> list[int]:
        names = os.listdir(self.folder) if os.path.isdir(self.folder) else []
        return [int(name[4:]) for name in names if name.startswith("pid-") and proctree.is_alive(int(name[4:]))]

    def record(self, event: str, code: int, reason: str) -> None:
        """The first record of an event stays."""
        if os.path.isdir(self.folder):
            files.write(f"{self.folder}/{event}", f"{code} {reason}", replace=False)

    def recorded(self, event: str) -> tuple[int, str] | None:
        code, _, reason = files.read(f"{self.folder}/{event}").partition(" ")
        return (int(code), reason) if code else None


class RosterWatcher(Watcher):
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.end_launcher_at: float | None = None

    def tick(self, supervisor: Supervisor) -> None:
        failure = self.roster.recorded("failed")
        if failure:
            supervisor.stop(*failure)
        if self.end_launcher_at is None:
            return
        # With its ranks gone, a launcher has a moment to print its summary; it may be waiting for other nodes.
        if self.roster.pids():
            self.end_launcher_at = time.monotonic() + _LAUNCHER_PATIENCE
        elif time.monotonic() > self.end_launcher_at:
            self.end_launcher_at = None
            proctree.send(
                [pid for child in supervisor.children for pid in (child, *proctree.descendants(child))], signal.SIGKILL
            )

    def deliver(self, supervisor: Supervisor, number: int) -> bool:
        if supervisor.stopping:
            self.roster.record("stopping", supervisor.code, supervisor.reason)
            self.end_launcher_at = time.monotonic() + (_LAUNCHER_PATIENCE if self.roster.recorded("failed") else 0)
        proctree.send(self.roster.pids(), number)
        return True

    def busy(self, supervisor: Supervisor) -> bool:
        return supervisor.stopping and bool(self.roster.pids())
