"""The exported script on a real Slurm of two nodes. Needs root and apt; pyxis is not among what can be installed."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.cluster_text import LINES, PATH_PARTS, PRINT_SELF, TEXTS, escaped

pytestmark = pytest.mark.rig
ROOT = Path(__file__).parents[2]
SIGNALLED = """
import os, signal, sys, time

rank = os.environ["RANK"]

def save(number, frame):
    with open(f"got-{rank}", "a") as file:
        file.write(signal.Signals(number).name + "\\n")
    time.sleep(4 if rank == "1" else 1)
    open(f"saved-{rank}", "w").close()
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
signal.signal(signal.SIGUSR1, save)
open(f"ready-{rank}", "w").close()
time.sleep(600)
"""


class Slurm:
    def __init__(self, folder, pid):
        self.enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", "--pid"]
        self.env = {**os.environ, "SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *command, cwd="/", code=0):
        command = [*self.enter, "env", f"--chdir={cwd}", *command]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        assert code in (None, result.returncode), result.stdout + result.stderr
        return result

    def submit(self, draft, *options, code=0):
        """From another folder than the matrix's. Returns the job's output."""
        elsewhere = draft.folder.parents[2]
        result = self.run("sbatch", "--wait", "--parsable", *options, draft.start[1], cwd=elsewhere, code=None)
        assert result.stdout, result.stderr
        output = (elsewhere / f"job-{result.stdout.strip()}.out").read_text()
        assert result.returncode == code, output
        return output


@pytest.fixture(scope="module")
def slurm(tmp_path_factory, until):
    if not shutil.which("slurmctld"):
        packages = ["slurmctld", "slurmd", "slurm-client", "munge", "iproute2"]
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-qqy", "--no-install-recommends", *packages], check=True)
    folder = tmp_path_factory.mktemp("slurm")
    namespaces = ["unshare", "--net", "--uts", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    with open(folder / "log", "w") as log:
        script = Path(__file__).with_name("slurm-cluster.sh")
        cluster = subprocess.Popen([*namespaces, "bash", script, folder], stdout=log, stderr=log)
    try:
        until(lambda: (folder / "n2.pid").exists() or cluster.poll() is not None)
        assert cluster.poll() is None, (folder / "log").read_text()
        client = Slurm(folder, int(subprocess.check_output(["pgrep", "-P", str(cluster.pid)])))
        until(lambda: client.run("sinfo", "--noheader", "--format=%D %t", code=None).stdout == "2 idle\n")
        yield client
    finally:
        cluster.kill()
        cluster.wait()


@pytest.fixture(scope="module")
def bare(rig_folder):
    """The settings for an environment with torch and today's imagegen-launch."""
    folder = rig_folder / "torch"
    if not (folder / "bin/torchrun").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "--no-compile", "torch==2.13.0"], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-deps", "--force-reinstall", ROOT], check=True)
    return {"setup": [f"source {shlex.quote(str(folder))}/bin/activate"], "slurm": {"runtime": "bare"}}


@pytest.fixture(scope="module")
def apptainer(from_conda_forge, rig_folder, job_image, docker):
    """The settings for the job image as a SIF file."""
    programs = from_conda_forge("apptainer", "apptainer")
    sif = rig_folder / f"job-{docker('image', 'inspect', '--format={{.Id}}', job_image)[-12:]}.sif"
    if not sif.exists():
        for stale in rig_folder.glob("job-*.sif"):
            stale.unlink()
        build = ["apptainer", "build", "--disable-cache", "--mksquashfs-args=-noI -noD -noF", sif]
        env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
        subprocess.run([*build, f"docker-daemon://{job_image}"], env=env, check=True)
    # The rig's jobs are root's, and root would ask for capabilities that a test machine may lack.
    setup = [f"export PATH=$PATH:{shlex.quote(str(programs))} APPTAINER_NO_PRIVS=1"]
    return {"setup": setup, "slurm": {"image": str(sif)}}


@pytest.fixture(params=["bare", "apptainer"])
def runtime(request):
    return request.getfixturevalue(request.param)


def sums(output):
    return sorted(re.findall(r"rank (\d) on (\w+) has the sum (\d+)", output))


FOUR_RANKS = [("0", "n1", "10"), ("1", "n1", "10"), ("2", "n2", "10"), ("3", "n2", "10")]


def test_two_nodes_finish_an_all_reduce(slurm, exported, runtime, all_reduce):
    draft = exported("slurm", {**runtime, "nodes": 2, "procs_per_node": 2, "command": all_reduce})
    assert sums(slurm.submit(draft)) == FOUR_RANKS


