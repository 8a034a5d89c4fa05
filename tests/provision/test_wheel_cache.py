"""A wheel that pip built for one image is never installed into another. Downloads are shared."""

import os

import pytest

from support.traits import recording_setup, write_repository, write_sdist
from support.wheels import serving

pytestmark = pytest.mark.engine
BUILT_WITH = "torch.__version__ + os.environ.get('FLAVOUR', '')"


def built_with(builds, names):
    return builds.python(f"print(*(__import__(name).BUILT_WITH for name in {names}))").split()


def test_each_image_compiles_its_own(builds, project):
    names = ["by_name", "dependency", "by_url", "in_a_step"]
    for name in names:
        setup = recording_setup(name, BUILT_WITH, requires=["dependency"] if name == "by_name" else [])
        write_sdist(project / "served" if name == "by_url" else builds.wheelhouse, name, setup)
    with serving(project / "served") as server:
        settings = {
            "family": "cpu",
            "extensions": ["by_name", f"by_url @ http://{server}/by_url-1.tar.gz"],
            "steps": ["pip install --no-build-isolation in_a_step"],
        }
        for base, torch, flavour in [("toy", "2.13.0", ""), ("older", "2.12.0", ""), ("older", "2.12.0", "-fp8")]:
            builds.build(builds.base(base), torch=torch, env={"FLAVOUR": flavour}, **settings)
            assert built_with(builds, names) == [f"{torch}+cpu{flavour}"] * 4
    assert builds.run("sh", "-c", "ls -A /tmp; ls -d /var/cache/imagegen/* || true") == ""


@pytest.mark.rig
def test_a_cache_that_an_older_imagegen_filled_is_not_read_and_downloads_are_kept(builds):
    name = builds.repository.replace("-", "_")
    write_sdist(builds.wheelhouse, name, recording_setup(name, BUILT_WITH))
    install = f"pip install --no-build-isolation {name}"
    poison = f"""
        FLAVOUR=-stale PIP_CACHE_DIR=/var/cache/imagegen/pip {install}
        pip uninstall --yes {name}
        find /var/cache/imagegen/pip/wheels -name '{name}*' | grep .
        touch "$(pip cache dir)"/http{{,-v2}}/{name}
    """
    steps = [poison, f'{install}; rm "$(pip cache dir)"/http{{,-v2}}/{name}']
    builds.build(builds.base("toy"), family="cpu", torch="2.13.0", steps=steps)
    assert built_with(builds, [name]) == ["2.13.0+cpu"]


@pytest.mark.rig
def test_what_a_local_package_was_built_to_elsewhere_is_not_packed(builds, project):
    for name in ("listed", "compiled"):
        project.write(f"{name}/setup.py", f"import setuptools; setuptools.setup(name='{name}', py_modules=['{name}'])")
        project.write(f"{name}/{name}.py", "BUILT_WITH = 'source'")
        project.write(f"{name}/build/lib/{name}.py", "BUILT_WITH = 'stale'")
        os.utime(project / f"{name}/{name}.py", (1e9, 1e9))
    settings = {"pip": ["./listed"], "copy": ["compiled:compiled"], "extensions": ["./compiled"]}
    builds.build(builds.base("toy"), host={}, family="cpu", torch="2.13.0", **settings)
    assert built_with(builds, ["listed", "compiled"]) == ["source", "source"]


@pytest.mark.rig  # it installs git
def test_a_git_commit_is_compiled_for_each_torch(builds, project):
    commit = write_repository(project / "served/r", recording_setup("from_git", BUILT_WITH))
    with serving(project / "served") as server:
        # pip's partial clone needs a server that speaks git.
        clone = f"git clone -q http://{server}/r/.git /srv/r"
        steps = [f"{clone}; pip install --no-build-isolation 'from_git @ git+file://localhost/srv/r@{commit}'"]
        for base, torch in [("toy", "2.13.0"), ("older", "2.12.0")]:
            builds.build(builds.base(base), family="cpu", torch=torch, os_packages=["git"], steps=steps)
            assert built_with(builds, ["from_git"]) == [f"{torch}+cpu"]
