"""Exporting a matrix, the programs that consume the exports, and a job that proves that its ranks have met."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from imagegen.export import export

_ALL_REDUCE = """
import socket, torch, torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"rank {dist.get_rank()} on {socket.gethostname()} has the sum {total.item()}\\n", end="", flush=True)
dist.destroy_process_group()
"""


@pytest.fixture
def all_reduce():
    return ["python", "-c", _ALL_REDUCE]


@pytest.fixture
def exported(project):
    """Exports one job from job.yaml, in this process, and returns its draft."""

    def run(target, run, **settings):
        settings = settings if "family" in settings else {"family": "cpu", "torch": "2.13.0", **settings}
        matrix = {"image": "registry.example/team/train", **settings, "run": run}
        path = project.write("job.yaml", json.dumps(matrix, ensure_ascii=False, indent=1).encode())
        [draft] = export(target, path, project.folder).jobs
        return draft

    return run


@pytest.fixture(scope="session")
def rig_folder():
    """What the rigs install is kept between runs."""
    folder = Path(os.environ.get("IMAGEGEN_TEST_RIGS", "/var/tmp/imagegen-rigs"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def from_conda_forge(rig_folder):
    """Installs packages and returns the folder of their programs."""

    def install(program, *packages):
        prefix = rig_folder / program
        if not (prefix / "bin" / program).exists():
            assert shutil.which("micromamba"), f"this rig needs micromamba, to install {', '.join(packages)}"
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True)
        return prefix / "bin"

    return install


class Playbook:
    """Runs the exported playbook, with this machine standing in for every host."""

    def __init__(self, project, name):
        self.name = name
        self.folder = project / f"deploy/{name}"
        self.state = project.folder.parent / "state"

    def start(self, *arguments, env=None, inventory=True):
        variables = {"state_dir": str(self.state), "ansible_python_interpreter": sys.executable}
        command = [sys.executable, "-m", "ansible", "playbook", "--connection=local", "-e", json.dumps(variables)]
        command += ["-i", self.folder / "inventory.yaml"] if inventory else []
        settings = {"ANSIBLE_HOME": str(self.state / "ansible"), "ANSIBLE_PIPELINING": "1", "LC_ALL": "C.UTF-8"}
        return subprocess.Popen(
            [*command, *arguments, self.folder / "playbook.yaml"],
            env={**os.environ, **settings, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        text = process.communicate()[0]
        assert process.returncode == code, text
        assert "DEPRECATION" not in text, text
        return text

    def log(self, rank):
        return max((self.state / f"{self.name}-{rank}").glob("*.log")).read_text()


@pytest.fixture
def playbook(project, docker, repository):
    yield Playbook(project, repository)
    for rank in range(2):
        if left := docker("ps", "-aq", "--filter", f"label=com.docker.compose.project={repository}-{rank}").split():
            docker("rm", "--force", *left)


@pytest.fixture
def network(docker, repository):
    """One that reaches nothing else, in place of an overlay network between hosts."""
    docker("network", "create", "--internal", repository)
    yield repository
    if left := docker("ps", "-aq", "--filter", f"network={repository}").split():
        docker("rm", "--force", *left)
    docker("network", "rm", repository)