TRAIN = """
import socket, torch, torch.distributed as dist, torch.distributed.nn

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
torch.nn.init.zeros_(model.module.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=dist.get_world_size())
(-model(torch.tensor([dist.get_rank() + 1.0]))).backward()
optimizer.step()
weight = model.module.weight.item()
print(f"rank {dist.get_rank()} on {socket.gethostname()} has the sum {weight:g}\\n", end="", flush=True)
del model
dist.destroy_process_group()
"""


def test_with_the_variables_of_enroots_hook_the_whole_world_trains(slurm, exported, bare):
    """The weight after one step is the sum of all ranks' inputs. The rig's task prolog stands in for the hook."""
    env = {"PYTORCH_VERSION": "2.13.0"}
    command = ["python", "-c", f"import os; assert int(os.environ['MASTER_PORT']) >= 61000\n{TRAIN}"]
    draft = exported("slurm", {**bare, "nodes": 2, "procs_per_node": 2, "env": env, "command": command})
    assert sums(slurm.submit(draft)) == FOUR_RANKS


def test_mpirun_logs_in_to_the_other_node(slurm, exported, apptainer, all_reduce, project):
    run = {**apptainer, "nodes": 2, "procs_per_node": 2, "launcher": "mpirun", "command": all_reduce}
    # Only root's sshd confines itself, for which it needs this folder and these rights.
    run["volumes"] = ["./empty:/run/sshd"]
    run["setup"] = [*run["setup"], "export APPTAINER_ADD_CAPS=CAP_SYS_CHROOT,CAP_SETUID,CAP_SETGID"]
    run["env"] = {"IMAGEGEN_TIMEOUT": "120"}
    assert sums(slurm.submit(exported("slurm", run))) == FOUR_RANKS
    assert not list((project / ".imagegen/jobs").iterdir())


def test_a_failed_rank_stops_the_job_and_gives_it_its_code(slurm, exported, bare):
    command = ["bash", "-c", '[ "$RANK" = 1 ] && exit 7; sleep 600']
    slurm.submit(exported("slurm", {**bare, "nodes": 2, "launcher": "ranks", "command": command}), code=7)


def test_the_devices_are_asked_for_and_arrive(slurm, exported, bare):
    command = ["bash", "-c", "echo $RANK/$WORLD_SIZE has $SLURM_GPUS_ON_NODE"]
    run = {**bare, "hosts": ["n1", "n2"], "procs_per_node": 2, "launcher": "ranks", "command": command}
    output = slurm.submit(exported("slurm", run, family="ngc", ngc="24.07"))
    assert sorted(re.findall(r"\d/\d has \d", output)) == [f"{rank}/4 has 2" for rank in range(4)]
    too_many = exported("slurm", {**run, "procs_per_node": 3}, family="ngc", ngc="24.07")
    slurm.run("sbatch", "--test-only", too_many.start[1], code=1)


@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_each_rank_hears_of_the_time_limit_once_and_may_save(slurm, exported, runtime, project, until, name):
    project.write("work/train.py", SIGNALLED)
    command = ["python", "-c", "import os; os.chdir('work'); exec(open('train.py').read())"]
    limit = {**runtime["slurm"], "time": "30", "signal": f"{name}@600"}
    run = {**runtime, "slurm": limit, "nodes": 2, "command": command, "volumes": ["./work:/workspace/work"]}
    number = slurm.run("sbatch", "--parsable", exported("slurm", run).start[1], cwd=project.folder).stdout.strip()
    until(lambda: len(list((project / "work").glob("ready-*"))) == 2)
    slurm.run("scontrol", "update", f"JobId={number}", "TimeLimit=9")
    until(lambda: not slurm.run("squeue", "--noheader").stdout)
    output = (project / f"job-{number}.out").read_text()
    for rank in range(2):
        assert (project / f"work/saved-{rank}").exists(), output
        assert (project / f"work/got-{rank}").read_text() == f"SIG{name}\n", output


