"""A stock torch, or a nightly, takes the place of the vendor's and of all that was built for that."""

import pytest

from support.projects import uv_project  # noqa: F401
from support.traits import TOY_TORCH
from support.wheels import serving, write_wheel

pytestmark = pytest.mark.engine
NGC = {"family": "ngc", "ngc": "24.07"}
INSTALLED = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"


class Index:
    def __init__(self, folder, host):
        self.folder = folder
        self.settings = {"torch_index": f"http://{host}/torch", "pip_index": f"http://{host}/usual"}

    def publish(self, name, version, requires=(), files=None, index="torch"):
        write_wheel(self.folder / index / name, name, version, requires, files)

    def torch(self, version, cuda, requires=(), index="torch"):
        facts = f"__version__ = {version!r}\ncuda = {cuda!r}\n"
        files = {"torch/__init__.py": TOY_TORCH.read_text(), "torch/version.py": facts}
        self.publish("torch", version, requires, files, index)


@pytest.fixture
def index(tmp_path):
    (folder := tmp_path / "served").mkdir()
    with serving(folder) as host:
        yield Index(folder, host)


@pytest.mark.rig
def test_the_vendors_torch_goes_with_its_dependants_and_their_pins(builds, index):
    for variant, cuda in [("cu121", "12.1"), ("cu124", "12.4")]:
        index.torch(f"2.4.0+{variant}", cuda, ["sympy>=2"])
        index.publish("torchvision", f"0.19.0+{variant}", ["torch==2.4.0"])
    builds.wheel("sympy", "2")
    settings = {**NGC, "torch": "2.4.0", "torch_variant": "cu121", "pip": ["torchvision"], "build": index.settings}
    text = builds.build(builds.base("ngc-dependants"), host={}, **settings)
    assert "were built: exact, flash-attn, kernels, pytorch-triton, torchvision." in text
    assert builds.versions("torch", "torchvision", "sympy", "codec") == ["2.4.0+cu121", "0.19.0+cu121", "2", "1"]
    assert not {"exact", "flash_attn", "kernels", "pytorch_triton"} & {*builds.python(INSTALLED).split()}
    assert builds.run("cat", "/etc/pip/constraint.txt") == "dill==0.3.9"


def test_a_wheel_of_another_variant_is_refused(builds, index):
    index.torch("2.4.0+cu124", "12.4")
    settings = {**NGC, "torch": "2.4.0", "torch_variant": "cu121", "build": index.settings}
    assert "a torch cu124 build, not cu121" in builds.build(builds.base("ngc"), code=1, host={}, **settings)


@pytest.mark.rig
def test_a_nightly_is_never_a_release_nor_another_variant(builds, index):
    base, settings = builds.base("ngc"), {**NGC, "torch": "nightly", "build": index.settings}
    index.torch("3.1.0+cu124", "12.4")
    index.torch("3.0.0.dev9+cu126", "12.6")
    assert "the index has no nightly torch for cu124" in builds.build(base, code=1, host={}, **settings)
    for day in (1, 2):
        index.torch(f"3.0.0.dev{day}+cu124", "12.4")
    builds.build(base, host={}, **settings)
    assert builds.versions("torch") == ["3.0.0.dev2+cu124"]


@pytest.mark.rig
def test_a_nightlys_companion_is_a_nightly_and_decides_its_day(builds, index):
    for day in (1, 2):
        index.torch(f"3.0.0.dev{day}+cu124", "12.4")
    index.publish("torchvision", "0.30.0.dev2+cu124", ["torch==3.0.0.dev1"])
    index.publish("torchvision", "0.2.0", ["torch"], index="usual")
    builds.wheel("models", "1", ["torchvision<0.3"])
    base, settings = builds.base("ngc"), {**NGC, "torch": "nightly", "build": index.settings}
    assert "got the release torchvision 0.2.0" in builds.build(base, code=1, host={}, pip=["models"], **settings)
    builds.build(base, host={}, pip=["torchvision"], **settings)
    assert builds.versions("torch", "torchvision") == ["3.0.0.dev1+cu124", "0.30.0.dev2+cu124"]


@pytest.mark.rig
def test_a_projects_lock_chooses_the_release(builds, index, uv_project):
    for release in ("2.12.0", "2.12.1"):
        index.torch(f"{release}+cu126", "12.6")
    build = {"torch_index": index.settings["torch_index"]}
    builds.build(
        builds.base("ngc"), host={}, family="ngc", ngc="25.03", torch_variant="cu126", project=".", build=build
    )
    assert builds.versions("torch", "sympy", "app") == ["2.12.0+cu126", "1", "1"]
    assert "nccl" not in builds.python(INSTALLED)


@pytest.mark.rig
def test_force_fetches_a_newer_nightly_whatever_the_lock(builds, index):
    index.torch("3.0.0.dev1+cu124", "12.4", ["sympy==1"])
    for version in ("1", "2"):
        builds.wheel("sympy", version)
    matrix = {**NGC, "torch": "nightly", "base": builds.base("ngc"), "image": builds.repository, "tag": "t"}
    builds.project.write("m.yaml", {**matrix, "build": {**index.settings, "wheelhouse": "wheels"}})
    builds.project.run("lock", "-m", "m.yaml")
    index.torch("3.0.0.dev2+cu124", "12.4", ["sympy==2"])
    builds.project.run("build", "-m", "m.yaml", "--force")
    assert builds.versions("torch", "sympy") == ["3.0.0.dev2+cu124", "2"]
