"""The launcher as PID 1 of one container."""

import os
import pty
import select
import subprocess

import pytest

pytestmark = pytest.mark.engine


def test_an_interactive_shell_has_job_control_whatever_launcher_is_named(cluster):
    ours, theirs = pty.openpty()
    options = cluster.options("node0", {"IMAGEGEN_LAUNCHER": "torchrun", "IMAGEGEN_NODES": 2, "IMAGEGEN_USER": "4321"})
    shell = subprocess.Popen(["docker", "run", "--rm", "-it", *options, cluster.image], stdin=theirs, stdout=theirs)
    seen = b""

    def converse(keys, answer):
        nonlocal seen
        os.write(ours, keys)
        start = len(seen)
        while answer not in seen[start:]:
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)

    try:
        converse(b"", b"$ ")
        converse(b"sh -c 'echo $((6 * 7)); exec sleep 100'\n", b"42")
        converse(b"\x1a", b"Stopped")
        os.write(ours, b"kill -9 %1; wait; exit 5\nexit 5\n")
        assert shell.wait(60) == 5
    finally:
        shell.kill()
    assert b"no job control" not in seen


def test_the_user_has_a_name_a_home_and_the_device_groups_and_orphans_are_reaped(cluster):
    script = """
        id -u; id -G; whoami; touch ~/file /shared/logs/file && echo writable > /dev/stdout
        orphan=$(sleep 0.1 > /dev/null & echo $!)
        for _ in $(seq 200); do [ -e /proc/$orphan ] && sleep 0.1; done; [ -e /proc/$orphan ] || echo reaped
        ls /etc/ssh/*_key /root/.ssh/id_* 2> /dev/null; exit 0"""
    env = {"IMAGEGEN_USER": "4321:765", "IMAGEGEN_LOG_DIR": ""}
    prepare = "mkdir /shared/logs && chown 4321 /shared/logs && touch /dev/kfd && chgrp 109 /dev/kfd"
    options = ["--group-add", "44", "--entrypoint", "sh"]
    cluster.start(
        "node0", "-c", f'{prepare} && exec imagegen-launch run -- sh -c "$0"', script, env=env, options=options
    )

    assert cluster.codes() == [0]
    assert cluster.logs().splitlines() == ["4321", "765 44 109", "user4321", "writable", "reaped"]


def test_stopping_an_idle_container_gives_the_job_inside_its_grace(cluster):
    cluster.start("node0", "idle", options=["--entrypoint", "imagegen-launch"])
    job = "imagegen-launch run --launcher ranks -- worker.py --slow > /proc/1/fd/1; true"
    cluster.exec("node0", "sh", "-c", job, options=["-d"])
    cluster.await_log("up 0")

    cluster.signal("node0", "TERM")

    assert cluster.codes() == [0]
    assert "saved 0" in cluster.logs()


def test_dlws_pods_meet_log_in_to_each_other_and_end_together(cluster):
    env = {
        "DLWS_JOB_ID": "job1",
        "DLWS_USER_NAME": "ada",
        "DLWS_UID": 4321,
        "DLWS_GID": 765,
        "DLTS_JOB_TOKEN": "s3cret",
    }
    env.update(DLWS_NUM_PS=1, DLWS_NUM_WORKER=1, DLWS_SD_ps0_IP="node0", DLWS_SD_worker0_IP="node1", DLWS_ROLE_IDX=0)
    env.update(DLWS_IS_NPU_JOB="true", aiframework="mindspore", NPU_IPS="0:192.168.100.1,1:192.168.101.1")
    env["DLWS_LAUNCH_CMD"] = """
        ssh ps-0 'echo "$(whoami):$(id -gn) on $(hostname) of $RANK_SIZE"'; cat /job/hostfile
        grep -rl "$DLTS_JOB_TOKEN" /pod.env /pod /job ~
        ~/.npu/job1/train.sh sh -c 'echo "device $DEVICE_ID is rank $RANK_ID"'; exit 6"""
    mounts = ["-v", f"{cluster.id}:/job", "-v", f"{cluster.id}:/home"]
    for node, role in (("node1", "worker"), ("node0", "ps")):
        cluster.start(node, "imagegen-launch", "dlws", env={**env, "DLWS_ROLE_NAME": role}, options=mounts)

    assert cluster.codes() == [6, 6]
    output = cluster.docker("logs", cluster.containers["node1"]).stdout.splitlines()
    assert output[:2] == ["ada:domainusers on node0 of 2", "worker-0 slots=1"]
    assert sorted(output[2:]) == ["device 0 is rank 0", "device 1 is rank 1"]


def test_mpirun_on_one_node_needs_no_ssh(cluster):
    job = "rm /usr/bin/ssh; imagegen-launch run --launcher mpirun --procs-per-node 3 -- printenv LOCAL_RANK"
    cluster.start("node0", "sh", "-c", job)

    assert cluster.codes() == [0]
    assert sorted(cluster.logs().split()) == ["0", "1", "2"]
