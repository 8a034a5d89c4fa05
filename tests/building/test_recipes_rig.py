"""The packages that have a recipe, from their real releases, with real nvcc. flash-attn would take two cores hours."""

import json

import pytest
from building.test_ngc_stand_in import built_stand_in

pytestmark = [pytest.mark.rig, pytest.mark.timeout(2 * 3600)]
WITH_KERNELS = {
    "causal-conv1d": "causal-conv1d==1.7.0",
    "mamba-ssm": "mamba-ssm==2.3.2.post1",
    "grouped-gemm": "grouped_gemm==0.3.0",
    "xformers": "xformers==0.0.35",
    "megablocks": {"spec": "megablocks==0.10.0", "no_deps": True},
}


@pytest.fixture
def build(project, docker, base_image, repository):
    # Several of them do not compile with a torch from 2.14 on.
    base = built_stand_in(docker, base_image, "imagegen-test/ngc:5-torch2.11", TORCH="2.11.0", TOOLKIT="13.0.2")
    project.run("catalog", "learn", base)

    def run(code=0, **settings):
        project.write("m.yaml", {"family": "cuda", "base": base, "image": repository, "gpus": "H100", **settings})
        return project.run("build", "-m", "m.yaml", code=code).text

    return run


def inside(docker, repository, *command):
    return docker("run", "--rm", "--network=none", "--entrypoint=", repository, *command)


def test_each_is_compiled_for_the_images_gpu_alone_and_imports(build, docker, repository):
    extensions = list(WITH_KERNELS.values())
    assert "No module named 'stk'" in build(code=1, extensions=extensions)

    build(extensions=extensions, pip="stanford-stk==0.7.1")
    record = json.loads(inside(docker, repository, "cat", "/etc/imagegen/wheels.json"))
    assert {name: wheel["gpu_code"] for name, wheel in record.items()} == {name: ["sm_90"] for name in WITH_KERNELS}
    modules = "causal_conv1d, mamba_ssm, grouped_gemm, megablocks.ops, xformers.ops"
    inside(docker, repository, "python", "-c", f"import torch, {modules}; torch.ops.xformers.sparse24_apply")


def test_transformer_engine_is_refused_for_its_cublas_and_loads_with_the_advice(build, docker, repository):
    extensions = "transformer-engine==2.21.0"
    assert "nvidia-cublas>=13.2" in build(code=1, extensions=extensions)

    build(extensions=extensions, overrides="nvidia-cublas>=13.2")
    inside(docker, repository, "python", "-c", "import torch; from transformer_engine.pytorch import Linear")


def test_mamba_ssm_is_refused_beside_a_new_transformer_engine_and_both_load_with_the_advice(build, docker, repository):
    mamba, settings = WITH_KERNELS["mamba-ssm"], {"overrides": "nvidia-cublas>=13.2"}
    assert "transformer-engine<2.20" in build(code=1, extensions=[mamba, "transformer-engine==2.21.0"], **settings)

    build(extensions=[mamba, "transformer-engine<2.20"], **settings)
    inside(docker, repository, "python", "-c", "import mamba_ssm; from transformer_engine.pytorch import Linear")
