"""What needs no real Podman. test_podman_rig.py has the rest."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from imagegen import api
from imagegen.building.failures import failure_of
from imagegen.building.trial import try_image
from imagegen.building.trial_memory import TrialMemory
from imagegen.common.errors import InputError, MachineError
from imagegen.engine import registry
from imagegen.engine.buildah import StepReader
from imagegen.engine.buildx import Request
from imagegen.engine.client import EngineError
from imagegen.engine.finding import builder_of, find_engine
from imagegen.engine.podman import Podman
from imagegen.engine.progress import Progress

REQUEST = Request(Path("d/Dockerfile"), Path("."), {}, {}, {}, ["linux/amd64"], tags=["team/train:1"], output="load")


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("IMAGEGEN_SYSROOT", str(tmp_path))
    monkeypatch.delenv("IMAGEGEN_ENGINE", raising=False)

    def write(name, script=""):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    return write


@pytest.fixture
def podman(install):
    """One that answers `info`, and otherwise prints its first arguments."""

    def make(version="5.8.2", rootless=False):
        host = {"arch": "amd64", "memTotal": 1 << 34, "cpus": 4, "security": {"rootless": rootless}}
        info = {"host": {**host, "ociRuntime": {"name": "crun"}}, "store": {"graphRoot": "/s"}}
        answer = json.dumps({**info, "version": {"Version": version}})
        install("podman", f"if [ $1 = info ]; then echo '{answer}'; else echo $1 $2 $3 $4 $5 $6 $7 $8; fi")
        return Podman()

    return make


def test_podman_is_chosen_by_name_or_where_there_is_no_docker(install, monkeypatch):
    assert find_engine().program == "docker"
    install("podman")
    assert find_engine().program == "podman"
    install("docker", 'exec /usr/bin/podman "$@"')
    assert find_engine().program == "podman"
    install("docker")
    assert find_engine().program == "docker"
    monkeypatch.setenv("IMAGEGEN_ENGINE", "Podman")
    assert find_engine().program == "podman"
    monkeypatch.setenv("IMAGEGEN_ENGINE", "podmn")
    with pytest.raises(InputError, match="Did you mean podman"):
        find_engine()


def test_a_podman_that_is_absent_broken_or_too_old_is_named(install, podman):
    with pytest.raises(MachineError, match="podman is not installed"):
        Podman().ping()
    install("podman", "echo 'Error: no subuid ranges' >&2; exit 125")
    with pytest.raises(MachineError, match="no subuid ranges"):
        Podman().ping()
    with pytest.raises(MachineError, match=r"3\.4\.4 is too old"):
        podman("3.4.4").ping()


def test_what_is_missing_beside_it_is_named(podman):
    with pytest.raises(MachineError, match="Install docker-compose"):
        podman().require("compose")
    with pytest.raises(MachineError, match="Install skopeo"):
        podman().require_registry_lookups()
    with pytest.raises(EngineError, match="skopeo is not installed"):
        registry.digest(podman(), "registry.test/a:1")


def test_names_mean_what_they_mean_to_docker():
    names = map(Podman().full_name, ["base", "team/train:1", "localhost/a:1", "r.test:5000/a/b:1@sha256:00"])
    assert " ".join(names) == (
        "docker.io/library/base:latest docker.io/team/train:1 localhost/a:1 r.test:5000/a/b@sha256:00"
    )


def test_a_cache_that_may_miss_a_change_is_not_used(podman):
    assert "--layers" in builder_of(podman()).command(REQUEST)
    assert "--no-cache" in builder_of(podman()).command(replace(REQUEST, fresh_stages=["final"]))
    assert "--no-cache" in builder_of(podman("4.9.3")).command(REQUEST)


def progress_of(text, code):
    progress = Progress()
    reader = StepReader(progress)
    for line in text.splitlines():
        reader.feed(line)
    reader.finish(code)
    return progress


OUTPUT = """\
[2/3] STEP 1/2: FROM 1992422 AS system
[2/3] STEP 2/2: RUN --mount=type=secret,id=host apt-get update
--> Using cache aae5bc8490ff2aebbd0d28cc
--> aae5bc8490ff
[3/3] STEP 1/3: FROM aae5bc8490ff AS final
[3/3] STEP 2/3: RUN make
Error: only a line of its own
--> d364b2145f34
[3/3] STEP 3/3: RUN make test
one test fails
"""


def test_buildahs_output_becomes_steps():
    steps = [step for step in progress_of(OUTPUT, 0).steps if step.name.startswith("RUN")]
    assert [(step.title, step.state, step.ends_stage) for step in steps] == [
        ("[system] RUN apt-get update", "cached", True),
        ("[final] RUN make", "done", False),
        ("[final] RUN make test", "done", True),
    ]
    failure = failure_of(progress_of(OUTPUT + 'Error: building at STEP "RUN make test": exit status 2', 2))
    assert (failure.stage, failure.tail) == ("final", ["one test fails", "exit status 2"])
    assert str(failure_of(progress_of("Error: no policy.json file found", 125))) == "no policy.json file found"


def test_the_container_test_gets_the_gpus_through_cdi(project, podman, tmp_path):
    [image] = api.check(project.write("m.yaml", {"family": "ngc", "ngc": "25.06"})).images
    without, with_spec = [], []
    try_image(builder_of(podman()), image, "a:1", TrialMemory(tmp_path, "", ()), str, without.append)
    (tmp_path / "var/run/cdi").mkdir(parents=True)
    (tmp_path / "var/run/cdi/nvidia.json").write_text('{"cdiVersion":"0.5.0","kind":"nvidia.com/gpu"}')
    try_image(builder_of(podman(rootless=True)), image, "a:1", TrialMemory(tmp_path, "", ()), str, with_spec.append)
    assert "--device" not in without[0]
    assert with_spec[0].endswith("--device=nvidia.com/gpu=all --security-opt=label=disable --group-add=keep-groups")


@pytest.mark.parametrize(
    ("settings", "run", "named"),
    [
        ({"family": "ngc", "ngc": "25.06"}, {}, [["nvidia.com/gpu=all"]]),
        ({"family": "cuda"}, {"nodes": 2, "devices": ["4", "6"]}, [["nvidia.com/gpu=4"], ["nvidia.com/gpu=6"]]),
        ({"family": "rocm"}, {"devices": ["1"]}, [["amd.com/gpu=1"]]),
    ],
)
def test_compose_files_name_devices_through_cdi_alone(project, install, settings, run, named):
    api.render(project.write("m.yaml", {**settings, "run": {**run, "cdi": True}}), project.folder)
    services = yaml.safe_load((project / "compose/m/compose.yaml").read_text())["services"].values()
    assert [service["devices"] for service in services] == named
    for service in services:  # the host's ids would mean other devices inside
        assert "deploy" not in service and not [name for name in service.get("environment", ()) if "VISIBLE" in name]
