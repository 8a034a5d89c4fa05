"""The ngc family with real nvcc and no GPU. The base takes 13 GB, and is kept for the next run."""

import json
import os
from pathlib import Path

import pytest

from imagegen.host.pip_config import pip_settings

pytestmark = pytest.mark.rig


def built_stand_in(docker, base_image, tag, **versions):
    if not docker("image", "ls", "--quiet", tag):
        bundle = pip_settings().get("cert")
        certificates = [f"--secret=id=ca_bundle,src={bundle}", "--build-arg=PIP_CERT=/run/secrets/ca_bundle"]
        # STAND_IN_WHEELS may name a folder with the large wheels, to spare their download.
        wheels = os.environ.get("STAND_IN_WHEELS", "docker-image://scratch")
        options = [f"--build-arg={name}={value}" for name, value in {"BASE": base_image, **versions}.items()]
        options += [f"--build-context=wheels={wheels}", "--network=host", *(certificates if bundle else ())]
        options.append("--output=type=docker,compression=zstd,compression-level=1")
        docker("buildx", "build", *options, "--tag", tag, Path(__file__).parents[1] / "stand_ins/ngc")
    return tag


@pytest.fixture
def stand_in(docker, base_image):
    return built_stand_in(docker, base_image, "imagegen-test/ngc:5")


OPTIMIZERS = {"cpu_adam", "cpu_adagrad", "cpu_lion", "fused_adam", "fused_lamb", "fused_lion"}


@pytest.mark.timeout(3 * 3600)
def test_the_shipped_matrix_builds_with_all_ops_and_compose_runs_it(project, stand_in, repository, docker):
    settings = [
        f"base={stand_in}",
        f"image={repository}",
        "pip=six",
        "gpus=H100",
        "run.command=cat /etc/imagegen/ops.json",
    ]
    arguments = ["--matrix", "ngc.yaml", "--only", "ngc=24.07", *(f"--set={setting}" for setting in settings)]
    [image] = project.json("build", *arguments)["images"]
    checks = {check["name"]: check["status"] for check in image["checks"]}
    assert (image["status"], checks["fused_adam step"]) == ("built", "skipped")
    assert {checks[op] for op in (*OPTIMIZERS, "evoformer_attn", "quantizer", "transformer_inference")} == {"passed"}
    assert "warning" not in checks.values()

    def inside(script):
        return docker("run", "--rm", "--network=none", image["ref"], "bash", "-c", script)

    assert inside("echo $SET_BY_THE_BASE") == "yes"
    assert {"six==1.16.0", "torch==2.14.1"} <= set(inside("pip freeze").split())
    kernels = inside(
        "grep -aoh 'arch sm_[0-9]*' /usr/local/lib/python3.11/dist-packages/deepspeed/ops/adam/fused_adam_op*"
    )
    assert set(kernels.splitlines()) == {"arch sm_90"}

    [compose_file] = project.folder.rglob("compose.yaml")
    compose_file.with_name("compose.override.yaml").write_text(
        "services: {node0: {deploy: !reset null}}"
    )  # no GPU here
    try:
        docker("compose", "up", cwd=compose_file.parent)
        printed = docker("logs", docker("compose", "ps", "--all", "--quiet", cwd=compose_file.parent))
    finally:
        docker("compose", "down", "--volumes", cwd=compose_file.parent)
    assert set(json.JSONDecoder().raw_decode(printed[printed.index("{") :])[0]["modules"]) >= OPTIMIZERS
