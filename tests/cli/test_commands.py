import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MIXED = {"family": "cuda", "cuda": "12.1", "torch": "2.1.1", "matrix": {"python": ["3.11", "3.12"]}}


def test_check_json(project):
    project.write("m.yaml", MIXED)
    good, bad = project.json("check", "-m", "m.yaml", code=1)["images"]
    assert (good["id"], good["ref"], good["verdict"], good["settings"]["torch"]) == ("m-3_11", "m:3.11", "ok", "2.1.1")
    assert "nvidia/cuda:12.1" in good["base"]
    assert all(isinstance(value, str) for value in bad["settings"].values())
    assert bad["verdict"] == "incompatible"
    assert {"rule", "severity", "message", "fix", "source"} <= bad["findings"][0].keys()


@pytest.mark.parametrize("command", ["render", "build"])
def test_an_incompatible_image_stops_everything_at_its_line(project, command):
    project.write("m.yaml", "family: cuda\ncuda: 12.1\ntorch: 2.1.1\nmatrix:\n  python:\n    - 3.11\n    - 3.12\n")
    text = project.run(command, "-m", "m.yaml", code=1).stdout
    assert "m.yaml:7  torch 2.1.1" in text
    assert project.files() == {"m.yaml"}


def test_skip_drops_it_and_says_why(project):
    project.write("m.yaml", {**MIXED, "on_incompatible": "skip"})
    assert "Skipped: m-3_12" in project.run("render", "-m", "m.yaml").stdout
    assert [path.name for path in project.folder.glob("compose/m*")] == ["m-3_11"]
    assert [image["skipped"] for image in project.json("check", "-m", "m.yaml")["images"]] == [False, True]


def test_errors_are_json_too(project):
    project.write("m.yaml", "family: cpu\npipp: a")
    [error] = project.json("check", "-m", "m.yaml", code=2)["errors"]
    assert (error["file"], error["line"]) == ("m.yaml", 2)
    assert project.json("check", "--no-such-flag", code=2)["errors"]


def test_a_traceback_only_with_debug(project):
    assert "Traceback" not in project.run("check", "-m", "nothing.yaml", code=2).text
    assert "Traceback" in project.run("check", "-m", "nothing.yaml", "--debug", code=2).text


@pytest.mark.parametrize(
    "environment", [{"PATH": "/nowhere"}, {"DOCKER_HOST": "unix://no-engine.sock", "IMAGEGEN_ENGINE": "docker"}]
)
def test_without_an_engine_build_still_renders(project, environment):
    assert "Install Docker" in project.run("build", "-m", "ngc", code=3, env=environment).stderr
    assert (project / "dockerfiles/ngc.bake.json").exists()


def test_a_bare_name_is_looked_for_here_then_in_matrices_then_among_the_shipped(project):
    def family():
        return project.json("check", "-m", "ngc.yaml")["images"][0]["settings"]["family"]

    assert family() == "ngc"
    project.write("matrices/ngc.yaml", "family: cuda")
    assert family() == "cuda"
    project.write("ngc.yaml", "family: cpu")
    assert family() == "cpu"


def test_two_matrices_may_not_claim_one_reference(project):
    for name in "ab":
        project.write(f"{name}.yaml", {"family": "cpu", "image": "same"})
    assert "same:latest is also made by a.yaml" in project.run("check", "-m", "a", "-m", "b", code=2).stderr


def test_up_needs_one_job(project):
    assert "--only" in project.run("up", "-m", "ngc", code=2).stderr


def test_installed_from_a_git_url_it_renders_in_an_empty_folder(project, tmp_path):
    source, home = tmp_path / "source", tmp_path / "venv"
    source.mkdir()
    subprocess.run(
        [
            "cp",
            "-r",
            *(ROOT / name for name in ("imagegen", "matrices", "pyproject.toml", "README.md", "LICENSE", ".gitignore")),
            source,
        ],
        check=True,
    )
    for arguments in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "All"],
    ):
        subprocess.run(["git", *arguments], cwd=source, check=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, f"git+file://{source}"], check=True
    )
    venv.create(home)
    [site], [wheel] = home.glob("lib/*/site-packages"), tmp_path.glob("*.whl")
    subprocess.run([*pip, "--python", home / "bin/python", "install", "--no-deps", "--no-compile", wheel], check=True)
    (site / "dependencies.pth").write_text(str(Path(pytest.__file__).parents[1]))
    subprocess.run([home / "bin/imagegen", "render", "--matrix", "ngc.yaml", "--matrix", "cpu.yaml"], check=True)
    assert {
        "dockerfiles/_imagegen/provision/step.sh",
        "dockerfiles/_imagegen/shipped/demo/train.py",
        "compose/cpu/.env",
    } <= project.files()
    assert not [name for name in project.files() if "site-packages/imagegen" in (project / name).read_text()]


def test_push_needs_a_repository_of_ones_own(project):
    assert "a repository of your own" in project.run("build", "-m", "ngc", "--push", code=2).stderr
