"""Rank 0 of nccl-tests, which prints the table: passes its output on, and reads it."""

from __future__ import annotations

import signal
import subprocess
import sys

from ..text import decode
from .parser import MAX_LOG_BYTES, parse
from .results import Run


def measure(argv: list[str], env: dict[str, str]) -> list[Run]:
    # Some MPIs hand each rank a descriptor.
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, close_fds=False) as process:
        # Wrong values make every rank fail, and mpirun then ends this one, whose report is still wanted.
        signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
        kept = bytearray()
        for line in process.stdout or ():
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()
            # NCCL_DEBUG=TRACE can outgrow any limit; rows start with a space or a digit.
            if len(kept) < MAX_LOG_BYTES or not line[:1].isalpha():
                kept += line
    runs = parse(decode(bytes(kept)), argv[0]) or [Run("nccl-tests")]
    run, ranks = runs[-1], int(env.get("WORLD_SIZE", 1))
    if process.returncode and not run.wrong:
        run.problems.append(f"{argv[0]} ended with code {process.returncode}")
    elif not run.rows:
        run.problems.append(f"{argv[0]} printed no results")
    if run.hosts and len(run.hosts) != ranks:
        run.problems.append(
            f"{argv[0]} counted {len(run.hosts)} of the {ranks} ranks; build it with MPI=1, or use --tool torch"
        )
    return runs
