"""Real jobs across two containers."""

import re

import pytest

pytestmark = pytest.mark.engine

AWKWARD = ["a b", "$HOME `id` 'q' \"d\" %h", ":", "", "中文\nEOF"]


@pytest.mark.parametrize("launcher", ["torchrun", "deepspeed", "deepspeed-ssh", "mpirun"])
def test_two_nodes_finish_an_all_reduce(cluster, launcher):
    procs = 2 if launcher == "mpirun" else 1
    words = AWKWARD[: 2 if launcher == "torchrun" else None]
    env = {
        "NOTE": "two\nlines $x",
        "IMAGEGEN_USER": "4321:4321",
        "IMAGEGEN_MICRO_BATCH": 2,
        "IMAGEGEN_INTERFACE": "eth0",
    }
    cluster.start_job(launcher, "python", "all_reduce.py", "{node_rank}/{global_batch}", *words, procs=procs, env=env)

    assert cluster.codes() == [0, 0]
    reports = cluster.reports()
    size = 2 * procs
    assert [(r["rank"], r["host"], r["sum"]) for r in reports] == [
        (rank, f"node{rank // procs}", size * (size + 1) / 2) for rank in range(size)
    ]
    flag = ["--local_rank=0"] if launcher.startswith("deepspeed") else []
    assert reports[-1]["argv"] == [*flag, f"1/{2 * size}", *words]
    assert {(r["uid"], r["cwd"], r["note"]) for r in reports} == {(4321, "/workspace", "two\nlines $x")}


@pytest.mark.parametrize("launcher", ["torchrun", "mpirun"])
def test_a_failed_rank_stops_every_node_with_its_own_code(cluster, launcher):
    cluster.start_job(launcher, "worker.py")
    pid = cluster.await_log("up 0", r"up 1 pid (\d+)\.")[1]

    cluster.exec("node1", "sh", "-c", f"kill -ALRM {pid}", check=False)

    assert cluster.codes() == [7, 7]
    assert "node 1 (node1): rank 1 exited with code 7" in cluster.logs("node0")


@pytest.mark.parametrize(("launcher", "victim"), [("ranks", 1), ("mpirun", 0), ("mpirun", 1)])
def test_a_killed_node_is_named_by_the_other(cluster, launcher, victim):
    cluster.start_job(launcher, "worker.py")
    cluster.await_log("up 0", "up 1")

    cluster.signal(f"node{victim}", "KILL")

    assert cluster.codes(f"node{1 - victim}") != [0]
    assert f"lost node {victim} (node{victim})" in cluster.logs(f"node{1 - victim}")


@pytest.mark.parametrize(("launcher", "node"), [("torchrun", "node0"), ("mpirun", "node1")])
def test_signals_reach_every_rank_and_a_slow_checkpoint_is_finished(cluster, launcher, node):
    cluster.start_job(launcher, "worker.py", "--slow", procs=2)
    cluster.await_log("up 0", "up 1", "up 2", "up 3")

    cluster.signal("node0", "USR1")
    cluster.await_log("news 0", "news 1", *(["news 2", "news 3"] if launcher == "mpirun" else []))
    cluster.signal(node, "TERM")

    assert cluster.codes() == [143, 143]
    assert [cluster.logs().count(f"saved {rank}") for rank in range(4)] == [1, 1, 1, 1]


def test_a_restart_over_stale_keys_works_in_either_order_and_they_stand_in_for_nobody(cluster):
    for ranks in ((1, 0), (0, 1)):
        cluster.start_job("mpirun", "sh", "-c", "echo ran $RANK of $WORLD_SIZE", ranks=ranks)
        assert cluster.codes() == [0, 0]
        assert "ran 1 of 2" in cluster.logs()

    cluster.start_job("mpirun", "true", ranks=[0], env={"IMAGEGEN_TIMEOUT": 2})

    assert cluster.codes("node0") == [1]
    assert re.search(r"gave up after 2 s waiting for .*node 1 \(node1\)", cluster.logs("node0"))


def test_keys_made_beforehand_serve_hosts_that_share_no_folder(cluster):
    cluster.start("node0", "imagegen-launch", "keys", "/shared/keys")
    assert cluster.codes() == [0]
    env = {"IMAGEGEN_SHARED_DIR": "", "IMAGEGEN_SSH_DIR": "/keys/keys", "IMAGEGEN_USER": "4321:4321"}

    cluster.start_job("mpirun", "sh", "-c", "echo ran $RANK", env=env, options=["-v", f"{cluster.id}:/keys:ro"])

    assert cluster.codes() == [0, 0]
    assert "ran 1" in cluster.logs()


def test_idle_nodes_take_logins_and_jobs_with_the_containers_environment(cluster):
    env = {"NOTE": "from 'the'\ncontainer", "IMAGEGEN_USER": "4321:4321", "IMAGEGEN_ENV_SCRIPTS": "/workspace/env.sh"}
    cluster.start_job("mpirun", "idle", env=env, options=["--entrypoint", "imagegen-launch"])
    job = ["imagegen-launch", "run", "--", "sh", "-c"]

    first = cluster.exec("node0", *job, 'echo "$RANK $NOTE $FROM_SCRIPT"; exit $((RANK * 9))', check=False)
    second = cluster.exec("node0", *job, 'echo "$RANK $NOTE"', options=["-e", "NOTE=from exec"])
    login = cluster.exec("node0", "ssh", "node1", 'echo "$(hostname) $(id -u) $FROM_SCRIPT $NOTE"; command -v python')

    assert first.returncode == 9
    assert "1 from 'the'\ncontainer yes" in first.stdout
    assert "1 from exec" in second.stdout
    assert login.stdout.startswith("node1 4321 yes from 'the'\ncontainer\n/")

    # With no folder and no node rank it takes the ssh that it finds, as on a bare host.
    once = ["-e", "IMAGEGEN_SHARED_DIR=", "-e", "IMAGEGEN_NODE_RANK=", "-e", "IMAGEGEN_USER=", "-u", "4321"]
    for launcher in ("mpirun", "deepspeed-ssh"):
        options = [*once, "-e", f"IMAGEGEN_LAUNCHER={launcher}", "-e", "HOME=/home/user4321"]
        done = cluster.exec("node0", *job, 'echo "$RANK on $(hostname): $0"', "100% '{nodes}'", options=options)
        assert "1 on node1: 100% '2'" in done.stdout

    swap = "cd /shared/*/job/ssh && ! grep -r PRIVATE . && sed s/key0/key1/ host0 > host1"
    cluster.exec("node0", "sh", "-c", swap)
    assert "Host key verification failed" in cluster.exec("node0", "ssh", "node1", "true", check=False).stderr


def test_nodes_that_share_a_hosts_network_each_run_their_own_ranks(cluster):
    cluster.start_job("mpirun", "sh", "-c", "echo $RANK in $IMAGEGEN_NODE_RANK", env=cluster.share_one_network())

    assert cluster.codes("node0", "node1") == [0, 0]
    assert {"0 in 0", "1 in 1"} <= set(cluster.logs().splitlines())
