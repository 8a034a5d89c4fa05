"""What `lock` pins and moves, in real builds on toy packages."""

import hashlib
import subprocess
import sys

import pytest
import yaml

from imagegen import api
from imagegen.lock import format1, keys
from support.projects import uv_project  # noqa: F401
from support.traits import OFFLINE, builds, write_repository, write_sdist  # noqa: F401
from support.wheels import serving, write_wheel

pytestmark = pytest.mark.engine
SETUP = "from setuptools import setup\nopen('{0}.py', 'w')\nsetup(name='{0}', py_modules=['{0}'], {1})\n"


def write(builds, base, **settings):
    build = {"wheelhouse": "wheels", **settings.pop("build", {})}
    usual = {"family": "cpu", "torch": "base", "base": base, "image": builds.repository, "tag": "t"}
    builds.project.write("m.yaml", {**usual, **settings, "build": build})


def lock(project, *words, host=None):
    moved = project.json("lock", "-m", "m.yaml", *words, env=host)["moved"]
    return {move["name"]: (move["from"], move["to"]) for move in moved if move["kind"] != "base"}


def stored(project):
    return yaml.safe_load((project / "m.lock").read_text())


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.rig)])
def test_only_what_must_move_does_and_a_changed_file_is_refused(builds, project, tiny_base, installer):
    for name, needs in {"app": ["toy_inner", "toy_easy"], "inner": [], "easy": [], "shared": []}.items():
        builds.wheel(f"toy_{name}", "1", needs)
    write_wheel(project / "local", "toy_mine", "1", ["toy_shared"])
    project.write("r.txt", "toy_app\n./local/toy_mine-1-py3-none-any.whl\n")
    write(builds, tiny_base, requirements="r.txt", build={"installer": installer})
    assert lock(project) == {f"toy-{name}": (None, "1") for name in ("app", "inner", "easy", "shared")}

    for name in ("inner", "easy", "shared"):
        builds.wheel(f"toy_{name}", "2")
    builds.wheel("toy_app", "2", ["toy_inner>=2", "toy_easy"])
    builds.wheel("toy_late", "1", ["toy_shared>=2"])
    project.write("r.txt", (project / "r.txt").read_text() + "toy_late\n")
    assert lock(project) == {"toy-late": (None, "1"), "toy-shared": ("1", "2")}
    if installer == "uv":
        assert lock(project, "--update", "Toy_App") == {"toy-app": ("1", "2"), "toy-inner": ("1", "2")}

    builds.wheel("toy_easy", "1", files={"toy_easy.py": "print('another file')"})
    text = project.run("build", "-m", "m.yaml", "--locked", code=1).text
    assert "DO NOT MATCH THE HASHES" in text
    assert sha256(builds.wheelhouse / "toy_easy-1-py3-none-any.whl") in text


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.rig
def test_entries_overrides_and_checkouts_are_pinned(builds, project, tiny_base, tmp_path, installer):
    def release(version):
        builds.wheel("toy_pins", version, ["toy_held==1", "toy_unwanted"])
        builds.wheel("toy_alone", version, ["toy_never"])
        builds.wheel("toy_held", f"2.{version}")
        for name in ("toy_unwanted", "toy_usual", "toy_of_git"):
            builds.wheel(name, version)
        return write_wheel(tmp_path / "own/toy-own", "toy_own", version, ["toy_usual"])

    builds.wheel("toy_held", "1")
    own, repository = release("1"), tmp_path / "kept"
    commit = write_repository(repository, SETUP.format("toy_kept", "install_requires=['toy_of_git']"))
    with serving(tmp_path) as host:
        entries = [{"spec": "toy_alone", "no_deps": True}, {"spec": "toy_own", "index": f"http://{host}/own"}]
        project.write("r.txt", f"-e git+http://{host}/kept/.git#egg=toy_kept\ntoy_pins\n")
        settings = {"overrides": "toy_held>=2", "uninstall": "toy_unwanted", "build": {"installer": installer}}
        write(builds, tiny_base, pip=entries, requirements="r.txt", **settings)
        assert lock(project)[f"git+http://{host}/kept/.git"] == (None, commit)
        packages = stored(project)["packages"]
        names = ("alone", "of-git", "own", "pins", "unwanted", "usual")
        assert {*packages} == {"toy-held==2.1", *(f"toy-{name}==1" for name in names)}
        assert packages["toy-own==1"]["sha256"] == [sha256(own)]
        assert f"{host}/own" not in (project / "m.lock").read_text()

        release("2")
        git = ["git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.org"]
        for command in (["commit", "-qm", "Later", "--allow-empty"], ["update-server-info"]):
            subprocess.run([*git, *command], check=True)
        project.run("build", "-m", "m.yaml", "--locked")
    assert builds.versions("toy_held", *(f"toy-{n}" for n in names if n != "unwanted")) == ["2.1", *"11111"]
    assert builds.run("git", "-C", "/opt/src/toy_kept", "rev-parse", "HEAD") == commit


