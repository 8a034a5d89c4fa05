import json
import os
import re
import shutil
import subprocess

import pytest

from imagegen.runtime.ascend import check

AWKWARD = "a=b 'q' \"d\" $HOME `id`\n中文"
JOB = {
    "DLWS_JOB_ID": "job1",
    "DLWS_USER_NAME": "ada",
    "DLWS_UID": os.getuid(),
    "DLWS_GID": os.getgid(),
    "DLTS_JOB_TOKEN": "s3cret",
    "DLWS_NUM_GPU_PER_WORKER": 2,
    "IMAGEGEN_SSHD": 0,
    "DLWS_LAUNCH_CMD": "true",
}
DISTRIBUTED = {
    "DLWS_NUM_PS": 1,
    "DLWS_NUM_WORKER": 2,
    "DLWS_IS_NPU_JOB": "true",
    "DLWS_SD_worker1_IB_IP": "172.16.0.2",
    "DLWS_SD_ps0_IP": "127.0.0.1",
    "DLWS_SD_worker0_IP": "127.0.0.2",
    "DLWS_SD_worker1_IP": "127.0.0.3",
}
NPU_FOLDER = "home/ada/.npu/job1"


@pytest.fixture
def pod(launch, machine):
    """Starts a pod in a tree of its own; /home and /job are those of `machine`."""

    def start(role, index=0, server=0, **env):
        root = launch.folder / f"{role}{index}"
        for name in ("home", "job") if not root.exists() else ():
            root.mkdir(exist_ok=True)
            (machine.root / name).mkdir(exist_ok=True)
            (root / name).symlink_to(machine.root / name)
        own = {"DLWS_ROLE_NAME": role, "DLWS_ROLE_IDX": index, "IMAGEGEN_SYSROOT": root}
        own["NPU_IPS"] = f"10:192.168.110.{server or index + 1},2:192.168.102.{server or index + 1}"
        running = launch.start("dlws", **{**JOB, **(DISTRIBUTED if role in ("ps", "worker") else {}), **own, **env})
        running.root = root
        return running

    return start


def job(pod, **env):
    return [pod("worker", 1, **env), pod("worker", 0, **env), pod("ps", **env)]


def test_a_single_pod_keeps_text_as_text_and_the_token_out_of_its_files(pod):
    command = 'printf %s "$TEXT"; echo \' "$(x)" \' >&2; exit 3'
    for _ in range(2):
        master = pod("master", DLWS_LAUNCH_CMD=command, TEXT=AWKWARD, POD_IP="10.0.0.1", LD_LIBRARY_PATH="/image/lib")
        assert (master.code, master.out, master.err) == (3, AWKWARD, ' "$(x)" \n')
    root = master.root
    assert re.fullmatch(r".+ : 3\n", (root / "pod/running/EXIT_CODE").read_text())
    assert {"CONTAINER_READY", "ROLE_READY", "JOB_READY", "pid", "POD_IP"} <= set(os.listdir(root / "pod/running"))
    assert (root / "job/hostfile").read_text() == "master slots=2\n"
    assert (root / "etc/hosts").read_text().count("10.0.0.1\tmaster") == 1
    assert (root / "root/.bashrc").read_text().count("\n") == 1
    sourced = subprocess.check_output(["sh", "-c", '. ./pod.env; printf %s "$TEXT$LD_LIBRARY_PATH"'], cwd=root, env={})
    assert sourced.decode() == AWKWARD + "/image/lib"
    made = [path for path in root.rglob("*") if path.is_file()]
    assert not [path for path in made if b"s3cret" in path.read_bytes() or path.stat().st_mode & 0o002]


def test_mindspore_workers_get_one_table_and_global_ranks(pod, machine):
    command = 'echo "$RANK_SIZE ${RANK_TABLE_FILE##*/}"; '
    command += "$HOME/.npu/job1/train.sh sh -c 'echo $RANK_ID $DEVICE_ID $RANK_SIZE $JOB_ID'"
    pods = job(pod, aiframework="mindspore", DLWS_LAUNCH_CMD=command)

    assert [running.code for running in pods] == [0, 0, 0], [running.err for running in pods]
    first, *ranks = pods[0].out.splitlines()
    job_number = pods[1].out.split()[-1]
    assert (first, sorted(ranks)) == ("4 hccl_ms.json", [f"2 2 4 {job_number}", f"3 10 4 {job_number}"])
    assert pods[2].out == ""
    table = check.read_file(str(machine.root / NPU_FOLDER / "hccl_ms.json"))
    assert (table.format, table.problems) == ("0.1-device", [])
    assert [entry[:2] for entry in table.entries] == [(f"127.0.0.{n}", device) for n in (2, 3) for device in (2, 10)]
    assert (machine.root / "job/hostfile").read_text() == "worker-0 slots=2\nworker-1 slots=2\n"
    assert (machine.root / "job/ib_config-worker-1").read_text() == "ib-worker-1 slots=2\n"
    assert "export DLWS_SD_worker1_IB_IP=172.16.0.2" in (pods[1].root / "pod.env").read_text()
    assert (machine.root / NPU_FOLDER / "train.sh").stat().st_mode & 0o777 == 0o755


