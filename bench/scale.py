"""`check` and `render` of large matrices, against `docker buildx bake --print`. Prints a Markdown table."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3
IMAGEGEN = [sys.executable, "-m", "imagegen"]


def measured(command, folder, before=lambda: None):
    """The median wall time, and the peak memory in MB."""
    times, peak = [], 0
    for _ in range(RUNS):
        before()
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed")
        peak = max(peak, usage.ru_maxrss / 1024)
    return statistics.median(times), peak


def imagegen_times(folder, count):
    axes = {
        "ngc": ["24.05", "24.06", "24.07", "24.08", "24.09"],
        "deepspeed": ["0.14.4", "0.15.4", "0.16.9", "0.19.8"],
        "ops": ["jit", "cpu_adam", "fused_adam", ["fused_adam", "fused_lamb"], "all"],
        "pip": [f"transformers==4.{minor}.0" for minor in range(count // 100)],
    }
    (folder / "big.yaml").write_text(json.dumps({"family": "ngc", "gpus": ["A100", "H100"], "matrix": axes}))
    check = measured([*IMAGEGEN, "check", "-m", "big.yaml"], folder)
    command = [*IMAGEGEN, "render", "-m", "big.yaml", "--out", "out"]
    return check, measured(command, folder, lambda: shutil.rmtree(folder / "out", ignore_errors=True))


def bake_time(folder, count):
    """Of plain targets as one would write them by hand, which bake reads faster than it does ours."""
    targets = {f"t{n}": {"dockerfile": f"{n}/Dockerfile", "tags": [f"image:{n}"]} for n in range(count)}
    (folder / "bake.json").write_text(json.dumps({"group": {"default": {"targets": list(targets)}}, "target": targets}))
    return measured(["docker", "buildx", "bake", "--file=bake.json", "--print"], folder)


def main():
    with tempfile.TemporaryDirectory() as name:
        bake, _ = bake_time(Path(name), 1000)
        small, large = imagegen_times(Path(name), 1000), imagegen_times(Path(name), 10_000)
    print(f"| Command | 1,000 images | Against `bake --print` ({bake:.2f} s) | 10,000 images | Growth |")
    print("|---|---|---|---|---|")
    for command, (seconds, memory), (more_seconds, more_memory) in zip(("check", "render"), small, large, strict=True):
        print(
            f"| `{command}` | {seconds:.2f} s, {memory:.0f} MB | {seconds / bake:.2f}× "
            f"| {more_seconds:.1f} s, {more_memory:.0f} MB | {more_seconds / seconds:.1f}× |"
        )


if __name__ == "__main__":
    main()
