import contextlib
import fcntl
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from imagegen.runtime.machine.network import accepts
from imagegen.runtime.processes.proctree import is_alive, name_of
from imagegen.runtime.ssh.server import IDLE_NAME, await_idle

WORKER = """
import os, signal, sys, time
rank = os.environ.get("RANK", "0")
def say(text): os.write(1, f"{text}\\n".encode())
def save(*_):
    time.sleep(float(os.environ.get("SAVE_" + rank, 0)))
    say(f"saved {rank}")
    sys.exit(int(os.environ.get("CODE", 0)))
signal.signal(signal.SIGTERM, save)
signal.signal(signal.SIGUSR1, lambda *_: say(f"news {rank}"))
signal.signal(signal.SIGALRM, lambda *_: sys.exit(7))
say(f"up {rank} pid {os.getpid()} under {os.getppid()}.")
time.sleep(100)
"""
# As the real one does: it renumbers the devices, kills at the first failure, and can lose the exit code.
DEEPSPEED = """#!/usr/bin/env python
import os, subprocess, sys
script = next(index for index, word in enumerate(sys.argv) if word.endswith("__main__.py"))
env = dict(os.environ, WORLD_SIZE="2", LOCAL_SIZE="2", CROSS_RANK="0", CROSS_SIZE="1", CUDA_VISIBLE_DEVICES="0,1")
argv = [sys.executable, "-S", *sys.argv[script:]]
ranks = [subprocess.Popen(argv, env=dict(env, RANK=r, LOCAL_RANK=r)) for r in "01"]
pid, status = os.wait()
(other,) = [rank for rank in ranks if rank.pid != pid]
if status:
    other.kill()
other.wait()
"""


@pytest.fixture
def launch(launch):
    (launch.folder / "worker.py").write_text(WORKER)
    launch.tool("deepspeed", DEEPSPEED)
    return launch


def pid_of(running, rank, group=1):
    return int(running.await_output(rf"up {rank} pid (\d+) under (\d+)\.")[group])


def ends(pid):
    deadline = time.monotonic() + 20
    while is_alive(pid) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not is_alive(pid)


@pytest.fixture(params=["ranks", "deepspeed"])
def start_pair(request, launch):
    def start(flags="", **env):
        running = launch.start(f"run --launcher {request.param} --procs-per-node 2 {flags} -- worker.py", **env)
        running.await_output("up 0", "up 1")
        return running

    return start


@pytest.mark.parametrize(("number", "code"), [(signal.SIGKILL, 137), (signal.SIGALRM, 7)])
def test_the_first_failure_stops_the_rest_and_is_the_exit_code(start_pair, number, code):
    job = start_pair(CODE=3)
    other = pid_of(job, 0)
    os.kill(pid_of(job, 1), number)
    assert job.code == code
    assert job.err.startswith("imagegen-launch: rank 1 ")
    assert ends(other)


def test_signals_reach_each_rank_once_and_a_quick_rank_does_not_cut_a_slow_one_short(start_pair):
    job = start_pair(SAVE_1=0.7, CODE=143)
    job.process.send_signal(signal.SIGUSR1)
    job.await_output("news 0", "news 1")
    job.process.terminate()
    job.await_output("saved 0")
    job.process.terminate()
    assert job.code == 143
    assert [job.out.count(line) for line in ("news 0", "news 1", "saved 0", "saved 1")] == [1] * 4


def test_a_rank_that_outstays_its_grace_is_killed(start_pair):
    job = start_pair("--grace 0.3", SAVE_1=100)
    slow = pid_of(job, 1)
    job.process.terminate()
    assert job.code == 143
    assert ends(slow)


def test_no_rank_outlives_a_killed_launcher(start_pair):
    job = start_pair()
    job.process.kill()
    assert ends(pid_of(job, 0)) and ends(pid_of(job, 1))


def test_a_launcher_cannot_report_success_for_ranks_that_did_not_finish(launch):
    job = launch.start("run --launcher deepspeed --procs-per-node 2 -- worker.py")
    os.kill(pid_of(job, 1, group=2), signal.SIGKILL)
    assert job.code == 137
    launch.tool("deepspeed", "exit 0")
    assert "its ranks have not run" in launch.refusal("run --launcher deepspeed -- true")