def test_format_1_gets_hashes_and_moves_nothing(builds, project, base_image, tmp_path):
    builds.torch("2.13.0+cpu")
    for version in "12":
        builds.wheel("numpy", f"2.{version}")
        builds.wheel("toy_app", version)
    write_sdist(builds.wheelhouse, "toy_built", SETUP.format("toy_built", "version='1'"))
    files = ["1-cp313-cp313-manylinux_2_28_aarch64", "1-cp313-cp313-win_amd64", "2-py3-none-any"]
    links = (f'<a href="toy_app-{name}.whl#sha256={str(n) * 64}">{name}</a>' for n, name in enumerate(files))
    project.write("../links/index.html", "\n".join(links))
    write(builds, base_image, torch="2.13.0", pip="toy_app", extensions="toy_built")
    [image] = api.load("m.yaml").images
    groups = {
        "frameworks": {keys.framework_key(image): {"images": ["m"], "packages": ["numpy==2.1", "torch==2.13.0"]}},
        "packages": {format1._packages_key(image): {"images": ["m"], "packages": ["toy-app==1", "toy-built==1"]}},
    }
    project.write("m.lock", {"version": 1, **groups})
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", builds.wheelhouse]
    subprocess.run([*download, "wheel", "packaging"], check=True)  # the base's setuptools needs them to build
    for name in ("ninja", "psutil"):
        builds.wheel(name, "1", files={f"toy_{name}.py": ""})
    with serving(tmp_path / "links") as host:
        moved = lock(project, host={**OFFLINE, "PIP_FIND_LINKS": f"http://{host}/"})
    assert [name for name, (before, _) in moved.items() if before] == []
    written = stored(project)
    assert written["version"] == 2
    assert all(package["sha256"] for package in written["packages"].values())
    assert {"numpy==2.1", "torch==2.13.0+cpu", "toy-built==1"} < written["packages"].keys()
    app = sha256(builds.wheelhouse / "toy_app-1-py3-none-any.whl")
    assert written["packages"]["toy-app==1"]["sha256"] == ["0" * 64, app]

    text = (project / "m.lock").read_text()
    project.write("m.lock", text.replace(written["packages"]["torch==2.13.0+cpu"]["sha256"][0], "f" * 64))
    assert "DO NOT MATCH THE HASHES" in project.run("build", "-m", "m.yaml", "--locked", code=1, env=OFFLINE).text


@pytest.mark.rig
def test_a_projects_own_lock_keeps_its_packages(builds, project, uv_project, tiny_base):
    builds.wheel("toy_mine", "1", ["alpha<1.9", "toy_both"])
    builds.wheel("toy_both", "1")
    write(builds, tiny_base, project=".", pip="toy_mine")
    assert lock(project) == {"toy-mine": (None, "1"), "toy-both": (None, "1")}

    uv_project.publish("alpha", "1.5")
    uv_project.publish("toy_both", "2")
    uv_project.edit('"torch>=2.12",', '"torch>=2.12", "toy_both",')
    uv_project.uv("lock", "--upgrade")
    project.run("build", "-m", "m.yaml", "--locked")
    assert builds.versions("alpha", "toy_both") == ["1.5", "2"]

    uv_project.publish("alpha", "1.9")
    uv_project.uv("lock", "--upgrade")
    assert "no longer fits" in project.run("lock", "-m", "m.yaml", "--check", code=1).stderr
