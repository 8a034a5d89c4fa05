"""The settings that add, move and remove packages, in real builds and with either installer."""

import pytest

from support.traits import builds, write_repository, write_sdist  # noqa: F401
from support.wheels import serving, write_wheel

pytestmark = pytest.mark.engine
INSTALLED = "import importlib.metadata as m; print(*sorted(d.name + '=' + d.version for d in m.distributions()))"
SETUP = "from setuptools import setup\nopen('{0}.py', 'w')\nsetup(name='{0}', py_modules=['{0}'], {1})\n"


def toys(builds):
    return {name[4:] for name in builds.python(INSTALLED).split() if name.startswith(("toy_", "toy-"))}


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.rig)])
def test_entries_overrides_and_uninstall(builds, tiny_base, tmp_path, installer):
    builds.wheel("toy_pins", "1", ["toy_held==1", "toy_unwanted", "toy_twin", "toy_own"])
    builds.wheel("toy_alone", "1", ["toy_never"])
    for name, version in (("held", "1"), ("held", "2"), ("usual", "1"), ("newest", "1")):
        builds.wheel(f"toy_{name}", version)
    for name in ("unwanted", "twin"):
        write_wheel(tmp_path / f"extra/toy-{name}", f"toy_{name}", "1", files={"shared.py": f"print({name!r})"})
    write_wheel(tmp_path / "own/toy-own", "toy_own", "1", ["toy_usual"])
    write_wheel(tmp_path / "extra/toy-own", "toy_own", "9")
    write_wheel(tmp_path / "extra/toy-newest", "toy_newest", "2")
    write_wheel(tmp_path / "extra/toy-newest", "toy_newest", "3rc1")
    with serving(tmp_path) as host:
        entries = [{"spec": "toy_alone", "no_deps": True}, {"spec": "toy_own", "index": f"http://{host}/own"}]
        builds.build(
            tiny_base,
            host={},
            family="cpu",
            torch="base",
            pip=["toy_pins", "toy_newest", *entries],
            overrides="toy_held==2",
            uninstall="toy_unwanted",
            build={"installer": installer, "extra_indexes": f"http://{host}/extra"},
        )
    assert toys(builds) == {"pins=1", "held=2", "alone=1", "own=1", "usual=1", "newest=2", "twin=1"}
    assert builds.python("import shared") == "twin"
    script = (
        "import importlib.metadata as m, os, toy_pins as t; print(m.distribution('toy_pins').read_text('INSTALLER'))"
    )
    assert builds.python(script) == installer
    assert (
        builds.run("bash", "-c", "find / -xdev -name '*.pyc' -path '*/toy_pins/*' | wc -l; command -v uv; true") == "1"
    )


def test_uv_puts_no_second_copy_before_a_package_of_the_system(builds, tiny_base):
    builds.wheel("toy_needs", "1", ["setuptools"])
    builds.build(tiny_base, host={}, family="cpu", torch="base", pip="toy_needs")
    assert builds.python("import setuptools; print(setuptools.__file__)").startswith("/usr/lib/python3/")


@pytest.mark.rig
@pytest.mark.parametrize(("bound", "code"), [(">=60", 0), (">=70", 1)])
def test_an_override_holds_beside_a_package_of_the_system_that_will_do(builds, tiny_base, bound, code):
    for version in "12":
        builds.wheel("toy_shared", version)
        builds.wheel(f"toy_wants{version}", "1", [f"toy_shared=={version}", f"setuptools{bound}"])
    settings = {"family": "cpu", "torch": "base", "pip": ["toy_wants1", "toy_wants2"], "overrides": "toy_shared==2"}
    said = builds.build(tiny_base, code=code, host={}, **settings)
    if code:
        assert "ResolutionImpossible" in said and "uv had found none" not in said
    else:
        assert toys(builds) == {"wants1=1", "wants2=1", "shared=2"}
        assert builds.python("import setuptools; print(setuptools.__file__)").startswith("/usr/lib/python3/")


@pytest.mark.rig
def test_a_fork_of_a_package_of_the_system_is_installed_beside_an_override(builds, project, tiny_base):
    version = builds.docker("run", "--rm", tiny_base, "python3", "-c", "import wheel; print(wheel.__version__)")
    fork = write_wheel(project / "fork", "wheel", version, files={"toy_fork.py": ""})
    builds.wheel("toy_plain", "1")
    entries = ["toy_plain", f"./fork/{fork.name}"]
    builds.build(tiny_base, host={}, family="cpu", torch="base", pip=entries, overrides="toy_plain==1")
    builds.python("import toy_fork")


