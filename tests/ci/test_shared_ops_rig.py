"""Runners that start empty get a shared ops stage from the registry. A throw-away engine is emptied before each job."""

import io
import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from support.github import ROOT, GitHub

pytestmark = pytest.mark.rig
VERSION = "0.19.99"
# A toy DeepSpeed, each build of which is different.
SOURCE = {
    "setup.py": f"""
import uuid, setuptools
open("deepspeed/__init__.py", "w").write(f"__version__, build = '{VERSION}', '{{uuid.uuid4()}}'")
setuptools.setup(name="deepspeed", version="{VERSION}", packages=["deepspeed"])
""",
    "deepspeed/git_version_info_installed.py": "installed_ops={}",
    "op_builder/__init__.py": "",
    "op_builder/all_ops.py": "ALL_OPS = {}",
}
# The toy compiles nothing, so the base only pretends to have the compiler that would take a minute to install.
BASE = """
FROM {tiny}
RUN ln -s /bin/true /usr/bin/g++ && ln -s /bin/true /usr/bin/libaio-dev \\
 && mkdir -p /usr/include/python3.11 && touch /usr/include/python3.11/Python.h
"""


@pytest.fixture
def own_engine():
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as folder:
        variables = {**os.environ, "ENGINE_DIR": folder, "REGISTRY_PORT": "5059"}
        running = Path(os.environ["DOCKER_HOST"].removeprefix("unix://")).parent
        for name in ("installed", "bin", "config"):  # the programs of the tests' own engine
            Path(folder, name).symlink_to(running / name)
        try:
            subprocess.run([ROOT / "scripts/test-engine", "up"], env=variables, check=True)
            yield f"unix://{folder}/docker.sock", "127.0.0.1:5059"
        finally:
            subprocess.run([ROOT / "scripts/test-engine", "down"], env=variables, check=True)


def test_two_images_hold_the_wheel_that_the_ops_job_built(project, tiny, docker, own_engine, tmp_path):
    host, registry = own_engine
    base, image = f"{registry}/base:1", f"{registry}/train"
    docker("buildx", "build", "--network=none", "--push", "--tag", base, "-", input=BASE.format(tiny=tiny["base"]))
    docker("image", "rm", base, check=False)

    def empty_runner():
        if images := docker("--host", host, "image", "ls", "--quiet").split():
            docker("--host", host, "image", "rm", "--force", *set(images))
        docker("--host", host, "builder", "prune", "--all", "--force")
        assert "imagegen" not in docker("--host", host, "buildx", "du", "--verbose")
        return {"DOCKER_HOST": host}

    with tarfile.open(project.write(f"wheels/deepspeed-{VERSION}.tar.gz", b""), "w:gz") as sdist:
        for name, text in SOURCE.items():
            entry = tarfile.TarInfo(f"deepspeed-{VERSION}/{name}")
            entry.size = len(text)
            sdist.addfile(entry, io.BytesIO(text.encode()))
    settings = {"base": base, "image": image, "deepspeed": VERSION, "build": {"wheelhouse": "wheels"}}
    settings["allow"] = ["deepspeed-release"]  # no index has the toy's version
    cells = [{"name": name, "workdir": f"/{name}"} for name in "ab"]
    ci = {"sbom": False, "provenance": False, "check_rendered": False}
    project.write("imagegen.yaml", {**tiny, **settings, "matrix": {"kind": cells}, "ci": ci})
    project.run("ci", "github")

    run = GitHub(project.folder, tmp_path, before_job=empty_runner).run()
    assert run.passed, run.log
    assert [job.key for job in run.jobs] == ["plan", "ops", "publish", "publish", "summary"]
    for path in run.artifacts.glob("results-publish-*/*.json"):
        assert {step["state"] for step in json.loads(path.read_text())["steps"] if step["stage"] == "ops"} == {"cached"}
    script = "import deepspeed; print(deepspeed.build)"
    first, second = (docker("--host", host, "run", "--rm", f"{image}:{tag}", "python", "-c", script) for tag in "ab")
    assert first == second != ""
    assert "attestation" not in docker("buildx", "imagetools", "inspect", "--raw", f"{image}:a")
