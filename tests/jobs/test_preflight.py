"""`bench` and `doctor` as the command of real containers."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.engine

BENCH = ["imagegen-launch", "bench", "--json", "-b", "1M", "-e", "2M", "-n", "3", "-w", "1"]
STAND_IN = ["-v", f"{Path(__file__).parent}/workspace/all_reduce_perf:/usr/local/bin/all_reduce_perf:ro"]


def stdout(cluster, node):
    return cluster.docker("logs", cluster.containers[node]).stdout


def test_torch_measures_an_all_reduce_across_two_containers(cluster):
    cluster.start_job("deepspeed", *BENCH, "--min-busbw", "0.00001")
    assert cluster.codes() == [0, 0] and stdout(cluster, "node1") == ""
    (run,) = json.loads(stdout(cluster, "node0"))["runs"]
    assert (run["tool"], run["hosts"], run["wrong"]) == ("torch.distributed (gloo)", ["node0", "node1"], 0)
    assert [row["size"] for row in run["rows"]] == [1 << 20, 2 << 20]
    for row in run["rows"]:
        timing = row["in_place"]
        assert timing["busbw"] == timing["algbw"] == pytest.approx(row["size"] / timing["time_us"] / 1e3, rel=1e-2)


def test_one_wrong_value_on_another_node_fails_the_whole_job(cluster):
    cluster.start_job("ranks", *BENCH, env={"PYTHONPATH": "/workspace/faulty_device"})
    assert cluster.codes() == [1, 1]
    assert [row["in_place"]["wrong"] for row in json.loads(stdout(cluster, "node0"))["runs"][0]["rows"]] == [1, 1]


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ({}, ""),
        ({"IMAGEGEN_MIN_BUSBW": 16}, "15 GB/s, is below --min-busbw 16"),
        ({"STAND_IN_WRONG": 7}, "wrong values came back (28)"),
        ({"STAND_IN_WITHOUT_MPI": 1}, "counted 1 of the 4 ranks; build it with MPI=1"),
    ],
)
def test_a_stand_in_for_nccl_tests_runs_under_mpirun(cluster, env, problem):
    cluster.start_job("mpirun", *BENCH, procs=2, env=env, options=STAND_IN)
    assert cluster.codes() == [int(bool(problem))] * 2
    report = json.loads(stdout(cluster, "node0"))
    assert [problem in found for found in report["problems"]] == [True] * bool(problem)
    assert [row["in_place"]["algbw"] for row in report["runs"][0]["rows"]] == [10, 10]
    assert "NCCL INFO" in cluster.logs("node0")


def test_the_doctors_of_two_containers_meet_and_see_their_own_limits(cluster):
    for rank, shm in enumerate(["2g", "64m"]):
        env = {"IMAGEGEN_HOSTS": "node0,node1", "IMAGEGEN_INTERFACE": "eth0"}
        cluster.start(f"node{rank}", "imagegen-launch", "doctor", "--json", env=env, options=["--shm-size", shm])
    assert cluster.codes() == [0, 3]
    for node, shm in (("node0", "ok"), ("node1", "failed")):
        checks = {check["name"]: check for check in json.loads(stdout(cluster, node))["checks"]}
        assert [checks[name]["verdict"] for name in ("torch", "cpu", "interface", "shm")] == ["ok", "ok", "ok", shm]
        assert checks["peers"]["message"] == "all 2 nodes met on the master port"
