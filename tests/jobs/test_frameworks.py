"""Paddle's and MindSpore's own launchers, on the CPU, across two containers.

Each framework gets a virtual environment (0.8 and 2.7 GB), which the containers mount together with the Python that
made it. IMAGEGEN_TEST_VENVS=DIR keeps the environments between runs.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.rig

FRAMEWORKS = {
    "paddle": (["paddlepaddle==3.3.1", "setuptools"], "all_reduce_paddle.py"),
    "msrun": (["mindspore==2.10.0"], "all_reduce_mindspore.py"),
}


@pytest.fixture(scope="module", params=FRAMEWORKS)
def framework(request, tmp_path_factory):
    venv = Path(os.environ.get("IMAGEGEN_TEST_VENVS") or tmp_path_factory.mktemp("venvs")) / request.param
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "-q", "--no-compile", *FRAMEWORKS[request.param][0]], check=True)
    return request.param, venv


def start(cluster, framework, *command, env=()):
    launcher, venv = framework
    python = (venv / "bin/python").resolve().parents[1]
    folders = [venv] if python == Path("/usr") else [venv, python]
    mounts = [word for folder in folders for word in ("-v", f"{folder}:{folder}:ro")]
    env = {"PATH": f"{venv}/bin:/usr/local/bin:/usr/bin:/bin", "IMAGEGEN_LOG_DIR": "/shared/logs", **dict(env)}
    cluster.start_job(launcher, *command, procs=2, env=env, options=mounts)


@pytest.mark.parametrize("network", ["bridge", "host"])
def test_four_ranks_on_two_nodes_finish_an_all_reduce(cluster, framework, network):
    start(cluster, framework, FRAMEWORKS[framework[0]][1], env=cluster.share_one_network() if network == "host" else {})
    assert cluster.codes("node0", "node1") == [0, 0]

    cluster.start("reader", "sh", "-c", "cat /shared/logs/rank-*.log")
    assert cluster.codes("reader") == [0]
    for rank in range(4):
        assert f"rank {rank} is {rank} of 4, sum 10" in cluster.logs("reader")


def test_a_failed_rank_is_every_nodes_exit_code(cluster, framework):
    start(cluster, framework, "sh", "-c", '[ "$RANK" = 3 ] && exit 7; sleep 600')
    assert cluster.codes() == [7, 7]
