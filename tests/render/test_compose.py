import json
import subprocess
from pathlib import Path

import pytest

from imagegen import api
from support.matrices import compose

ROOT = Path(__file__).parents[2]
NGC = {"family": "ngc", "ngc": "24.07"}


def node(project, run=None, rank=0, **settings):
    return compose(project, {**NGC, **settings, "run": run or {}})["services"][f"node{rank}"]


def test_the_defaults_of_a_gpu_job(project):
    service = node(project, {"command": "python train.py"})
    assert service["deploy"]["resources"]["reservations"]["devices"] == [
        {"driver": "nvidia", "count": "all", "capabilities": ["gpu"]}
    ]
    assert service["environment"] == {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    assert service["ulimits"] == {
        "memlock": {"soft": "${MEMLOCK:--1}", "hard": "${MEMLOCK:--1}"},
        "stack": 67108864,
        "core": 0,
    }
    assert (service["pull_policy"], service["restart"], service["shm_size"]) == ("build", "no", "${SHM_SIZE:-16gb}")
    assert service["stop_grace_period"] == "30s"
    assert "privileged" not in service


def test_without_a_command_the_container_stays_up(project):
    assert node(project)["entrypoint"] == ["imagegen-launch", "idle"]


def test_nodes_split_the_named_devices_and_only_the_master_publishes_ports(project):
    run = {"nodes": 2, "devices": [0, 1, 4, 5], "ports": ["2222:22"]}
    first, second = node(project, run), node(project, run, rank=1)
    assert second["deploy"]["resources"]["reservations"]["devices"][0]["device_ids"] == ["4", "5"]
    assert (first["environment"]["NVIDIA_VISIBLE_DEVICES"], second["environment"]["IMAGEGEN_NODE_RANK"]) == ("0,1", "1")
    assert (first["ports"], second.get("ports")) == (["2222:22"], None)
    assert (second["image"], second["pull_policy"]) == (first["image"], "never")
    assert node(project, {"nodes": 2})["environment"]["IMAGEGEN_NODES_PER_HOST"] == "2"


def test_no_devices(project):
    service = node(project, {"devices": "none"})
    assert "deploy" not in service
    assert service["environment"] == {"NVIDIA_VISIBLE_DEVICES": "void"}


def test_hosts_get_one_service_on_the_hosts_network(project):
    [service] = compose(project, {**NGC, "run": {"hosts": ["05[1-2]"], "command": "x"}})["services"].values()
    assert (service["network_mode"], service["environment"]["IMAGEGEN_HOSTS"]) == ("host", "051,052")


def test_amd_groups_are_numbers_from_the_host(project):
    service = compose(project, {"family": "rocm"})["services"]["node0"]
    assert {"/dev/kfd:/dev/kfd", "/dev/dri:/dev/dri"} <= set(service["devices"])
    assert "${VIDEO_GID:-44}" in service["group_add"]


def test_ascend_needs_no_vendor_runtime(project):
    service = compose(project, {"family": "ascend", "run": {"devices": [2, 3]}})["services"]["node0"]
    names = {device.split(":")[0].removeprefix("/dev/") for device in service["devices"]}
    assert names == {"davinci2", "davinci3", "davinci_manager", "devmm_svm", "hisi_hdc"}
    targets = {volume.partition("}:")[2].split(":")[0] for volume in service["volumes"]}
    assert {"/usr/local/Ascend/driver", "/etc/hccn.conf", "/usr/local/dcmi"} <= targets
    assert "runtime" not in service


def test_paths_keep_pointing_at_the_same_place(project):
    volumes = [
        "./data:/a",
        "../up:/b:ro",
        "/abs:/c",
        "~/x:/d",
        "cache:/e",
        "${DATA:-./default}:/f",
        "./${RUN}:/g",
        "/h",
    ]
    api.render(project.write("conf/m.yaml", {**NGC, "run": {"volumes": volumes}}), "out")
    text = (project / "out/compose/m/compose.yaml").read_text()
    conf = "../../../conf"
    for volume in (
        f"{conf}/data:/a",
        "../../../up:/b:ro",
        "/abs:/c",
        "~/x:/d",
        "cache:/e",
        f"${{DATA:-{conf}/./default}}:/f",
        f"{conf}/./${{RUN}}:/g",
        "/h",
    ):
        assert f"- {volume}\n" in text
    assert "\nvolumes:\n  cache: {}\n" in text


def test_the_compose_key_is_merged_as_written(project):
    extra = "{init: true, cpus: 1.5, mac_address: 02:42, environment: [A=1], labels: {v: 3.10}}"
    service = compose(project, f"family: ngc\nrun: {{nodes: 2, compose: {extra}}}")["services"]["node1"]
    assert (service["init"], service["cpus"], service["mac_address"], service["labels"]) == (
        True,
        1.5,
        "02:42",
        {"v": "3.10"},
    )
    assert (service["environment"]["A"], service["environment"]["IMAGEGEN_NODES"]) == ("1", "2")


def test_the_callers_identity(project):
    assert node(project, {"user": "host"})["environment"]["IMAGEGEN_USER"] == "${HOST_UID:-0}:${HOST_GID:-0}"
    assert "HOST_UID=" in (project / "compose/m/.env").read_text()


def test_the_rendered_examples_are_current():
    assert api.render(sorted(ROOT.glob("matrices/*.yaml")), ROOT, check_only=True).stale == []


@pytest.mark.engine
def test_compose_and_bake_accept_every_rendered_file(project):
    api.render(sorted(ROOT.glob("matrices/examples/*.yaml")), project.folder)
    for root in (ROOT, project.folder):
        for file in root.glob("compose/*/compose.yaml"):
            # Without .env, as in a fresh clone.
            command = ["docker", "compose", "--env-file", "/dev/null", "--file", file, "config", "--quiet"]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            assert result.returncode == 0, (file, result.stderr)
        for file in root.glob("dockerfiles/*.bake.json"):
            command = ["docker", "buildx", "bake", "--file", file, "--print"]
            targets = json.loads(subprocess.run(command, cwd=root, capture_output=True, check=True).stdout)["target"]
            assert targets
            assert all((root / target["context"] / target["dockerfile"]).is_file() for target in targets.values())


def test_a_variable_that_is_passed_through_may_stay_unset(project):
    environment = node(project, {"env": ["WANDB_MODE", "A=$B"]})["environment"]
    assert (environment["WANDB_MODE"], environment["A"]) == (None, "${B}")
