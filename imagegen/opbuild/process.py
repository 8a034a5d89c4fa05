"""Runs other programs."""

from __future__ import annotations

import subprocess
from functools import lru_cache
from pathlib import Path
from typing import Mapping, Sequence


def run(argv: Sequence[str], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> tuple[bool, str]:
    """Whether the command succeeded, and all that it printed."""
    try:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except OSError as error:
        return False, f"cannot run {argv[0]}: {error.strerror}"
    output = done.stdout.decode(errors="replace")
    if done.returncode < 0:
        output += f"\n{argv[0]} was killed by signal {-done.returncode}"
    return done.returncode == 0, output


@lru_cache(maxsize=None)
def ask(program: str, option: str) -> str:
    """What a program says about itself."""
    return run([program, option])[1]
