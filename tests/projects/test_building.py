"""Projects in real builds, with uv from the package index."""

import json

import pytest

from support.projects import uv_project  # noqa: F401
from support.traits import builds  # noqa: F401

pytestmark = pytest.mark.engine
INSTALLED = "import importlib.metadata as m; print(*sorted(d.name + '=' + d.version for d in m.distributions()))"
SETUP = "from setuptools import setup\nsetup(name='old', packages=['old'], {})\n"


def ran(project):
    [record] = json.loads((project / ".imagegen/last-build.json").read_text())["images"]
    return {step["stage"] for step in record["steps"] if step["name"].startswith("RUN") and step["state"] == "done"}


def toys(builds):
    return {
        name
        for name in builds.python(INSTALLED).split()
        if not name.startswith(("pip=", "numpy=", "setuptools=", "wheel="))
    }


def test_a_uv_project_goes_in_as_it_is(builds, project, uv_project, tiny_base):
    uv_project.publish("alpha", "1.5")  # newer than the lock's
    project.write(".venv/pyvenv.cfg", "")
    matrix = {"host": {}, "family": "cpu", "torch": "base", "project": {"path": ".", "extras": "train"}}
    builds.build(tiny_base, **matrix)
    assert toys(builds) == {
        "torch=2.13.0+cpu",
        *(f"{n}=1" for n in ("app", "member", "alpha", "beta", "gamma", "delta")),
    }
    where = "import app, member; print(app.__file__, member.__file__)"
    assert builds.python(where) == "/workspace/src/app/__init__.py /workspace/packages/member/src/member/__init__.py"
    assert builds.run("bash", "-c", "command -v uv; ls -d .venv 2>/dev/null; true") == ""

    uv_project.edit("first", "second", "src/app/__init__.py")
    builds.build(tiny_base, **matrix)
    assert (ran(project), builds.python("import app; print(app.WORD)")) == ({"project-outline"}, "second")

    uv_project.edit("import alpha", "import missing", "src/app/__init__.py")
    assert "No module named 'missing'" in builds.build(tiny_base, code=1, **matrix)


@pytest.mark.rig
def test_the_locks_torch_is_installed_and_its_pins_hold(builds, project, uv_project, base_image):
    uv_project.publish("sympy", "2")
    uv_project.publish("beta", "2")
    builds.torch("2.12.0+cpu")
    builds.wheel("numpy", "2.0")
    builds.wheel("wants", "1", ["alpha>=1.5"])
    builds.wheel("alpha", "1.5")
    matrix = {
        "host": {},
        "family": "cpu",
        "project": {"install": "wheel"},
        "pip": {"spec": "numpy==2.0", "imports": []},
    }
    builds.build(base_image, **matrix)
    assert {"torch=2.12.0+cpu", "sympy=1", "alpha=1"} <= toys(builds)
    assert "nvidia_nccl_cu13=1" not in toys(builds)
    assert builds.python("import app, os; print('site-packages' in app.__file__, os.listdir())") == "True []"
    matrix["pip"] = [matrix["pip"], "wants==1"]
    assert "alpha is protected at 1" in builds.build(base_image, code=1, **matrix)
    builds.build(base_image, **matrix, overrides="alpha==1.5")
    assert "alpha=1.5" in toys(builds)


@pytest.mark.rig
def test_a_pylock_gives_the_dependencies_alone(builds, project, uv_project, tiny_base):
    uv_project.uv("export", "--no-default-groups", "--output-file=pylock.toml")
    (project / "uv.lock").unlink()
    builds.build(tiny_base, host={}, family="cpu", torch="base", project={"install": "none"})
    assert toys(builds) == {"torch=2.13.0+cpu", "member=1", "alpha=1", "delta=1", "sympy=1"}


@pytest.mark.rig
def test_a_setup_py_has_its_dependencies_before_its_code(builds, project, tiny_base):
    for name in ("toy_one", "toy_two", "toy_three"):
        builds.wheel(name, "1")
    extras = {"a": ["toy_two"], "b": ["toy_three"]}
    project.write("code/setup.py", SETUP.format(f"install_requires=['toy_one'], extras_require={extras}"))
    project.write("code/old/__init__.py", "import toy_one")
    matrix = {"host": {}, "family": "cpu", "torch": "base", "project": {"path": "code", "extras": "a"}}
    builds.build(tiny_base, **matrix)
    assert toys(builds) == {"torch=2.13.0+cpu", "old=0.0.0", "toy_one=1", "toy_two=1"}
    project.write("code/old/__init__.py", "import toy_three")
    assert "No module named 'toy_three'" in builds.build(tiny_base, code=1, **matrix)
    assert ran(project) == {"project-needs", "final"}
