"""`build` on a real engine. The base has a toy torch, so that each build takes seconds."""

import json
import os
import pty
import signal

import pytest

from support.wheels import write_wheel

pytestmark = pytest.mark.engine


def statuses(project, *arguments, **options):
    return [image["status"] for image in project.json("build", "-m", "m.yaml", *arguments, **options)["images"]]


def reasons(project):
    return project.json("plan", "-m", "m.yaml")["images"][0]["reasons"]


def test_what_changed_is_built_and_nothing_else(project, tiny, docker, sdk):
    project.write("src/a.py", "1")
    project.write("src/big.bin", "1")
    project.write("src/.env", "TOKEN=1")
    project.write(".dockerignore", "**/*.bin\n")
    project.write("m.yaml", {**tiny, "copy": ".:/src", "user": "1234", "env": {"A": "${FROM_HOST:-none}"}})
    [image] = project.json("build", "-m", "m.yaml")["images"]
    assert (image["status"], image["size"] > 1e8, image["seconds"] > 0) == ("built", True, True)
    assert [check["status"] for check in image["checks"]] == ["passed", "passed"]
    inside = docker("run", "--rm", image["ref"], "bash", "-c", "id -u; echo $A; cd /src; find . -type f | sort")
    assert inside.split() == ["1234", "none", "./.dockerignore", "./m.yaml", "./src/a.py"]
    labels = sdk.images.get(image["ref"]).labels
    assert labels["org.opencontainers.image.base.name"].endswith(tiny["base"])

    project.write("src/big.bin", "2")
    log = project / ".imagegen/logs/m.log"
    log.unlink()
    assert statuses(project) == ["unchanged"]
    assert not log.exists()

    project.write("src/a.py", "2")
    assert reasons(project) == ["copied files changed"]
    assert statuses(project, env={"FROM_HOST": "given"}) == ["built"]
    assert docker("run", "--rm", image["ref"], "printenv", "A") == "given"
    assert reasons(project) == ["build arguments changed"]


def test_set_leaves_the_rendered_files_alone(project, tiny):
    project.write("m.yaml", {**tiny, "base": "other:1"})
    project.run("render", "-m", "m.yaml")
    assert statuses(project, "--set", f"base={tiny['base']}") == ["built"]
    project.run("render", "-m", "m.yaml", "--check")


def test_a_failure_shows_its_step_and_leaves_no_tag_while_keep_going_builds_the_rest(project, tiny, tags):
    cases = [
        {"name": "step", "steps": "echo the cause; exit 7"},
        {"name": "moved", "steps": "sed -i s/2.13.0/2.3.1/ /usr/local/lib/python3.11/dist-packages/torch-*/METADATA"},
        {
            "name": "broken",
            "steps": "echo 'raise OSError(1)' > /usr/local/lib/python3.11/dist-packages/torch/__init__.py",
        },
        {"name": "good", "env": {"A": "1"}},
    ]
    project.write("m.yaml", {**tiny, "matrix": {"case": cases}})
    assert statuses(project, "--jobs", "1", code=1) == ["failed", "skipped", "skipped", "skipped"]
    text = project.run("build", "-m", "m.yaml", "--keep-going", code=1).stdout
    assert "[final] RUN shell 'echo the cause; exit 7' failed.\n  | the cause\n" in text
    assert "torch 2.13.0+cpu was replaced by 2.3.1+cpu" in text
    assert "the container test failed: torch OSError" in text
    assert "the cause" in (project / ".imagegen/logs/m-step.log").read_text()
    assert tags(tiny["image"]) == [f"{tiny['image']}:good"]


def test_pip_cannot_move_torch_or_numpy_unless_unpinned(project, tiny, docker):
    for name, version, requires in [
        ("torch", "9", []),
        ("numpy", "3", []),
        ("eager", "1", []),
        ("eager", "2", ["torch>=9"]),
        ("modern", "1", ["numpy>=3"]),
    ]:
        write_wheel(project / "my wheels", name, version, requires)
    matrix = {**tiny, "build": {"wheelhouse": "my wheels"}}
    offline = {"PIP_NO_INDEX": "1"}
    project.write("m.yaml", {**matrix, "pip": ["eager", "modern"]})
    assert "protected" in project.run("build", "-m", "m.yaml", code=1, env=offline).stdout
    project.write("reqs/a b.txt", "eager\n-r more.txt")
    project.write("reqs/more.txt", "modern  # 依赖".encode("gb18030"))
    project.write("m.yaml", {**matrix, "requirements": "reqs/a b.txt", "unpin": "numpy"})
    assert statuses(project, env=offline) == ["built"]
    frozen = docker("run", "--rm", tiny["image"], "python", "-m", "pip", "freeze").split()
    assert {"eager==1", "numpy==3", "torch==2.13.0+cpu"} <= set(frozen)


def test_a_base_that_is_not_what_the_catalog_believed(project, tiny, registry, docker):
    mirror = f"{registry}/{tiny['image']}"
    for tag in ("24.07-py3", "other"):
        docker("tag", tiny["base"], f"{mirror}/nvidia/pytorch:{tag}")
    project.write(
        "m.yaml", {"family": "ngc", "ngc": "24.07", "image": tiny["image"], "build": {"registry_mirror": mirror}}
    )
    text = project.run("build", "-m", "m.yaml", code=1).stdout
    assert "python 3.10 was expected, but the base has 3.11" in text
    assert "[framework]" not in text
    assert "warning: " in project.run("build", "-m", "m.yaml", "--set", "build.args.VERSION=other").stdout


def test_shared_stages_are_built_once(project, tiny, docker, tags):
    shared = {"unpin": "triton", "build": {"args": {"ONLY_HERE": tiny["image"]}}}
    project.write("m.yaml", {**tiny, **shared, "matrix": {"steps": ["echo a", "echo b", "echo c"]}})
    assert statuses(project, "--jobs", "3") == ["built"] * 3
    refs = tags(tiny["image"])
    written = [docker("run", "--rm", ref, "stat", "-c", "%y", "/etc/imagegen/protected.json") for ref in refs]
    assert written == written[:1] * 3


def test_ctrl_c_stops_cleanly_and_the_next_run_resumes(project, tiny, tags, until):
    first = f"echo {tiny['image']} > /first"
    project.write("m.yaml", {**tiny, "steps": [first, "echo $((6 * 7))s; sleep 600"]})
    # A shell's background jobs inherit SIGINT as ignored.
    process = project.start("build", "-m", "m.yaml", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert any("sleep 600" in line for line in process.stdout)
    until(lambda: " 42s\n" in (project / ".imagegen/logs/m.log").read_text())  # sooner, BuildKit may lose the first
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert tags(tiny["image"]) == []
    project.write("m.yaml", {**tiny, "steps": [first, "true"]})
    assert statuses(project) == ["built"]
    [record] = json.loads((project / ".imagegen/last-build.json").read_text())["images"]
    assert [step["state"] for step in record["steps"] if first in step["name"]] == ["cached"]


def test_a_terminal_gets_a_live_line(project, tiny):
    project.write("m.yaml", {**tiny, "steps": f"sleep 1 # {tiny['image']}"})
    ours, theirs = pty.openpty()
    process = project.start("build", "-m", "m.yaml", stdout=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError), os.fdopen(ours, "rb", 0) as terminal:
        while True:
            screen += terminal.read(4096)
    assert process.wait() == 0
    assert screen.count(b"sleep 1") > 1
    assert b"\x1b[2K" in screen
    assert b"m: built" in screen