def test_tensorflow_devices_name_their_pod_work_apart_and_a_failure_ends_every_pod(pod, machine):
    command = "echo $RANK_ID $POD_NAME $DEVICE_INDEX > id; [ $RANK = 3 ] || exit 0; "
    command += "until [ -s ../D2/id ]; do sleep 0.02; done; exit 9"
    pods = job(pod, aiframework="TensorFlow", DLWS_LAUNCH_CMD=command, IMAGEGEN_LAUNCHER="ranks")

    assert [running.code for running in pods] == [9, 9, 9]
    folder = machine.root / NPU_FOLDER
    assert [(folder / f"training/D{rank}/id").read_text() for rank in (2, 3)] == [
        f"job1-worker-1 job1-worker-1 {index}\n" for index in range(2)
    ]
    instances = json.loads((folder / "hccl_tf.json").read_text())["group_list"][0]["instance_list"]
    assert [instance["pod_name"] for instance in instances] == ["job1-worker-0", "job1-worker-1"]


def test_a_restart_is_not_released_by_the_files_of_the_attempt_before(pod, machine):
    assert [running.code for running in job(pod)] == [0, 0, 0]
    assert {"hccl_ms.json", "hccl_tf.json"} <= set(os.listdir(machine.root / NPU_FOLDER))

    worker = pod("worker", 0, IMAGEGEN_TIMEOUT=0.3)
    assert worker.code == 1 and "waiting for ps-0" in worker.err
    assert not (worker.root / "pod/running/JOB_READY").exists()
    assert (worker.root / "pod/running/EXIT_CODE").read_text().endswith(" : 1\n")
    leader = pod("ps", IMAGEGEN_TIMEOUT=0.3)
    assert leader.code == 1 and "waiting for worker-0, worker-1" in leader.err

    pods = [pod("ps"), pod("worker", 0, server=7), pod("worker", 1, server=8)]
    assert [running.code for running in pods] == [0, 0, 0]
    assert "192.168.110.8" in (machine.root / NPU_FOLDER / "hccl_tf.json").read_text()


def test_sigterm_reaches_the_command_and_is_recorded(pod):
    master = pod("master", DLWS_LAUNCH_CMD="trap 'echo saved; exit 4' TERM; echo up; while :; do sleep 0.05; done")
    master.await_output("up")
    master.process.terminate()
    assert (master.code, master.out) == (4, "up\nsaved\n")
    assert (master.root / "pod/running/EXIT_CODE").read_text().endswith(" : 4\n")


def test_an_inference_worker_sets_no_marker_and_the_platforms_variables_are_sourced(pod, launch):
    (launch.folder / "init.env").write_text("export DLWS_LAUNCH_CMD='echo served'")
    first = pod("inferenceworker")
    assert first.code == 0
    (first.root / "dlts-runtime/env").mkdir(parents=True)
    shutil.copy(launch.folder / "init.env", first.root / "dlts-runtime/env")
    second = pod("inferenceworker")
    assert (second.code, second.out) == (0, "served\n")
    assert sorted(os.listdir(second.root / "pod/running")) == ["EXIT_CODE", "POD_IP", "pid"]


@pytest.mark.parametrize(
    ("role", "env", "message"),
    [
        ("ps", {"DLWS_WORKER_NUM": 1}, "DLWS_NUM_WORKER and DLWS_WORKER_NUM differ"),
        ("worker", {"DLWS_ROLE_IDX": 2}, "the job has 2 worker pods"),
        ("worker", {"DLWS_SD_worker1_IP": ""}, "DLWS_SD_worker1_IP is not set"),
        ("master", {"DLWS_JOB_ID": "../x"}, "DLWS_JOB_ID may hold only"),
        ("master", {"DLWS_LAUNCH_CMD": ""}, "DLWS_LAUNCH_CMD is empty"),
        ("master", {"DLWS_IS_NPU_JOB": "true", "NPU_IPS": "0:1.2.3"}, "not an IP address"),
        ("chief", {}, "choose from master, ps"),
    ],
)
def test_bad_variables_are_refused(pod, role, env, message):
    running = pod(role, **env)
    assert running.code == 2
    assert message in running.err and running.err.count("\n") == 1
