"""The launcher's start-up time and the scaling of rank tables, each against a baseline of the same run.

Usage: python bench/launcher.py. Prints a Markdown table, and exits 1 if a ratio is over its limit.
"""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from imagegen.provision import launcher  # noqa: E402
from imagegen.runtime.ascend import command as ranktable  # noqa: E402

START_LIMIT = 4
TABLE_LIMIT = 12
DEVICES = 16


def medians(actions: list[Callable[[], object]], rounds: int) -> list[float]:
    """In milliseconds. The actions take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds + 1):
        for action, own in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            own.append((time.perf_counter() - start) * 1000)
    return [statistics.median(own[1:]) for own in times]


def install(folder: Path) -> tuple[Path, Path]:
    """The launcher as an image holds it, and a Python with no packages, whose start nothing slows."""
    venv.create(folder / "venv", symlinks=True)
    python, script = folder / "venv/bin/python", folder / "imagegen-launch"
    launcher.lay_out(REPOSITORY / "imagegen", folder / "lib", script, python)
    return python, script


def start_up(folder: Path) -> list[tuple[str, float, float]]:
    python, script = install(folder)
    run = [script, "run", "--", "true"]
    task = {"RANK": "1", "SIZE": "2", "LOCAL_RANK": "1", "LOCAL_SIZE": "2"}
    cases = {
        "`run -- true`": (run, {}),
        "as a task of mpirun": (run, {f"OMPI_COMM_WORLD_{name}": value for name, value in task.items()}),
    }
    as_init = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if shutil.which("unshare") and not subprocess.run([*as_init, "true"], capture_output=True, check=False).returncode:
        cases["as PID 1, `unshare` and the exit included"] = ([*as_init, *run], {})

    def action(argv: list, env: dict[str, str]) -> Callable[[], object]:
        return lambda: subprocess.run(argv, env={"PATH": os.environ["PATH"], **env}, check=True)

    bare, *times = medians([action([python, "-c", "pass"], {}), *(action(*case) for case in cases.values())], 60)
    return [(name, own, bare) for name, own in zip(cases, times, strict=True)]


def rank_tables(folder: Path) -> list[float]:
    """From info files to checked JSON, inside this process: Python's start would flatter the ratio."""
    paths = []
    for node in range(1024):
        network = f"{node // 256}.{node % 256}"
        addresses = ",".join(f"{device}:29.{device}.{network}" for device in range(DEVICES))
        paths.append(folder / f"npu_{node}.info")
        paths[-1].write_text(f"ip={addresses}\nhost=10.0.{network}\n")

    def action(nodes: int) -> Callable[[], object]:
        def write() -> None:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                ranktable.main(["--format", "1.0", *map(str, paths[:nodes])], {})
            assert output.getvalue().count("rank_id") == nodes * DEVICES

        return write

    return medians([action(1024), action(102)], 15)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        rows = [
            (f"Start-up, {case}", own, "`python -c pass`", bare, START_LIMIT)
            for case, own, bare in start_up(Path(name))
        ]
        large, small = rank_tables(Path(name))
    rows.append((f"Rank table, 1,024 nodes × {DEVICES} devices", large, "102 nodes", small, TABLE_LIMIT))
    print("| Case | Median | Baseline | Ratio | Limit |\n|---|--:|---|--:|--:|")
    for case, own, baseline, base, limit in rows:
        print(f"| {case} | {own:.1f} ms | {baseline}: {base:.1f} ms | {own / base:.1f} | {limit} |")
    return int(any(own / base > limit for _, own, _, base, limit in rows))


if __name__ == "__main__":
    sys.exit(main())
