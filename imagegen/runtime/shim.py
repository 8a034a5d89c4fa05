"""Stays as the parent of one rank, between it and the launcher. See roster.py for why."""

from __future__ import annotations

import os
import time

from .errors import FAILED
from .process import Process
from .roster import Roster
from .supervisor import Supervisor, Watcher


class _Reporter(Watcher):
    def __init__(self, roster: Roster) -> None:
        self.roster = roster
        self.next_look = 0.0
        self.stopped_from_above = False

    def tick(self, supervisor: Supervisor) -> None:
        if time.monotonic() > self.next_look:
            self.next_look = time.monotonic() + 1
            if not self.roster.owner_is_alive():
                supervisor.stop(FAILED, "the node's launcher is gone")

    def deliver(self, supervisor: Supervisor, number: int) -> bool:
        if supervisor.stopping:
            self.stopped_from_above = bool(self.roster.recorded("stopping"))
            if not self.stopped_from_above and supervisor.code:
                self.roster.record("failed", supervisor.code, supervisor.reason)
        return False


def run_rank(process: Process, roster: Roster, grace: float) -> int:
    supervisor = Supervisor(grace, transparent=True)
    reporter = _Reporter(roster)
    # The machine's own ssh brings ranks to nodes where we keep no roster.
    if os.path.isdir(roster.folder):
        supervisor.watchers.append(reporter)
        roster.sign_in()
        if roster.recorded("stopping"):
            return 0
    supervisor.start(process)
    code = supervisor.wait()
    # The node has its exit code already, and a failure now would make the launcher cut the other ranks' grace short.
    return 0 if reporter.stopped_from_above else code
