"""The wheel builder against plain `pip wheel`, on causal-conv1d and flash-attn, for sm_90.

    python bench/extensions.py SDISTS STATE [--seconds 570] [--only NAME] [--no-check] [--no-baselines]
    python bench/extensions.py SDISTS STATE --sample --seconds 7200

SDISTS is a folder with their source releases. Each call goes on from what STATE holds, stops after --seconds, and exits
with 3 while work is left, or 1 after a failure. It needs no engine or index: only nvcc, a CUDA torch below 2.14,
setuptools, wheel, packaging, ninja and psutil. Where there is a GPU, each wheel is held to torch's own results as
soon as it is built, by tests/opbuild/test_extensions_gpu.py, which needs pytest and einops.

--sample builds only three of flash-attn's files, with each of the two and to the end, in one call, and compares their
CPU time. With 24 GiB, set NVCC_THREADS=2: pip's compilers for four targets at once do not fit.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
# What their stages pass to the builder for `gpus: [H100]`. tests/stages/test_wheels.py holds these to the recipes.
COMMON = ["--accelerator=cuda", "--archs=9.0", "--every-arch", "--lean"]
FOR_HOPPER = (
    "sed -i -E '/^ *(} else )?if .(is_sm8x|max_smem_per_block >=)/ { s/if /if constexpr /; s/is_sm8x/false/; "
    "s/max_smem_per_block/227 * 1024/; s/max_smem_per_sm/228 * 1024/ }' csrc/flash_attn/src/flash_?wd_launch_template.h"
)
ORDERS = {
    "flash-attn": (
        ["--gb-per-job=9", "--gb-per-thread=4", f"--prepare={FOR_HOPPER}"],
        {"FLASH_ATTN_CUDA_ARCHS": "90", "FLASH_ATTENTION_FORCE_BUILD": "TRUE"},
    ),
    "causal-conv1d": (["--gb-per-job=2", "--in-parts"], {"CAUSAL_CONV1D_FORCE_BUILD": "TRUE"}),
}
AIM = 8  # a whole baseline is stopped once it has shown a little more
MUST = 3  # and is not begun without the time to show this
SAMPLE = slice(10, 70, 10)  # of flash-attn's 72 .cu files: two forward, two backward, two split; each head size once
SMALL_SAMPLE = slice(10, 70, 20)  # one of each kind
SAMPLE_SECONDS = 280  # by then its few files leave most cores idle
WORTH_STARTING = 140  # seconds. What is cut short is lost, or says little
CHECK_SECONDS = 20  # the least that the check on a GPU is begun with
LONGEST, MORE_TO_DO = 570, 3


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    finished: bool


class FailedError(Exception):
    pass


class Bench:
    def __init__(self, sdists: Path, state: Path, seconds: float) -> None:
        self.sdists, self.state, self.deadline = sdists.resolve(), state.resolve(), time.monotonic() + seconds
        self.cores = len(os.sched_getaffinity(0))
        self.failed: set[str] = set()
        self.state.mkdir(parents=True, exist_ok=True)
        self.file = self.state / "report.json"
        self.report = json.loads(self.file.read_text()) if self.file.exists() else {name: {} for name in ORDERS}

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def sdist(self, name: str) -> Path:
        (found,) = self.sdists.glob(f"{name.replace('-', '_')}-*.tar.gz")
        return found

    def timed(self, argv: list[str], env: dict[str, str], log: str, limit: float) -> Run:
        started, before = time.monotonic(), cpu_seconds()
        with (self.state / log).open("a") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            process = subprocess.Popen(argv, cwd=self.state, env={**os.environ, **env}, **options)
            try:
                if process.wait(max(limit, 0)):
                    raise FailedError(f"{(self.state / log).read_text()[-3000:]}\nIt failed; see {self.state / log}.")
            except subprocess.TimeoutExpired:
                return Run(time.monotonic() - started, sum(members(process.pid).values()), False)
            finally:
                while pids := members(process.pid):  # ninja gives each compiler a process group of its own
                    for pid in pids:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
                process.wait()
        return Run(time.monotonic() - started, cpu_seconds() - before, True)

    def builder(self, name: str, source: Path, label: str, cache: str) -> Run:
        words, env = ORDERS[name]
        argv = [sys.executable, "-m", "imagegen.opbuild.extension", str(source), f"--name={name}"]
        argv += [*COMMON, *words, f"--cache={cache}", "--work=work", f"--out=ours-{label}"]
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        return self.timed(argv, {**env, "PYTHONPATH": path}, f"{label}.log", self.left)

    def ours(self, name: str) -> None:
        """The compiles that a stop cuts short are lost, and count against it."""
        run, report = self.builder(name, self.sdist(name), name, "cache"), self.report[name]
        report.update(built=run.finished, ours=round(report.get("ours", 0) + run.seconds, 1))
        times = re.findall(r"compiled (.*) in ([\d.]+) s", (self.state / f"{name}.log").read_text())
        report.update(calls=report.get("calls", 0) + 1, objects=len(times))
        report["compiler_seconds"] = round(sum(float(seconds) for _, seconds in times))
        report["longest"] = dict(sorted(times, key=lambda pair: -float(pair[1]))[:6])
        self.save()

    def check(self, name: str) -> None:
        argv = [sys.executable, "-m", "pytest", "-m", "rig", "--noconftest", "--tb=short", "-k", name.replace("-", "_")]
        argv.append(str(ROOT / "tests/opbuild/test_extensions_gpu.py"))
        if self.timed(argv, {"STATE": str(self.state)}, f"check-{name}.log", self.left).finished:
            self.report[name]["agrees_with_torch"] = True
            self.save()

    def plain(self, name: str, source: Path, enough: float) -> Run:
        """Its own switch against the download is all that it gets beside the target, since there may be no network."""
        env = {key: value for key, value in ORDERS[name][1].items() if key.endswith("FORCE_BUILD")}
        env.update(TORCH_CUDA_ARCH_LIST="9.0", TORCH_NO_COMPILER_WRAPPER="1")
        options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-index", f"--wheel-dir=plain-{name}"]
        argv = [sys.executable, "-m", "pip", "wheel", *options, str(source)]
        return self.timed(argv, env, f"plain-{name}.log", min(self.left, enough))

    def baseline(self, name: str) -> None:
        report = self.report[name]
        if name == "flash-attn":
            tree, sample, scale = self.sampled(name, SAMPLE)
            run = self.plain(name, tree, SAMPLE_SECONDS)
            # As if the whole build kept every core busy, which favours it.
            seconds, how = run.cpu_seconds * scale / self.cores, f"a sample's CPU time x {scale:g} / cores"
            report["sample"] = sample
        else:
            run = self.plain(name, self.sdist(name), 1.05 * AIM * report["ours"])
            seconds, how = run.seconds, "the whole build"
        report.update(plain=round(seconds, 1), plain_ran=round(run.seconds), speedup=round(seconds / report["ours"], 1))
        report["plain_is"] = how if run.finished else f"a lower bound: {how}, which was stopped"
        report["plain_finished"] = run.finished
        self.save()

    def sampled(self, name: str, which: slice) -> tuple[Path, list[str], float]:
        """Its source with only these files to compile, and how many times as many the whole has."""
        shutil.rmtree(self.state / "sample", ignore_errors=True)
        shutil.unpack_archive(self.sdist(name), self.state / "sample")
        (setup,) = self.state.glob("sample/*/setup.py")
        pattern = r'(?m)^ *"csrc/flash_attn/(src/\w+\.cu|flash_api\.cpp)",\n'
        files = [file for file in re.findall(pattern, setup.read_text()) if file.endswith(".cu")]
        setup.write_text(re.sub(pattern, lambda line: line[0] * (line[1] in files[which]), setup.read_text()))
        return setup.parent, files[which], len(files) / len(files[which])

    def sample_by_both(self, name: str) -> None:
        """CPU time is compared, since so few files leave cores idle."""
        tree, sample, _ = self.sampled(name, SMALL_SAMPLE)
        ours = self.builder(name, tree, "sample", "sample/cache")  # cold: `sampled` empties that folder
        report = self.report[name]["sample_by_both"] = {"files": sample, "ours": ours._asdict()}
        self.save()
        if not ours.finished:
            raise FailedError("The wheel builder did not finish the sample; give it more --seconds.")
        plain = self.plain(name, self.sampled(name, SMALL_SAMPLE)[0], self.left)
        report["plain"] = plain._asdict()
        report["cpu_ratio" if plain.finished else "cpu_ratio_at_least"] = plain.cpu_seconds / ours.cpu_seconds
        self.save()

    def attempt(self, step: Callable[[str], None], name: str) -> None:
        """One package's failure leaves the call's time to the other."""
        try:
            step(name)
        except FailedError as error:
            print(error, flush=True)
            self.failed.add(name)

    def run(self, names: Sequence[str], *, baselines: bool, gpu: bool) -> bool:
        """Our wheels and their checks come first: the speed of a wrong one says nothing."""
        reports = {name: self.report[name] for name in names}
        for name, report in reports.items():
            if not report.get("built") and self.left > WORTH_STARTING:
                self.attempt(self.ours, name)
            if gpu and report.get("built") and not report.get("agrees_with_torch") and self.left > CHECK_SECONDS:
                self.attempt(self.check, name)
        built = {
            name: report for name, report in reports.items() if report.get("agrees_with_torch" if gpu else "built")
        }
        if reports.keys() - built.keys() - self.failed:
            return False
        for name, report in built.items() if baselines else ():
            # A whole build that a call's end has stopped short of the aim is tried anew by a call with more time.
            is_open = not report.get("plain_finished") and report.get("speedup", 0) < AIM and "sample" not in report
            enough = SAMPLE_SECONDS if name == "flash-attn" else min(MUST * report["ours"], LONGEST - 10)
            if is_open and self.left > max(enough, report.get("plain_ran", 0) + WORTH_STARTING):
                self.attempt(self.baseline, name)
        return not baselines or all("plain" in report for report in built.values())

    def save(self) -> None:
        self.file.write_text(json.dumps(self.report, indent=2) + "\n")


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def members(session: int) -> dict[int, float]:
    """Its living processes, each with the CPU seconds of itself and of its children that have ended."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            fields = (path / "stat").read_text().rpartition(")")[2].split()
            if int(fields[3]) == session and fields[0] != "Z":
                found[int(path.name)] = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sdists", type=Path)
    parser.add_argument("state", type=Path)
    parser.add_argument("--seconds", type=float, default=LONGEST)
    parser.add_argument("--only", choices=ORDERS, help="this package alone")
    parser.add_argument("--no-check", action="store_true", help="for a machine whose GPU is not an sm_90")
    parser.add_argument("--no-baselines", action="store_true", help="stop when our wheels are built")
    parser.add_argument("--sample", action="store_true", help="flash-attn's sample alone, by both")
    args = parser.parse_args()
    bench = Bench(args.sdists, args.state, args.seconds)
    names = [args.only] if args.only else list(ORDERS)
    gpu = bool(shutil.which("nvidia-smi")) and not args.no_check
    if args.sample:
        bench.attempt(bench.sample_by_both, "flash-attn")
    finished = args.sample or bench.run(names, baselines=not args.no_baselines, gpu=gpu)
    print(json.dumps({"cores": bench.cores, **bench.report}, indent=2))
    if bench.failed:
        sys.exit(f"Failed: {', '.join(sorted(bench.failed))}.")
    print("Done." if finished else "Run it again to go on.")
    return 0 if finished else MORE_TO_DO


if __name__ == "__main__":
    sys.exit(main())