@pytest.mark.rig
def test_a_conflict_is_named_when_pip_stops_at_an_old_release_of_something_else(builds, tiny_base):
    for version in "12":
        builds.wheel("toy_shared", version)
        builds.wheel(f"toy_wants{version}", "1", [f"toy_shared=={version}"])
    builds.wheel("toy_aside", "2")
    write_sdist(builds.wheelhouse, "toy_aside", "raise SystemExit('a placeholder')")
    builds.wheel("toy_top", "1", ["toy_aside", "toy_wants1", "toy_wants2"])
    said = builds.build(tiny_base, code=1, host={}, family="cpu", torch="base", extensions=[{"spec": "toy_top"}])
    _, _, cause = said.partition("uv had found none:")
    assert "toy-shared==1" in cause and "toy-shared==2" in cause, said


@pytest.mark.rig
def test_requirements_files_as_people_write_them(builds, project, tiny_base, tmp_path):
    files = {"setup.py": SETUP.format("toy_kept", ""), "more.txt": "toy_listed"}
    commit = write_repository(tmp_path / "served/kept", "", files)
    write_repository(tmp_path / "served/cloned", SETUP.format("toy_cloned", "extras_require={'x': ['toy_extra']}"))
    for name in ("toy_extra", "toy_needed", "toy_listed"):
        builds.wheel(name, "1")
    project.write("setup.py", SETUP.format("toy_here", "install_requires=['toy_needed']"))
    project.write("pkg/setup.py", SETUP.format("toy_file", ""))
    project.write("../outside/linked/setup.py", SETUP.format("toy_linked", ""))
    (project / "linked").symlink_to(tmp_path / "outside/linked")
    with serving(tmp_path / "served") as host:
        lines = ["-e .", f"-e git+http://{host}/cloned/.git#egg=toy_cloned[x]", "file:./pkg", "./linked"]
        (project / "r.txt").symlink_to(project.write("../outside/r.txt", "\n".join(lines)))
        kept = {"git": f"http://{host}/kept/.git", "ref": commit[:8], "dest": "/opt/kept", "requirements": "more.txt"}
        builds.build(tiny_base, host={}, family="cpu", torch="base", requirements="r.txt", pip=kept)
    assert {name.partition("=")[0] for name in toys(builds)} == {
        "here",
        "needed",
        "cloned",
        "extra",
        "file",
        "linked",
        "kept",
        "listed",
    }
    places = builds.python(
        "import toy_here as a, toy_cloned as b, toy_kept as c; print(a.__file__, b.__file__, c.__file__)"
    )
    assert places == "/workspace/toy_here.py /opt/src/toy_cloned/toy_cloned.py /opt/kept/toy_kept.py"
    assert builds.run("git", "-C", "/opt/kept", "rev-parse", "HEAD") == commit


@pytest.mark.rig
def test_a_checkouts_own_requirements_and_a_packages_dependencies_alone(builds, tiny_base, tmp_path):
    for name in ("kept", "built"):
        files = {"setup.py": SETUP.format(f"toy_{name}", ""), "a b.txt": f"toy_for_{name}"}
        write_repository(tmp_path / "served" / name, "", files)
        builds.wheel(f"toy_for_{name}", "1")
    builds.wheel("toy_shell", "1", ["toy_within"])
    builds.wheel("toy_within", "1")
    with serving(tmp_path / "served") as host:
        kept, built = (
            {"git": f"http://{host}/{name}/.git", "dest": f"/opt/{name}", "requirements": "a b.txt"}
            for name in ("kept", "built")
        )
        pip = [{**kept, "install": "none"}, {**built, "env": {"A": "1"}}, {"spec": "toy_shell", "install": "none"}]
        builds.build(tiny_base, host={}, family="cpu", torch="base", pip=pip)
    assert {name.partition("=")[0] for name in toys(builds)} == {"for_kept", "built", "for_built", "within"}


@pytest.mark.rig
def test_system_steps_come_first_and_a_failed_test_leaves_no_tag(builds, docker, repository, tiny_base):
    builds.wheel("toy_late", "1")
    first = "! python -c 'import toy_late' 2>/dev/null && echo \"$WORD\" >/early"
    matrix = {
        "family": "cpu",
        "torch": "base",
        "pip": "toy_late",
        "system_steps": first,
        "build": {"args": {"WORD": "a b"}},
    }
    said = builds.build(tiny_base, code=1, **matrix, test=["true", "echo why; false | true"])
    assert "test: echo why; false | true ended with code 1" in said
    assert not docker("image", "ls", "--quiet", repository)
    builds.build(tiny_base, **matrix, test=["grep -x 'a b' /early", "python -c 'import toy_late'"])
    assert "exit 3" in builds.build(tiny_base, code=1, **matrix, test="exit 3")
