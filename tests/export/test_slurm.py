"""The sbatch script under the real bash, with stand-ins for Slurm's commands and for Apptainer."""

import csv
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from imagegen.common.errors import InputError
from support.cluster_text import DEFAULTS, LINES, PATH_PARTS, TEXTS, escaped

NGC = {"family": "ngc", "ngc": "24.07"}
SRUN = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps(dict(arguments=sys.argv[1:], env=dict(os.environ), folder=os.getcwd())))
"""


@pytest.fixture
def programs(tmp_path):
    def install(name, text):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin" / name).write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    for name, text in {"srun": SRUN, "apptainer": "", "imagegen-launch": ""}.items():
        install(name, text)
    return install


@pytest.fixture
def start(tmp_path, programs):
    def run(script, *arguments, **env):
        env = {"PATH": f"{tmp_path}/bin:{os.defpath}", "SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "2", **env}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(["bash", script, *arguments], env={"LC_ALL": "C.UTF-8", **env}, cwd=tmp_path, **pipes)

    return run


@pytest.fixture
def srun(start):
    """How the script called srun."""

    def run(draft, *arguments, **env):
        output, errors = start(draft.start[1], *arguments, **env).communicate()
        assert output and not errors, errors
        return json.loads(output)

    return run


def options(draft):
    lines = draft.start[1].read_text().splitlines()
    return [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")]


def command_of(call):
    return call["arguments"][call["arguments"].index("imagegen-launch") + 3 :]


def mounts_of(call):
    arguments = call["arguments"][: call["arguments"].index("imagegen-launch")]
    return [next(csv.reader([arguments[i + 1]])) for i, word in enumerate(arguments) if word == "--mount"]


def test_one_launcher_on_each_node_with_its_gpus(exported, srun, project):
    section = {"partition": "gpu", "account": "lab", "time": "4:00:00"}
    draft = exported("slurm", {"nodes": 2, "procs_per_node": 8, "command": "python train.py", "slurm": section}, **NGC)
    wanted = "--nodes=2 --ntasks-per-node=1 --gpus-per-node=8 --exclusive --partition=gpu --account=lab --time=4:00:00"
    assert {*wanted.split(), "--signal=B:TERM@120"} <= {*options(draft)}
    assert not draft.warnings
    call = srun(draft, "--resume")
    assert " ".join(call["arguments"]).endswith(
        "apptainer exec --no-eval --nv --pwd /workspace docker://registry.example/team/train:latest "
        "imagegen-launch run -- python train.py --resume"
    )
    assert {"--ntasks=2", "--ntasks-per-node=1"} <= {*call["arguments"]}
    assert call["env"]["APPTAINERENV_IMAGEGEN_LAUNCHER"] == "torchrun"
    assert call["folder"] == str(project.folder)


def test_pyxis(exported, srun, project):
    run = {"command": "true", "env": {"A": "b"}, "volumes": ["./in:/in:ro", "out:/out"], "slurm": {"runtime": "pyxis"}}
    call = srun(exported("slurm", run, **NGC))
    given = dict(word.partition("=")[::2] for word in call["arguments"])
    assert given["--container-image"] == "registry.example#team/train:latest"
    assert given["--container-mounts"] == f"{project / 'in'}:/in:ro,{project / '.imagegen/volumes/out'}:/out"
    assert {"A", "NVIDIA_VISIBLE_DEVICES"} <= {*given["--container-env"].split(",")} <= {*call["env"]}
    from_a_file = exported("slurm", {**run, "slurm": {"runtime": "pyxis", "image": "train.sqsh"}})
    assert "--container-image=./train.sqsh" in srun(from_a_file)["arguments"]


def test_bare_metal_runs_the_setup_first_and_stops_if_it_fails(exported, srun, start):
    setup = ["load() { export LOADED=$1$UNSET; }", "load cuda"]
    run = {"command": "true", "setup": setup, "env": {"SEEN": "$LOADED"}, "slurm": {"runtime": "bare"}}
    call = srun(exported("slurm", run, **NGC))
    assert (call["env"]["SEEN"], call["env"]["IMAGEGEN_VENDOR"]) == ("cuda", "nvidia")
    assert "apptainer" not in call["arguments"]
    broken = start(exported("slurm", {**run, "setup": "(exit 5)"}).start[1])
    assert (broken.communicate()[0], broken.returncode) == ("", 5)


@pytest.mark.parametrize(
    ("run", "present", "absent"),
    [
        ({"devices": [0, 1, 2, 3], "nodes": 2}, "--gpus-per-node=2", "--gres"),
        ({"devices": "none"}, "--nodes=1", "--gpus"),
        ({"procs_per_node": 4, "slurm": {"gres": "gpu:a100"}}, "--gres=gpu:a100:4", "--gpus"),
        ({"slurm": {"options": "--gres=gpu:2"}}, "--gres=gpu:2", "--gpus"),
        ({"slurm": {"options": "--mem-per-gpu=80G"}}, "--mem-per-gpu=80G", "--mem="),
        ({"slurm": {"cpus": 16}}, "--cpus-per-task=16", "--exclusive"),
        ({"hosts": ["gpu1", "051"]}, "--nodelist=gpu1,051", "--gres"),
        ({"hosts": ["192.0.2.1", "192.0.2.2"]}, "--nodes=2", "--nodelist"),
        ({"nodes": "2:4"}, "--nodes=2-4", "--requeue"),
        ({"nodes": "2:4"}, "--no-kill", "--ntasks-per-node=1"),
        ({"slurm": {"requeue": 2}}, "--open-mode=append", "--no-kill"),
        ({"grace": 600}, "--signal=B:TERM@605", "--gres"),
        ({"slurm": {"time": "5"}}, "--signal=B:TERM@30", "--gres"),
        ({"slurm": {"time": "1-0", "signal": "sigusr1@3600"}}, "--signal=B:USR1@3600", "--gres"),
    ],
)
def test_what_is_asked_of_slurm(exported, run, present, absent):
    asked = options(exported("slurm", run, **NGC))
    assert present in asked
    assert not [option for option in asked if option.startswith(absent)]


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ({"slurm": {"time": "10:00", "signal": "USR1@600"}}, "as the job starts"),
        ({"slurm": {"options": ["--ntasks-per-node=8"]}}, "one launcher on each node"),
        ({"slurm": {"runtime": "pyxis"}, "volumes": ["/a,b:/data"]}, "comma"),
        ({"slurm": {"partition": "a\n#SBATCH --nodes=9"}}, "not a name"),
    ],
)
def test_what_cannot_work_is_refused(exported, project, run, message):
    with pytest.raises(InputError, match=rf"job\.yaml:\d+ .*{message}"):
        exported("slurm", run)
    assert not (project / "deploy").exists()


def test_slurms_copy_of_the_script_finds_the_project(exported, start, programs, project, tmp_path):
    script = exported("slurm", {"command": "true"}).start[1]
    (tmp_path / "slurm_script").write_text(script.read_text())
    programs("squeue", f"echo '{script} --an argument/too'")
    assert json.loads(start(tmp_path / "slurm_script").communicate()[0])["folder"] == str(project.folder)
    programs("squeue", "echo /copied/alone/job.sbatch")
    output, errors = start(tmp_path / "slurm_script").communicate()
    assert json.loads(output)["folder"] == str(tmp_path)
    assert "not with its matrix" in errors


def test_a_required_variable_or_a_missing_command_stops_the_job(exported, start):
    for run, message in (({"command": "true", "env": {"A": "${KEY:?log in}"}}, "KEY: log in"), ({}, "no run.command")):
        process = start(exported("slurm", run).start[1])
        output, errors = process.communicate()
        assert process.returncode and not output and message in errors


@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_a_signal_reaches_the_launcher_alone_and_the_script_waits_for_its_code(exported, start, programs, name):
    launcher = f"trap 'sleep 0.2; exit 9' {name}; echo $$ >../task; echo up; while :; do sleep 0.05; done"
    programs("imagegen-launch", launcher)
    programs("srun", 'while [ "${1#--}" != "$1" ]; do shift; done; SLURM_STEP_ID=1 exec "$@"')
    rows = ["PID JOBID STEPID LOCALID GLOBALID", "$(cat ../task) 7 0 0 0", "child 7 0 - -", "script 7 batch 0 0"]
    programs("scontrol", "\n".join(f"echo {row}" for row in [*rows, "itself 7 1 0 0"]))
    programs("scancel", "echo everything was signalled")
    process = start(exported("slurm", {"command": "true", "slurm": {"runtime": "bare"}}).start[1])
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert (*process.communicate(timeout=30), process.returncode) == ("", "", 9)


@pytest.mark.parametrize("warning", ["TERM", "USR1", "USR2"])
@pytest.mark.parametrize("name", ["TERM", "USR1", "USR2"])
def test_during_the_setup_a_request_to_save_is_dropped_and_the_warning_ends_the_job(
    exported, start, programs, warning, name
):
    programs("srun", "echo started")
    slurm = {"runtime": "bare", "signal": f"{warning}@90"}
    process = start(exported("slurm", {"command": "true", "setup": f"kill -s {name} $$", "slurm": slurm}).start[1])
    output, errors = process.communicate(timeout=30)
    if name in ("TERM", warning):
        assert (output, process.returncode) == ("", -signal.Signals[f"SIG{name}"])
    else:
        assert (output, process.returncode) == ("started\n", 0)
        assert f"SIG{name} came before any rank had started" in errors


@pytest.mark.parametrize(
    ("state", "count", "ends", "requeued"),
    [
        ("RUNNING", "1", True, True),
        ("RUNNING", "0", False, True),
        ("RUNNING", "2", True, False),
        ("COMPLETING", "0", True, False),
    ],
)
def test_a_warned_job_is_requeued_unless_it_was_cancelled_or_has_had_its_turns(
    exported, start, programs, project, until, state, count, ends, requeued
):
    programs("imagegen-launch", "echo up; until [ -e end ]; do sleep 0.05; done")
    programs(
        "srun", 'while [ "${1#--}" != "$1" ]; do shift; done; [ "$1" != sh ] || { touch warned; exit; }; exec "$@"'
    )
    programs("squeue", f'[ "$3" = --format=%T ] && echo {state} || echo {project.folder}/deploy/job/job.sbatch')
    programs("scontrol", 'echo "$@" >>requeued')
    slurm = {"runtime": "bare", "requeue": 2, "signal": "TERM@90" if ends else "TERM@1"}
    process = start(exported("slurm", {"command": "true", "slurm": slurm}).start[1], SLURM_RESTART_COUNT=count)
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.SIGTERM)
    until((project / ("warned" if ends else "requeued")).exists)
    project.write("end", "")
    assert process.wait(30) == 0
    assert (project / "requeued").exists() == requeued


@pytest.mark.parametrize("nodes", [2, "1:2"])
def test_a_warning_just_as_srun_starts_loses_neither_the_job_nor_its_code(
    exported, start, programs, project, tmp_path, nodes
):
    programs("srun", 'case "$*" in *--overlap*) ;; *) exit 9 ;; esac')
    programs("squeue", "echo RUNNING")
    programs("scontrol", '[ "$1" = show ] && echo a || touch requeued')
    # Between `srun &` and the line that reads $!.
    (tmp_path / "warn").write_text("trap '[[ $BASH_COMMAND != job_steps*\\$!* ]] || kill $$' DEBUG")
    slurm = {"runtime": "bare", "requeue": 2, "signal": "TERM@90"}
    draft = exported("slurm", {"command": "true", "nodes": nodes, "slurm": slurm})
    assert start(draft.start[1], BASH_ENV=str(tmp_path / "warn")).wait(30) == 9
    assert (project / "requeued").exists()


@pytest.mark.parametrize("ends_first", [False, True])
def test_a_slow_requeue_that_fails_is_asked_for_once_and_leaves_the_jobs_code(
    exported, start, programs, project, ends_first
):
    awaited = "warned" if ends_first else "requeued"
    job = f"echo up; until [ -e {awaited} ]; do sleep 0.05; done; exit 9"
    programs("srun", f'case "$*" in *--overlap*) touch warned ;; *) {job} ;; esac')
    programs("squeue", "echo RUNNING")
    programs("scontrol", 'echo "$@" >>requeued; sleep 0.3; exit 1')
    slurm = {"runtime": "bare", "requeue": 2, "signal": "TERM@90" if ends_first else "TERM@1"}
    process = start(exported("slurm", {"command": "true", "slurm": slurm}).start[1])
    assert process.stdout.readline() == "up\n"
    process.terminate()
    assert process.wait(30) == 9
    assert (project / "requeued").read_text() == "requeue 7\n"


def test_signals_as_srun_ends_leave_the_jobs_code(exported, start, programs):
    programs("srun", 'case "$*" in *--overlap*) ;; *) sleep 0.05; for _ in 1 2 3; do kill $PPID; done; exit 9 ;; esac')
    script = exported("slurm", {"command": "true", "slurm": {"runtime": "bare"}}).start[1]
    assert [process.wait(30) for process in [start(script) for _ in range(30)]] == [9] * 30


def test_with_a_range_each_node_has_its_step_and_the_first_gives_the_code(exported, start, programs):
    programs("scontrol", "echo a; echo b; echo c")
    place = "$IMAGEGEN_NODE_RANK $IMAGEGEN_MIN_NODES:$IMAGEGEN_NODES $IMAGEGEN_MASTER"
    programs("srun", f'echo "{place} $8"; [ "$IMAGEGEN_NODE_RANK" = 0 ]')
    draft = exported("slurm", {"command": "true", "nodes": "2:4", "slurm": {"runtime": "bare"}})
    process = start(draft.start[1], SLURM_JOB_NODELIST="a,b,c")
    assert sorted(process.communicate()[0].splitlines()) == [f"{n} 2:3 a --nodelist={'abc'[n]}" for n in range(3)]
    assert process.returncode == 0


@settings(max_examples=30)
@given(
    texts=st.lists(TEXTS, min_size=1, max_size=5),
    line=LINES,
    name=PATH_PARTS,
    default=DEFAULTS,
    runtime=st.sampled_from(["apptainer", "pyxis", "bare"]),
)
def test_text_stays_text(exported, srun, project, texts, line, name, default, runtime):
    name = name.replace(",", "") if runtime == "pyxis" else name
    env = {f"TEXT{index}": text for index, text in enumerate(texts)}
    run = {
        "command": ["echo", *texts],
        "launcher": "torchrun",
        "launcher_args": texts,
        **dict.fromkeys(("interface", "log_dir", "shared_dir"), line),
        "env": {**{k: escaped(text) for k, text in env.items()}, "USUAL": f"${{UNSET:-{default}}}", "MINE": "<$OURS>"},
        "volumes": [escaped(f"./data/{name}:/mnt/{name}:ro")],
        "slurm": {"runtime": runtime, "image": f"/{name}.sif", "options": [f"--comment={line}"]},
    }
    draft = exported("slurm", run, workdir=f"/{name}")
    call = srun(draft, OURS=texts[0])
    env.update(USUAL=default, MINE=f"<{texts[0]}>", IMAGEGEN_INTERFACE=line, IMAGEGEN_LOG_DIR=line)
    env.update(IMAGEGEN_SHARED_DIR=line, IMAGEGEN_LAUNCHER_ARGS=shlex.join(texts))
    prefix = "APPTAINERENV_" if runtime == "apptainer" else ""
    assert {key: call["env"].get(prefix + key) for key in env} == env
    assert command_of(call) == ["echo", *texts]
    assert "--nodes=9" not in options(draft)
    if runtime == "apptainer":
        assert mounts_of(call) == [["type=bind", f"src={project / 'data' / name}", f"dst=/mnt/{name}", "ro"]]
        assert {f"/{name}", f"/{name}.sif"} <= {*call["arguments"]}
    elif runtime == "pyxis":
        wanted = {"image": f"/{name}.sif", "workdir": f"/{name}", "mounts": f"{project / 'data' / name}:/mnt/{name}:ro"}
        assert {f"--container-{key}={value}" for key, value in wanted.items()} <= {*call["arguments"]}


@pytest.mark.parametrize("runtime", ["apptainer", "pyxis", "bare"])
def test_a_variable_that_passes_through_stays_unset_if_it_is(exported, srun, runtime):
    names = ["UNSET", "EMPTY", "GIVEN", "FROM_SETUP"]
    run = {"command": "true", "env": [*names, "CUDA_VISIBLE_DEVICES"], "setup": "FROM_SETUP=a"}
    draft = exported("slurm", {**run, "slurm": {"runtime": runtime}}, **NGC)
    call, prefix = srun(draft, EMPTY="", GIVEN="two * 'words'"), "APPTAINERENV_" * (runtime == "apptainer")
    assert [call["env"].get(prefix + name) for name in names] == [None, "", "two * 'words'", "a"]
    assert "UNSET" not in str(call) and "CUDA_VISIBLE_DEVICES" not in str(call)
    assert "APPTAINERENV_CUDA_VISIBLE_DEVICES" not in srun(draft, CUDA_VISIBLE_DEVICES="0")["env"]