def test_ranks_get_the_schedulers_devices_back_and_secrets_stay_off_the_launchers_command_line(launch):
    script = 'echo "$RANK $LOCAL_WORLD_SIZE $CUDA_VISIBLE_DEVICES $1"'
    flags = "--launcher deepspeed --procs-per-node 2 --vendor nvidia"
    done = launch(f"run {flags} -- sh -c", script, "--hub_token", "s3cret", CUDA_VISIBLE_DEVICES="6,7")
    assert sorted(done.out.splitlines()) == ["0 2 6,7 s3cret", "1 2 6,7 s3cret"]
    assert "s3cret" not in str(launch.plan(flags, "train", "--hub_token", "s3cret"))


def test_a_shell_in_between_swallows_no_signal(launch):
    job = launch.start("run --launcher ranks -- sh -c", "python worker.py; echo next", SAVE_0=0.3)
    job.await_output("up 0")
    job.process.send_signal(signal.SIGUSR1)
    job.await_output("news 0")
    job.process.terminate()
    assert job.code == 143
    assert job.out.splitlines()[1:] == ["news 0", "saved 0"]


def test_a_lone_command_keeps_its_own_exit_code_after_a_signal(launch):
    job = launch.start("run --log-dir logs -- worker.py", CODE=5)
    job.await_output("up 0")
    job.process.terminate()
    assert job.code == 5


def test_what_a_job_leaves_behind_is_ended(launch):
    done = launch("run --launcher ranks -- sh -c", "setsid sleep 100 & echo $!")
    assert done.code == 0
    assert not is_alive(int(done.out))


def test_each_rank_has_a_log_and_earlier_ones_stay(launch):
    for word in ("first", "second"):
        done = launch(
            "run --launcher ranks --procs-per-node 2 --log-dir logs -- sh -c", f"echo {word} $RANK; echo oh >&2"
        )
    assert (sorted(done.out.splitlines()), done.err) == (["second 0", "second 1"], "oh\noh\n")
    lines = (launch.folder / "logs/rank-1.log").read_text().splitlines()
    assert sorted(line for line in lines if not line.startswith("---")) == ["first 1", "oh", "oh", "second 1"]


def test_a_full_disk_under_the_log_does_not_stop_the_job(launch):
    (launch.folder / "rank-0.log").symlink_to("/dev/full")
    done = launch("run --log-dir . -- echo ran")
    assert (done.code, done.out) == (0, "ran\n")
    assert "rank-0.log is incomplete" in done.err


def test_idle_stays_until_it_is_stopped_even_if_sshd_cannot_start(launch):
    idle = launch.start("idle --sshd --hosts a,b --node-rank 1")
    idle.await_output("running without sshd: .*--shared-dir")
    await_idle(40, idle.process.pid)
    assert idle.process.poll() is None
    idle.process.terminate()
    assert idle.code == 0


def test_a_job_waits_until_its_containers_idle_is_set_up_and_for_no_other_init(launch, capfd):
    (launch.folder / "slow.sh").write_text("echo sourcing; until [ -e go ]; do sleep 0.02; done")
    idle = launch.start("idle", IMAGEGEN_ENV_SCRIPTS="slow.sh")
    idle.await_output("sourcing")
    await_idle(0, os.getpid())
    assert capfd.readouterr().err == ""
    await_idle(0.1, idle.process.pid)
    assert "waiting for this container's `imagegen-launch idle`" in capfd.readouterr().err
    (launch.folder / "go").touch()
    await_idle(40, idle.process.pid)
    assert name_of(idle.process.pid) == IDLE_NAME


@pytest.fixture
def node(launch, port):
    def start(rank, *command, nodes=2, launcher="ranks", **env):
        flags = f"--launcher {launcher} --nodes {nodes} --node-rank {rank} --master 127.0.0.1:{port}"
        return launch.start(f"run {flags} --", *(command or ["worker.py"]), **env)

    return start


