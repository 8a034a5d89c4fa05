"""On a machine with an NVIDIA GPU and torch, and no engine: `pytest -m rig --noconftest tests/jobs/test_gpu.py`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.rig, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")]

LAUNCH = [sys.executable, Path(__file__).parents[2] / "imagegen/runtime/__main__.py"]
RUN = [*LAUNCH, "run"]
SCRIPT = Path(__file__).parent / "workspace/all_reduce.py"


def output(*argv, **env):
    done = subprocess.run(argv, env={**os.environ, **env}, capture_output=True, text=True, timeout=100, check=False)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    return done.stdout


def gpus():
    rows = output("nvidia-smi", "--query-gpu=pci.bus_id,uuid", "--format=csv,noheader").splitlines()
    return sorted((row.split(", ")[0][-12:].lower(), row.split(", ")[1]) for row in rows)


def reports(*options, **env):
    found = re.findall(r"REPORT (\{.*\})", output(*RUN, *options, "--", SCRIPT, **env))
    return sorted(map(json.loads, found), key=lambda report: report["rank"])


@pytest.mark.parametrize("launcher", ["torchrun", "ranks"])
def test_one_rank_on_each_gpu_finishes_an_all_reduce_near_its_device(launcher):
    found = gpus()
    ranks = reports("--launcher", launcher)

    assert [(r["device"], r["sum"]) for r in ranks] == [("cuda", len(found) * (len(found) + 1) / 2)] * len(found)
    for (address, _), rank in zip(found, ranks, strict=True):
        assert rank["pci"] == address.split(":")[1]
        facts = Path("/sys/bus/pci/devices", address)
        node = int((facts / "numa_node").read_text()) if (facts / "numa_node").exists() else -1
        local = {int(path.name[3:]) for path in Path(f"/sys/devices/system/node/node{node}").glob("cpu[0-9]*")}
        print(f"{address} is on NUMA node {node}")
        assert set(rank["cpus"]) == (os.sched_getaffinity(0) & local or os.sched_getaffinity(0))


def test_a_uuid_selects_its_gpu_and_an_own_map_sets_the_memory_policy():
    plan = json.loads(output(*RUN, "--launcher=ranks", "--dry-run", "--", "true", CUDA_VISIBLE_DEVICES=gpus()[-1][1]))
    assert [process["env"]["IMAGEGEN_VENDOR"] for process in plan["processes"]] == ["nvidia"]

    policy = output(
        *RUN, "--launcher=ranks", "--procs-per-node=1", "--numa-nodes=0", "--", "head", "-1", "/proc/self/numa_maps"
    )
    several_nodes = len(list(Path("/sys/devices/system/node").glob("node[0-9]*"))) > 1
    assert policy.split()[1] == ("prefer:0" if several_nodes else "default")


def test_bench_measures_with_nccl():
    (run,) = json.loads(output(*LAUNCH, "bench", "-b", "2G", "-e", "4G", "--json"))["runs"]
    assert "nccl" in run["tool"]
    assert (run["ranks"], run["wrong"]) == (len(gpus()), 0)
    assert [row["size"] for row in run["rows"]] == [2 << 30, 4 << 30]


def test_the_doctor_multiplies_on_each_gpu():
    done = subprocess.run([*LAUNCH, "doctor", "--json"], capture_output=True, timeout=100, check=False)
    verdicts = {check["name"]: check["verdict"] for check in json.loads(done.stdout)["checks"]}
    assert (verdicts["devices"], verdicts["torch"]) == ("ok", "ok")
