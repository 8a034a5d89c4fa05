"""What needs an engine that a test may kill, a builder of its own, or minutes of git and apt."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from imagegen import api
from imagegen.building.results import Listener
from imagegen.engine.bootstrap import host_mirror
from support.wheels import serving

pytestmark = pytest.mark.rig
TEST_ENGINE = Path(__file__).parents[2] / "scripts/test-engine"


def test_an_engine_that_dies_in_mid_build(project, tiny, docker):
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        own = {**os.environ, "ENGINE_DIR": folder, "REGISTRY_PORT": "5057"}
        host = {"DOCKER_HOST": f"unix://{folder}/docker.sock"}
        subprocess.run([TEST_ENGINE, "up"], env=own, check=True)
        try:
            docker("save", "--output", f"{folder}/base.tar", tiny["base"])
            docker("load", "--input", f"{folder}/base.tar", env={**os.environ, **host})
            project.write("m.yaml", {**tiny, "steps": "sleep 8"})
            process = project.start("build", "-m", "m.yaml", env=host)
            assert any("sleep 8" in line for line in process.stdout)
            os.kill(int(Path(folder, "dockerd.pid").read_text()), signal.SIGKILL)
            assert "the engine does not answer" in process.communicate(timeout=60)[1]
            assert process.returncode == 3
            time.sleep(10)  # until the orphaned step has ended
            subprocess.run([TEST_ENGINE, "up"], env=own, check=True)
            project.run("render", "-m", "m.yaml", "--check")
            assert project.json("build", "-m", "m.yaml", env=host)["images"][0]["status"] == "built"
        finally:
            subprocess.run([TEST_ENGINE, "down"], env=own, check=True)


class StopsAsTheSleepStarts(Listener):
    def __init__(self, delay):
        self.delay = delay

    def activity(self, image, text):
        if "sleep 600" in text:
            time.sleep(self.delay)
            raise KeyboardInterrupt


@pytest.mark.parametrize(("before", "stage"), [(["touch first"], "final"), ([], "packages")])
def test_a_step_that_a_stop_has_cost_the_builder_is_built_anew(project, tiny, docker, before, stage):
    """BuildKit loses it within a window of a millisecond or two, so this takes many tries."""
    delays = random.Random(0)
    for attempt in range(150):
        matrix = {**tiny, "workdir": f"/{tiny['image']}-{attempt}"}
        project.write("m.yaml", {**matrix, "steps": [*before, "sleep 600"]})
        with pytest.raises(KeyboardInterrupt):
            api.build("m.yaml", listener=StopsAsTheSleepStarts(delays.uniform(0, 0.006)))
        project.write("m.yaml", {**matrix, "steps": [*before, "touch last"]})
        if f"the stage {stage} is built anew" in project.run("build", "-m", "m.yaml").text:
            assert docker("run", "--rm", "--network=none", tiny["image"], "ls").split() == ["first"] * len(before) + [
                "last"
            ]
            return
    pytest.skip("this builder lost no step")


def test_a_git_ref_of_deepspeed_is_locked_and_built(project, base_image, repository, docker, tmp_path):
    fetch = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-build-isolation", "deepspeed==0.19.8"]
    subprocess.run(fetch, cwd=tmp_path, check=True)
    # The sdist has no install.sh, so the checkout gets a stand-in that builds as upstream's does.
    script = """
        tar --no-same-owner -xf deepspeed-*.tar.gz && cd deepspeed-0.19.8
        printf '#!/bin/bash\\n[[ $* == *--allow_sudo* ]] && python setup.py bdist_wheel\\n' > install.sh
        chmod +x install.sh
        git init -q -b master && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm All
        git clone -q --bare . ../served/ds.git && git rev-parse HEAD
    """
    commit = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, check=True, capture_output=True, text=True
    ).stdout.strip()
    subprocess.run(["git", "update-server-info"], cwd=tmp_path / "served/ds.git", check=True)
    with serving(tmp_path / "served") as server:
        arguments = {"DEEPSPEED_REPOSITORY": f"http://{server}/ds.git", "DEEPSPEED_INSTALL_FLAGS": "--allow_sudo"}
        matrix = {"family": "cpu", "torch": "2.13.0", "python": "3.11", "base": base_image, "image": repository}
        project.write("m.yaml", {**matrix, "deepspeed": "master", "ops": "cpu_adam", "build": {"args": arguments}})
        project.run("lock", "-m", "m.yaml")
        assert commit in (project / "m.lock").read_text()
        [image] = project.json("build", "-m", "m.yaml", "--locked")["images"]
    promise = json.loads(docker("run", "--rm", image["ref"], "cat", "/etc/imagegen/ops.json"))
    assert (promise["ops"], commit[:7] in promise["version"]) == (["cpu_adam"], True)


def test_tools_come_from_a_mirror_and_from_git_unless_the_base_has_them(project, tiny, docker, tmp_path):
    # A stand-in for nccl-tests, whose source and NCCL itself need more than a test can fetch.
    source = tmp_path / "tests"
    source.mkdir()
    (source / "main.c").write_text("#include <mpi.h>\n#include <stdio.h>\nint main(void) { return puts(GENCODE) < 0; }")
    recipe = """mkdir build && g++ -DGENCODE='"$(strip $(NVCC_GENCODE))"' -I$(MPI_HOME)/include main.c"""
    (source / "Makefile").write_text(f"all:\n\t{recipe} -DOMPI_SKIP_MPICXX -o build/all_reduce_perf\n")
    commit = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm All"
    subprocess.run(commit, shell=True, cwd=source, check=True)
    daemon = [
        "git-daemon",
        "--listen=127.0.0.1",
        "--port=5058",
        "--reuseaddr",
        "--export-all",
        f"--base-path={tmp_path}",
    ]
    folder = subprocess.run(["git", "--exec-path"], capture_output=True, text=True, check=True).stdout.strip()
    with subprocess.Popen([f"{folder}/{daemon[0]}", *daemon[1:]]) as server:
        try:
            build = {"args": {"NCCL_TESTS_REPOSITORY": "git://127.0.0.1:5058/tests"}, "os_mirror": host_mirror()}
            matrix = {"family": "ngc", "ngc": "24.07", "gpus": "H100", "tools": ["rdma", "nccl-tests"], "build": build}
            project.write("m.yaml", {**matrix, "base": tiny["base"], "image": tiny["image"]})
            project.run("build", "-m", "m.yaml")
        finally:
            server.terminate()
    output = docker(
        "run", "--rm", tiny["image"], "bash", "-c", "which ibv_devinfo mpirun >/dev/null && all_reduce_perf"
    )
    assert output == "-gencode=arch=compute_90,code=sm_90"
    project.write("m.yaml", {**matrix, "base": tiny["image"], "image": f"{tiny['image']}-again"})
    project.run("build", "-m", "m.yaml")
    assert "Setting up" not in (project / ".imagegen/logs/m.log").read_text()
