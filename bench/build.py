"""imagegen against a plain Dockerfile, on one engine in one run. Prints a Markdown table.

It empties the engine's build cache, so `make bench` gives it an engine of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from imagegen.building.failures import failure_of
from imagegen.building.results import read_record
from imagegen.engine.buildkit import EventReader
from imagegen.engine.client import Engine
from imagegen.engine.progress import Progress
from imagegen.host.pip_config import pip_settings
from imagegen.stages.layout import Layout

HERE = Path(__file__).parent
TORCH, DEEPSPEED = "2.13.0", "0.19.8"
VARIABLES = {"cpu_adam": "DS_BUILD_CPU_ADAM", "async_io": "DS_BUILD_AIO", "fused_adam": "DS_BUILD_FUSED_ADAM"}
OP_SETS = [["cpu_adam", "async_io"], ["cpu_adam", "async_io", "fused_adam"], ["cpu_adam"]]
PIP_SETS = [["six"], ["tomli"]]
engine = Engine()


def say(text):
    print(time.strftime("%T"), text, file=sys.stderr, flush=True)


def make_cold():
    names = engine.output("image", "ls", "--format", "{{.Repository}}:{{.Tag}}").split()
    if ours := [name for name in names if name.startswith("bench-")]:
        engine.output("image", "rm", "--force", *ours)
    engine.output("builder", "prune", "--all", "--force")


def step_time(ref):
    script = (HERE / "optimizer_step.py").read_text()
    return json.loads(engine.output("run", "--rm", "--network=none", ref, "python", "-c", script).splitlines()[-1])


class Ours:
    def __init__(self, folder):
        self.folder = folder
        self.base = self.imagegen("bootstrap", "--suite=bookworm")["ref"]

    def imagegen(self, *arguments):
        command = [sys.executable, "-m", "imagegen", *arguments, "--json"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if result.returncode:
            sys.exit(result.stderr)
        return json.loads(result.stdout)

    def build(self, **settings):
        """Wall time, container tests included, and the steps that ran."""
        matrix = {"family": "cpu", "torch": TORCH, "deepspeed": DEEPSPEED, "base": self.base, "image": "bench-ours"}
        (self.folder / "bench.yaml").write_text(json.dumps({**matrix, **settings}))
        started, start = time.time(), time.perf_counter()
        self.imagegen("build", "-m", "bench.yaml")
        seconds = time.perf_counter() - start
        steps = [step for image in read_record(Layout(self.folder)) for step in image["steps"]]
        steps = [step for step in steps if step["started"] >= started and step["state"] == "done"]
        profile = ", ".join(f"{s['stage'] or s['name'][:14]} {s['seconds']:.0f}" for s in steps if s["seconds"] >= 1)
        say(f"imagegen {settings}: {seconds:.1f} s ({profile})")
        return seconds, steps


def baseline(base, ops, packages, tag):
    """Wall time, and that of the step that installs DeepSpeed."""
    pip = pip_settings()
    wheelhouse = pip["find-links"] if os.path.isdir(pip.get("find-links", "")) else None
    arguments = {
        "BASE": base,
        "TORCH": TORCH,
        "DEEPSPEED": DEEPSPEED,
        "OPS": " ".join(f"{VARIABLES[op]}=1" for op in ops),
        "PACKAGES": " ".join(packages),
        "PIP_CERT": "cert" in pip and "/run/secrets/ca_bundle",
        "PIP_EXTRA_INDEX_URL": not wheelhouse and "https://download.pytorch.org/whl/cpu",
    }
    command = [
        "buildx",
        "build",
        "--progress=rawjson",
        "--network=host",
        "--load",
        "--provenance=false",
        f"--tag={tag}",
    ]
    command += [f"--build-arg={name}={value}" for name, value in arguments.items() if value]
    command += [f"--build-context=wheelhouse={wheelhouse or 'docker-image://scratch'}"]
    command += [f"--secret=id=ca_bundle,src={pip.get('cert', os.devnull)}"]
    command += [f"--file={HERE / 'baseline.Dockerfile'}", str(HERE)]
    progress, start = Progress(), time.perf_counter()
    with subprocess.Popen([engine.program, *command], stderr=subprocess.PIPE, text=True) as process:
        EventReader(progress).read(process.stderr)
    seconds, steps = time.perf_counter() - start, progress.steps
    if process.returncode:
        failure = failure_of(progress)
        sys.exit("\n".join([str(failure), *failure.tail]))
    profile = ", ".join(f"{step.name[:24]} {step.seconds:.0f}" for step in steps if step.seconds >= 1)
    say(f"baseline {ops} {packages}: {seconds:.1f} s ({profile})")
    return seconds, sum(step.seconds for step in steps if "no-build-isolation" in step.name)


def measure_ours(ours):
    found = {}
    make_cold()
    found["cold"], steps = ours.build(ops=OP_SETS[0], pip=PIP_SETS[0])
    # The baseline's one step also installs the wheel and its dependencies, so ours counts that too.
    found["ops"] = sum(s["seconds"] for s in steps if s["stage"] == "ops" or "deepspeed-*.whl" in s["name"])
    found["size"] = engine.size("bench-ours:latest") - engine.size(ours.base)
    since = f"{time.time():.3f}"
    found["idle"], steps = ours.build(ops=OP_SETS[0], pip=PIP_SETS[0])
    events = engine.output("events", f"--since={since}", f"--until={time.time():.3f}").splitlines()
    found["idle work"] = len(steps) + len(events)
    found["one more"], _ = ours.build(ops=OP_SETS[1], pip=PIP_SETS[0])
    (ours.folder / "train.py").write_text("print('a change')\n")
    edits = {"pip": PIP_SETS[1], "env": {"A": "1"}, "copy": "train.py:train.py", "run": {"launcher": "deepspeed-ssh"}}
    found["edit"], steps = ours.build(ops=OP_SETS[1], **edits)
    found["recompiled"] = sum("deepspeed_wheel" in step["name"] for step in steps)
    # DeepSpeed's own build is for the builder's CPU, so the step is compared at that target.
    ours.build(ops=OP_SETS[0], pip=PIP_SETS[0], cpu_target="native")
    engine.output("tag", "bench-ours:latest", "compared-ours")
    return found


def measure_baseline(base):
    make_cold()
    cells = [(ops, packages) for packages in PIP_SETS for ops in OP_SETS]
    times = [baseline(base, ops, packages, f"bench-plain:{n}") for n, (ops, packages) in enumerate(cells)]
    return {
        "cold": times[0][0],
        "ops": times[0][1],
        "one more": times[1][0],
        "matrix": sum(seconds for seconds, _ in times),
        "size": engine.size("bench-plain:0") - engine.size(base),
    }


def main():
    with tempfile.TemporaryDirectory() as name:
        ours = Ours(Path(name))
        theirs = measure_baseline(ours.base)
        engine.output("tag", "bench-plain:0", "compared-plain")
        found = measure_ours(ours)
        runs = [(step_time("compared-plain"), step_time("compared-ours")) for _ in range(3)]
        engine.output("image", "rm", "compared-plain", "compared-ours")
        make_cold()
        found["matrix"], _ = ours.build(matrix={"ops": OP_SETS, "pip": PIP_SETS})
        make_cold()
    print("| Work | Baseline | imagegen | Ratio |\n|---|---|---|---|")
    for key, work in {
        "ops": "Cold op compile, CPUAdam and async_io",
        "cold": "The whole cold build of that image",
        "one more": "Adding one op (FusedAdam) to it",
        "matrix": "Cold matrix, 3 op sets × 2 pip sets",
    }.items():
        print(f"| {work} | {theirs[key]:.0f} s | {found[key]:.0f} s | {theirs[key] / found[key]:.1f}× |")
    sizes = theirs["size"] / 1e6, found["size"] / 1e6
    print(f"| Size added to the base | {sizes[0]:.0f} MB | {sizes[1]:.0f} MB | {sizes[1] / sizes[0]:.2f} |")
    steps = [1000 * min(run[side]["seconds"] for run in runs) for side in (0, 1)]
    same = "identical" if len({side["digest"] for run in runs for side in run}) == 1 else "DIFFERENT"
    work = f"CPUAdam step, 20 M weights ({same} results)"
    print(f"| {work} | {steps[0]:.1f} ms | {steps[1]:.1f} ms | {steps[0] / steps[1]:.2f}× |")
    print(f"| New `pip`, `env`, `copy` and launcher | | {found['edit']:.0f} s | {found['recompiled']} op builds |")
    print(f"| `build` when nothing changed | | {found['idle']:.1f} s | {found['idle work']} builds or containers |")


if __name__ == "__main__":
    main()