def await_dialling(port):
    """Returns once a node is trying to reach its master, however long it took to start."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(60)
        listener.accept()[0].close()


def test_the_master_may_start_last_and_the_job_then_gets_its_port(node, port):
    serve = "import os, socket; socket.create_server(('127.0.0.1', int(os.environ['MASTER_PORT'])))"
    worker = node(1, "echo", "ran")
    await_dialling(port)
    assert worker.out == ""
    assert (node(0, "python", "-c", serve).code, worker.code, worker.out) == (0, 0, "ran\n")


def test_a_master_that_knows_itself_as_localhost_is_reached_by_its_other_addresses(launch, port):
    job = f"run --launcher ranks --nodes 2 --master-port {port}"
    nodes = [
        launch.start(f"{job} --node-rank {rank} --master {master} -- true")
        for rank, master in enumerate(("localhost", "127.0.0.2"))
    ]
    assert [running.code for running in nodes] == [0, 0]


def test_a_failure_on_one_node_is_the_exit_code_of_all_even_of_those_that_had_finished(node):
    nodes = [node(0, "true", nodes=3), node(1, nodes=3), node(2, nodes=3)]
    nodes[1].await_output("up 1")
    os.kill(pid_of(nodes[2], 2), signal.SIGALRM)
    assert [running.code for running in nodes] == [7, 7, 7]
    assert "node 2: rank 2 exited with code 7" in nodes[1].err
    assert "saved 1" in nodes[1].out


@pytest.mark.parametrize(
    ("victim", "number", "how"), [(0, "SIGKILL", "closed"), (1, "SIGKILL", "closed"), (1, "SIGSTOP", "silent")]
)
def test_a_dead_or_frozen_node_is_named(node, port, victim, number, how):
    worker = node(1)
    await_dialling(port)
    nodes = [node(0, IMAGEGEN_TIMEOUT=3 if how == "silent" else 40), worker]
    for running in nodes:
        running.await_output(r"up \d")
    nodes[victim].process.send_signal(getattr(signal, number))
    assert nodes[1 - victim].code == 1
    assert f"lost node {victim}" in nodes[1 - victim].err and how in nodes[1 - victim].err


def test_a_wait_ends_with_the_name_of_who_is_missing(node, port):
    worker = node(1, nodes=3)
    await_dialling(port)
    master = node(0, nodes=3, IMAGEGEN_TIMEOUT=2)
    assert (master.code, worker.code) == (1, 1)
    assert "gave up after 2 s waiting for node 2" in master.err and "node 2" in worker.err
    alone = node(1, IMAGEGEN_TIMEOUT=0.2)
    assert alone.code == 1 and "waiting for node 0 at 127.0.0.1" in alone.err


def test_a_wait_can_be_interrupted(node, port):
    master = node(0)
    while not accepts("127.0.0.1", port):
        assert master.process.poll() is None, master.err
        time.sleep(0.02)
    master.process.terminate()
    assert master.code == 143


def test_nodes_of_one_job_that_disagree_all_stop(node):
    nodes = [node(rank, nodes=3, IMAGEGEN_JOB_ID="a") for rank in (1, 1, 0)]
    assert [running.code for running in nodes] == [2, 2, 2]
    assert "two nodes claim node rank 1" in nodes[0].err
    nodes = [node(0, IMAGEGEN_JOB_ID="a"), node(1, IMAGEGEN_PROCS_PER_NODE=2, IMAGEGEN_JOB_ID="a")]
    assert [running.code for running in nodes] == [2, 2]
    assert "node 1 counts 2 processes a node, but node 0 counts 1" in nodes[1].err


@pytest.mark.parametrize(
    ("ours", "theirs", "code"),
    [
        ({"IMAGEGEN_JOB_ID": "a"}, {"IMAGEGEN_JOB_ID": "b"}, 1),
        ({"IMAGEGEN_JOB_ID": "a"}, {}, 1),
        ({"IMAGEGEN_JOB_KEY": "a"}, {"IMAGEGEN_JOB_KEY": "b"}, 1),
        ({"SLURM_JOB_ID": 7, "SLURM_NNODES": 2}, {"SLURM_JOB_ID": 10007, "SLURM_NNODES": 2}, 1),
        ({"IMAGEGEN_HOSTS": "127.0.0.1,127.0.0.2"}, {"IMAGEGEN_HOSTS": "127.0.0.1,127.0.0.3"}, 1),
        ({}, {"IMAGEGEN_PROCS_PER_NODE": 8}, 2),
    ],
)
def test_another_jobs_node_is_turned_away_and_ours_still_meet(node, ours, theirs, code):
    master = node(0, "true", **ours)
    stranger = node(1, "echo", "ran", **theirs)
    assert (stranger.code, stranger.out) == (code, "") and "another job" in stranger.err
    assert (node(1, "true", **ours).code, master.code) == (0, 0)


def test_the_parts_of_a_heterogeneous_slurm_job_meet(node):
    nodes = [node(rank, "true", SLURM_JOB_ID=7 + rank, SLURM_NNODES=1) for rank in (0, 1)]
    assert [running.code for running in nodes] == [0, 0]


def test_a_wait_that_fails_names_the_node_that_was_turned_away(node, port):
    misfit = node(1, IMAGEGEN_PROCS_PER_NODE=2)
    await_dialling(port)
    master = node(0, IMAGEGEN_TIMEOUT=2)
    assert (master.code, misfit.code) == (2, 2)
    assert "node 1 counts 2 processes a node" in master.err.splitlines()[-1]


def test_a_taken_port_is_named_and_a_single_node_avoids_it(launch, node, port):
    with socket.create_server(("127.0.0.1", port)):
        master = node(0)
        assert master.code == 1 and f"master port {port}: another job" in master.err
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # taken already, which serves as well
            stack.enter_context(socket.create_server(("127.0.0.1", 24567)))
        step = launch("run --launcher ranks -- printenv MASTER_PORT", SLURM_JOB_ID=4567)
        assert int(step.out) != 24567


def test_nodes_with_no_launcher_can_ask_to_fail_together(node):
    plain = {"IMAGEGEN_SYNC": "on"}
    nodes = [node(0, launcher="none", **plain), node(1, "sh", "-c", "exit 4", launcher="none", **plain)]
    assert [running.code for running in nodes] == [4, 4]


def test_a_second_ctrl_c_does_not_wait_for_the_grace(launch):
    job = launch.start("run --launcher ranks --grace 600 -- sh -c", "trap '' INT TERM; sleep 100 & echo up $!; wait")
    stubborn = int(job.await_output(r"up (\d+)\n")[1])
    job.process.terminate()
    job.await_output("stopped by SIGTERM")
    job.process.send_signal(signal.SIGINT)
    assert job.code == 143
    assert ends(stubborn)


def test_a_stopped_rank_is_woken_to_save_its_state(launch):
    script = (
        "trap 'echo saved; exit' TERM; (until grep -q stopped /proc/$$/status; do :; done; echo up) & kill -STOP $$"
    )
    job = launch.start("run --launcher ranks --grace 20 -- sh -c", script)
    job.await_output("up")
    job.process.terminate()
    assert (job.code, job.out) == (143, "up\nsaved\n")


def test_a_request_to_save_does_not_end_a_node_that_waits_for_the_others(launch, port):
    flags = f"run --launcher ranks --nodes 2 --master 127.0.0.1:{port}"
    first = launch.start(f"{flags} --node-rank 0 -- true")
    while not accepts("127.0.0.1", port):
        assert first.process.poll() is None
        time.sleep(0.02)
    first.process.send_signal(signal.SIGUSR1)
    first.await_output("SIGUSR1 came before any rank had started")
    assert (launch(f"{flags} --node-rank 1 -- true").code, first.code) == (0, 0)


def test_jobs_that_start_together_get_different_ports_before_either_listens(launch):
    jobs = [launch.start("run --launcher ranks -- sh -c", "echo port $MASTER_PORT.; exec sleep 100") for _ in range(3)]
    assert len({job.await_output(r"port (\d+)\.")[1] for job in jobs}) == 3


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2"])
def test_signals_up_to_the_launchers_last_moment_leave_it_the_failed_ranks_code(launch, name):
    """srun and kubelet signal a node as soon as its peer has ended, which is as it ends itself."""
    running = launch.start("run --launcher ranks --procs-per-node 2 --", "sh", "-c", "exit 7")
    while "code 7" not in running.err and running.process.poll() is None:
        time.sleep(0.0002)
    while running.process.poll() is None:
        running.process.send_signal(signal.Signals[f"SIG{name}"])
        time.sleep(0.0002)
    assert running.code == 7


def test_one_that_is_stuck_on_its_output_can_still_be_stopped(launch):
    read_end, write_end = os.pipe()
    os.write(write_end, bytes(fcntl.fcntl(write_end, 1032)))  # F_GETPIPE_SZ
    stuck = subprocess.Popen([*launch.entry, "run", "--dry-run", "--", "true"], stdout=write_end, env=launch.env)
    deadline = time.monotonic() + 20
    while "pipe_w" not in Path(f"/proc/{stuck.pid}/wchan").read_text() and time.monotonic() < deadline:
        time.sleep(0.02)
    while stuck.poll() is None and time.monotonic() < deadline + 10:
        stuck.terminate()
        time.sleep(0.05)
    stuck.kill()
    os.close(read_end)
    os.close(write_end)
    assert stuck.wait() in (143, -signal.SIGTERM)
