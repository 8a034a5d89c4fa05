"""A base's torch stays unless the matrix names another, and the build says which."""

import pytest

pytestmark = pytest.mark.engine
WHERE = "import sys, torch; print(torch.__version__, sys.prefix)"


@pytest.mark.rig
def test_conda_keeps_its_torch_and_gets_the_companions_that_match_it(builds):
    for version, torch in [("0.20.1", "2.5.1"), ("0.20.1+cu124", "2.5.1"), ("0.26.0+cu128", "2.11.0")]:
        builds.wheel("torchvision", version, [f"torch=={torch}"])
    for version in ("2.5.1", "2.5.1+cu124", "2.11.0+cu128"):
        builds.wheel("torchaudio", version)
    builds.torch("2.11.0+cu128")
    builds.wheel("eager", "1")
    builds.wheel("eager", "2", ["torch>=2.11"])
    text = builds.build(builds.base("conda"), family="cuda", pip=["torchvision", "torchaudio", "eager"])
    assert text.count("the base's torch 2.5.1+cu124 is kept") == 1
    assert builds.python(WHERE) == "2.5.1+cu124 /opt/conda"
    assert builds.versions("torchvision", "torchaudio", "eager") == ["0.20.1+cu124", "2.5.1+cu124", "1"]


@pytest.mark.rig
def test_a_torch_behind_another_python_is_found_whatever_its_variant(builds):
    builds.wheel("mine", "1")
    builds.build(builds.base("shadowed"), family="cuda", steps="pip install mine")
    assert builds.python(f"import mine; {WHERE}") == "2.13.0+cpu /usr"


@pytest.mark.rig
def test_a_base_without_torch_gets_one_unless_the_matrix_says_base(builds):
    base = builds.base("paddle")
    text = builds.build(base, code=1, family="cpu", torch="base")
    assert "[system]" in text
    assert f"no Python of docker.io/{base} has one" in text
    builds.project.write("m.yaml", {"family": "cpu"})
    usual = builds.project.json("check", "-m", "m.yaml")["images"][0]["settings"]["torch"]
    builds.torch(f"{usual}+cpu")
    builds.wheel("numpy", "2.0.0")
    assert "the base's torch" not in builds.build(base, family="cpu")
    assert builds.versions("torch") == [f"{usual}+cpu"]


def test_a_package_moves_it_only_with_unpin(builds, tiny_base):
    builds.torch("2.14.0")
    builds.wheel("torchvision", "0.28.0+cpu")
    builds.wheel("eager", "1", ["torch>=2.14"])
    settings = {"family": "cpu", "torchvision": "0.28.0", "pip": ["eager"]}
    assert "torch is protected at 2.13.0+cpu" in builds.build(tiny_base, code=1, **settings)
    text = builds.build(tiny_base, unpin=["torch"], **settings)
    assert "the base's torch 2.13.0+cpu was replaced by 2.14.0" in text


def test_another_python_may_not_hide_it(builds, tiny_base):
    text = builds.build(tiny_base, code=1, family="cpu", python="3.12")
    assert "the base's torch is for Python 3.11" in text


def test_a_named_torch_replaces_it_aloud(builds):
    builds.torch("2.13.0+cpu")
    text = builds.build(builds.base("older"), family="cpu", torch="2.13.0")
    assert "the base's torch 2.12.0+cpu was replaced by 2.13.0+cpu" in text


@pytest.mark.parametrize("settings", [{}, {"torch": "base"}])
@pytest.mark.rig
def test_ascend_gets_the_torch_npu_of_the_kept_torch(builds, settings):
    for version in ("2.6.0.post5", "2.7.1.post4", "2.10.0"):
        builds.wheel("torch_npu", version)
    builds.build(builds.base("cann"), family="ascend", **settings)
    assert builds.versions("torch", "torch_npu") == ["2.6.0+cpu", "2.6.0.post5"]