def test_a_job_saves_at_its_limit_and_when_it_is_requeued_but_stays_cancelled(slurm, exported, bare, project, until):
    project.write("train.py", SIGNALLED.replace('os.environ["RANK"]', 'os.environ["RANK"]\nos.chdir(sys.argv[1])'))
    turn = "turn=${SLURM_RESTART_COUNT:-0}; mkdir -p $turn; exec python train.py $turn"
    limit = {**bare["slurm"], "time": "30", "signal": "USR1@600", "requeue": 5}
    run = {**bare, "slurm": limit, "nodes": 2, "command": ["bash", "-c", turn]}
    number = slurm.run("sbatch", "--parsable", exported("slurm", run).start[1], cwd=project.folder).stdout.strip()

    def state():
        return slurm.run("squeue", "--noheader", "--format=%T").stdout.strip()

    for turn, (name, after, cause) in enumerate(
        [
            ("USR1", "PENDING", ["scontrol", "update", f"JobId={number}", "TimeLimit=9"]),
            ("TERM", "PENDING", ["scontrol", "requeue", number]),
            ("TERM", "", ["scancel", number]),
        ]
    ):
        until(lambda turn=turn: len(list(project.folder.glob(f"{turn}/ready-*"))) == 2)
        slurm.run(*cause)
        until(lambda after=after: state() == after)
        output = (project / f"job-{number}.out").read_text()
        for rank in range(2):
            assert (project / f"{turn}/saved-{rank}").exists(), output
            assert {*(project / f"{turn}/got-{rank}").read_text().split()} == {f"SIG{name}"}, output
        if after:  # or it would wait for two minutes, and be warned at once
            time.sleep(2)  # slurmd refuses a start in the second in which it ended the last
            slurm.run("scontrol", "update", f"JobId={number}", "StartTime=now", "TimeLimit=30")


def test_with_a_range_of_nodes_the_job_outlives_one(slurm, exported, bare):
    # The first attempt: one node loses its launcher, and the other's rank fails as it would without its peer.
    script = """
        [ "$WORLD_SIZE" = 2 ] || { echo "finished on $SLURMD_NODENAME"; exit; }
        [ "$SLURMD_NODENAME" = n2 ] || { sleep 3; exit 1; }
        kill -KILL "$SLURM_TASK_PID"; sleep 600
    """
    prompt = "--rdzv_conf keep_alive_interval=2,last_call_timeout=20"
    run = {**bare, "nodes": "1:2", "launcher_args": prompt, "command": ["bash", "-c", script]}
    output = slurm.submit(exported("slurm", run))
    assert "finished on n1" in output and "rank 0 exited with code 1" in output


def test_an_image_is_taken_from_a_uri(slurm, exported, apptainer, project, tiny):
    project.write("tiny.yaml", tiny)
    ref = project.json("build", "-m", "tiny.yaml")["images"][0]["ref"]
    setup = [*apptainer["setup"], f"export APPTAINER_CACHEDIR={project.folder}/cache"]
    run = {"setup": setup, "slurm": {"image": f"docker-daemon:{ref}"}, "nodes": 2, "launcher": "ranks"}
    output = slurm.submit(exported("slurm", {**run, "command": ["bash", "-c", "echo in $PWD as $RANK"]}))
    assert sorted(re.findall(r"in /workspace as (\d)", output)) == ["0", "1"]
    assert output.count("Creating SIF file") == 1


@settings(max_examples=25)
@given(text=LINES)
def test_sbatch_reads_an_option_as_it_was_written(slurm, exported, text):
    options = [f"--comment={text}.", "--hold"]
    section = {"options": options, "partition": "train", "time": "1-2", "cpus": 2}
    number = slurm.run("sbatch", "--parsable", exported("slurm", {"slurm": section}).start[1]).stdout.strip()
    shown = slurm.run("squeue", "--noheader", f"--jobs={number}", "--format=%P %l %c %k").stdout
    slurm.run("scancel", number)
    assert shown == f"train 1-02:00:00 2 {text}.\n"


@settings(max_examples=6)
@given(texts=st.lists(TEXTS, min_size=8, max_size=8), name=PATH_PARTS)
def test_text_reaches_the_job_through_slurm_and_apptainer(slurm, exported, apptainer, project, texts, name):
    project.write(f"data/{name}/here", "")
    env = {f"TEXT{index}": text for index, text in enumerate(texts)}
    program = f"import os, sys; assert os.listdir('/mnt/' + sys.argv[1]) == ['here']\n{PRINT_SELF}"
    run = {
        **apptainer,
        "command": ["python", "-c", program, name, *texts],
        "env": {key: escaped(text) for key, text in env.items()},
        "volumes": [escaped(f"./data/{name}:/mnt/{name}:ro")],
    }
    seen = json.loads(slurm.submit(exported("slurm", run)).splitlines()[-1])
    assert seen["arguments"] == [name, *texts]
    assert {key: seen["env"].get(key) for key in env} == env
