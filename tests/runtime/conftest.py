import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ENTRY = [sys.executable, "-S", str(Path(__file__).parents[2] / "imagegen/runtime/__main__.py")]


def _hear_ctrl_c():
    """A shell starts background jobs, perhaps this test run, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Running:
    """A started `imagegen-launch`."""

    def __init__(self, argv, env, folder, name):
        self.paths = [folder / f"{name}.{stream}" for stream in ("out", "err")]
        with open(self.paths[0], "wb") as out, open(self.paths[1], "wb") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            self.process = subprocess.Popen(argv, env=env, cwd=folder, preexec_fn=_hear_ctrl_c, **streams)

    @property
    def out(self):
        return self.paths[0].read_text(errors="replace")

    @property
    def err(self):
        return self.paths[1].read_text(errors="replace")

    @property
    def code(self):
        return self.process.wait(60)

    def await_output(self, *patterns):
        """The last pattern's match, once all have appeared."""
        deadline = time.monotonic() + 60
        while True:
            ended = self.process.poll() is not None
            matches = [re.search(pattern, self.out + self.err) for pattern in patterns]
            if all(matches):
                return matches[-1]
            assert not ended and time.monotonic() < deadline, self.out + self.err
            time.sleep(0.02)


class Launcher:
    """Runs the real command in a clean environment, on a recorded machine that is empty until a test fills it."""

    entry = ENTRY

    def __init__(self, folder, machine):
        self.folder = folder
        self.started = []
        (folder / "bin").mkdir()
        self.tool("python", f'exec {shlex.quote(sys.executable)} -S "$@"')
        self.env = {"PATH": f"{folder}/bin:/usr/bin:/bin", "HOME": str(folder), "IMAGEGEN_TMPDIR": str(folder)}
        self.env.update(IMAGEGEN_SYSROOT=str(machine.root), IMAGEGEN_TIMEOUT="40")

    def start(self, *arguments, **env):
        """`arguments[0]` may be several words."""
        argv = [*ENTRY, *arguments[0].split(), *map(str, arguments[1:])]
        variables = {**self.env, **{name: str(value) for name, value in env.items()}}
        self.started.append(Running(argv, variables, self.folder, f"launch{len(self.started)}"))
        return self.started[-1]

    def __call__(self, *arguments, **env):
        running = self.start(*arguments, **env)
        running.process.wait(60)
        return running

    def document(self, flags="", *command, **env):
        done = self(f"run --dry-run {flags} --", *(command or ["python", "train.py"]), **env)
        assert done.code == 0, done.err
        self.warnings = done.err
        return json.loads(done.out)

    def plan(self, flags="", *command, **env):
        return self.document(flags, *command, **env)["processes"]

    def refusal(self, *arguments, **env):
        """The one line of an error."""
        done = self(*arguments, **env)
        assert done.code != 0 and done.out == ""
        (line,) = done.err.splitlines()
        return line

    def tool(self, name, text):
        path = self.folder / "bin" / name
        path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)


class Machine:
    """A recorded tree of /sys, /proc, /dev and /etc."""

    def __init__(self, root):
        self.root = root
        self.counts = {"nvidia": 0, "kfd": 0}
        root.mkdir()

    def write(self, name, content=""):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
        return path

    def link(self, name, target):
        path = self.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target.lstrip("/"), path.parent))

    def numa(self, cpus_by_node, with_memory=None):
        for node, cpus in cpus_by_node.items():
            self.write(f"/sys/devices/system/node/node{node}/cpulist", cpus)
            row = [10 if other == node else 12 if other // 2 == node // 2 else 32 for other in sorted(cpus_by_node)]
            self.write(f"/sys/devices/system/node/node{node}/distance", " ".join(map(str, row)))
        self.write("/sys/devices/system/node/has_memory", with_memory or ",".join(map(str, cpus_by_node)))

    def pci(self, address, node, bridges=()):
        """Under these bridges, the first of which sits on the root complex."""
        folder = "/".join([f"/sys/devices/pci{[*bridges, address][0][:7]}", *bridges, address])
        self.write(f"{folder}/numa_node", node)
        self.link(f"/sys/bus/pci/devices/{address}", folder)
        return folder

    def nvidia(self, address, node, bridges=()):
        minor = self.counts["nvidia"]
        self.counts["nvidia"] += 1
        self.pci(address, node, bridges)
        facts = f"Model: \t\t A100\nGPU UUID: \t GPU-{minor}{minor}aa-{address[:4]}\nDevice Minor: \t {minor}"
        self.write(f"/proc/driver/nvidia/gpus/{address}/information", facts)
        self.write(f"/dev/nvidia{minor}")

    def kfd(self, address=None, node=0, bridges=(), vendor=0x1002, partition=0):
        """The next node of the kfd topology: a GPU, or with no address a CPU."""
        index = self.counts["kfd"]
        self.counts["kfd"] += 1
        facts = "cpu_cores_count 64\nsimd_count 0"
        if address:
            if not partition:
                self.pci(address, node, bridges)
            location = int(address[5:7], 16) << 8 | partition
            facts = (
                f"simd_count 480\nvendor_id {vendor}\nlocation_id {location}\ndomain 0\ndrm_render_minor {128 + index}"
            )
            self.write(f"/dev/dri/renderD{128 + index}")
        self.write(f"/sys/devices/virtual/kfd/kfd/topology/nodes/{index}/properties", facts)

    def hca(self, name, address, node, bridges=(), state="4: ACTIVE", link_layer="InfiniBand"):
        self.link(f"/sys/class/infiniband/{name}/device", self.pci(address, node, bridges))
        self.write(f"/sys/class/infiniband/{name}/ports/1/state", state)
        self.write(f"/sys/class/infiniband/{name}/ports/1/link_layer", link_layer)

    def npus(self, *ids):
        for device in ids:
            self.write(f"/dev/davinci{device}")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture
def launch(tmp_path, machine):
    launcher = Launcher(tmp_path, machine)
    yield launcher
    for running in launcher.started:
        running.process.kill()
        running.process.wait()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
