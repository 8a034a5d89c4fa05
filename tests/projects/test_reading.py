"""What `check` makes of a project, with no engine."""

import subprocess

import pytest

from imagegen import api
from imagegen.lock.keys import packages_key
from support.matrices import dockerfile, images, plan, problems
from support.projects import BUILD_SYSTEM, uv_project  # noqa: F401
from support.traits import write_repository
from support.wheels import write_wheel

CPU = {"family": "cpu", "project": "."}
NGC = {"family": "ngc", "ngc": "25.06", "project": "."}
PLAIN = '[project]\nname = "app"\nversion = "1"\n'


def findings(project, matrix):
    [image] = images(project, matrix)
    return {finding.rule: finding for finding in image.findings}


def locked(project, matrix=CPU, **asked):
    [image] = images(project, {**matrix, "project": {"path": ".", **asked}})
    return {wanted.text.partition("==")[0] for wanted in image.wanted}


def test_extras_and_groups_choose_from_the_lock(project, uv_project):
    usual = {"alpha", "delta", "sympy", "never"}
    assert locked(project) == usual
    assert locked(project, extras="train") == {*usual, "beta", "gamma"}
    assert locked(project, groups="all") == {*usual, "tool"}
    assert locked(project, path="packages/member", extras="more") == {"delta"}


def test_the_locks_torch_is_the_images_and_is_judged(project, uv_project):
    [image] = images(project, CPU)
    assert (image.stack.versions["torch"], image.verdict) == ("2.12.0", "ok")
    assert "wheel-variant" in findings(project, {**CPU, "family": "cuda", "cuda": "11.8"})
    assert "has torch 2.12.0, not 2.13.0" in findings(project, {**CPU, "torch": "2.13.0"})["project-lock"].message
    assert not findings(project, {**CPU, "torch": "2.12"})


def test_the_locks_variant_chooses_the_toolkit(project, uv_project):
    uv_project.publish("torch", "2.12.1+cu126")
    uv_project.uv("lock", "--upgrade")
    [image] = images(project, {**CPU, "family": "cuda"})
    assert (image.stack.installs[0].variant, image.stack.versions["torch"]) == ("cu126", "2.12.1")


def test_a_variant_puts_the_locks_torch_on_a_vendors_base(project, uv_project):
    uv_project.publish("torch", "2.12.1+cu130")
    uv_project.uv("lock", "--upgrade")
    [image] = images(project, {**NGC, "torch_variant": "cu126"})
    [install] = image.stack.installs
    assert (install.requirements, install.variant, image.verdict) == (("torch==2.12.1",), "cu126", "ok")
    assert "+cu130, not nightly" in findings(project, {**NGC, "torch": "nightly"})["project-lock"].message


def test_a_vendors_torch_stays(project, uv_project):
    [image] = images(project, NGC)
    assert (image.stack.installs, image.verdict) == ((), "ok")
    assert "stays, in place of the 2.12.0 of uv.lock" in image.findings[0].message


@pytest.mark.parametrize(
    ("old", "new", "file", "name"),
    [
        ("Alpha >= 1, <2", "alpha>=1", "pyproject.toml", "alpha"),
        ('"member[more]"', '"member"', "pyproject.toml", "member"),
        ('["beta", ', '["beta", "tool", ', "pyproject.toml", "tool"),
        ('dev = ["tool"]', "dev = []", "pyproject.toml", "tool"),
        ("== 'win32'", "== 'linux'", "pyproject.toml", "never"),
        (
            "[tool.uv.workspace]",
            '[tool.uv]\noverride-dependencies = ["sympy<1"]\n[tool.uv.workspace]',
            "pyproject.toml",
            "sympy",
        ),
        ("/own", "/moved", "pyproject.toml", "gamma"),
        ('gamma = {index = "own"}', "", "pyproject.toml", "gamma"),
        ("[tool.uv.sources]", '[tool.uv.sources]\nalpha = {path = "src"}', "pyproject.toml", "alpha"),
        ("[tool.uv.sources]", '[tool.uv.sources]\ntool = {url = "http://127.0.0.1:9/t.whl"}', "pyproject.toml", "tool"),
        ('["delta"]', '["delta", "beta"]', "packages/member/pyproject.toml", "beta"),
    ],
)
def test_a_stale_lock_is_refused(project, uv_project, old, new, file, name):
    uv_project.edit(old, new, file)
    assert problems(project, CPU) == [f"uv.lock  is stale: pyproject.toml has changed for {name}. Run `uv lock`."]


def test_another_spelling_leaves_the_lock_fresh(project, uv_project, monkeypatch):
    uv_project.edit("Alpha >= 1, <2", "alpha<2.0,>=1")
    uv_project.edit("sys_platform == 'win32'", "platform_system == 'Windows'")
    monkeypatch.setenv("UV_PYTHON", "3.4")  # so that uv's own check cannot answer
    assert images(project, CPU)


def test_an_edit_of_the_code_reinstalls_no_dependency(project, uv_project):
    made = plan(project, CPU)
    assert [*made.rebuilt(["project's code"])] == ["project-code", "project-outline", "project", "final"]
    assert {"project-lock", "packages"} <= {*made.rebuilt(["project's lock"])}


def test_only_the_indexes_that_are_needed_are_asked(project, uv_project):
    assert "/own" not in dockerfile(project, CPU)
    assert "/own" in dockerfile(project, {**CPU, "project": {"extras": "extra"}})


def test_a_pylock_is_read_like_a_uv_lock(project, uv_project):
    uv_project.uv("export", "--no-default-groups", "--output-file=pylock.toml")
    (project / "uv.lock").unlink()
    assert locked(project) == {"alpha", "delta", "sympy", "never"}
    assert "is stale: it has nothing for beta" in problems(project, {**CPU, "project": {"extras": "train"}})[0]


@pytest.mark.parametrize(
    ("text", "asked", "says"),
    [
        (None, ".", "has no setup.py, and no pyproject.toml with a project"),
        (PLAIN, "elsewhere", "elsewhere is not a folder"),
        (PLAIN + "[project.optional-dependencies]\ntrain = []", {"extras": "trian"}, "Did you mean train?"),
        (PLAIN, {"groups": "dev"}, "has no group 'dev'"),
        (PLAIN, {"install": "wheel"}, "has no [build-system]"),
        (PLAIN, {"lock": "pylock.gpu.toml"}, "pylock.gpu.toml  cannot be read"),
        (PLAIN + 'dependencies = ["a >"]', ".", "pyproject.toml:4  'a >' is not a requirement"),
        (PLAIN + 'dependencies = "a"', ".", "pyproject.toml:4  project.dependencies: must be a valid list"),
        (PLAIN + 'requires-python = "3.11"', ".", "pyproject.toml:4  '3.11' is not a range"),
        (PLAIN + 'dependencies = ["a @ https://me:hunter22@example.org/a.whl"]', ".", "holds credentials"),
        (PLAIN + '[dependency-groups]\na = [{include-group = "a"}]', {"groups": "a"}, "the group a cannot be read"),
        (PLAIN + 'dependencies = ["a"]\n[tool.uv.sources]\na = {path = "a"}', ".", "takes a lock here"),
        (PLAIN + '[[tool.uv.index]]\nurl = "https://example.org"', ".", "names an index of its own"),
        (PLAIN + '[[tool.uv.index]]\nurl = "https://me:hunter22@example.org"\nexplicit = true', ".", "credentials"),
        (PLAIN + '[build-system]\nrequires = ["a @ git+https://me:hunter22@example.org/a"]', ".", "credentials"),
        ("[tool.poetry]\npackage-mode = false\n" + BUILD_SYSTEM, ".", "Poetry's own tables"),
    ],
)
def test_a_fault_is_named(project, text, asked, says):
    project.write("pyproject.toml", text or "[tool.ruff]")
    [problem] = problems(project, {**CPU, "project": asked})
    assert says in problem
    assert "hunter22" not in problem


@pytest.mark.parametrize("text", ["", "version = 1\n[[package]]\n", "<<<<<<< HEAD", "version = 9"])
def test_a_damaged_lock_is_named(project, text):
    project.write("pyproject.toml", PLAIN)
    project.write("uv.lock", text)
    assert problems(project, CPU)[0].startswith("uv.lock")


def test_the_project_chooses_the_python_where_the_family_provides_it(project):
    project.write("pyproject.toml", PLAIN + 'requires-python = ">=3.13"')
    assert images(project, CPU)[0].stack.versions["python"] == "3.13"
    for matrix in (NGC, {**CPU, "python": "3.12"}):
        assert findings(project, matrix)["project-python"].severity == "error"
    project.write("pyproject.toml", PLAIN)
    project.write(".python-version", "3.12.4\n")
    assert images(project, CPU)[0].stack.versions["python"] == "3.12"


def test_declared_dependencies_are_judged_on_their_lines(project):
    project.write("pyproject.toml", PLAIN + 'dependencies = ["torch<2"]\n' + BUILD_SYSTEM)
    assert findings(project, NGC)["protected-package"].severity == "error"
    assert "protected-package" not in findings(project, {**NGC, "overrides": "torch==2.8.0"})


def test_a_shipped_matrix_takes_the_project_of_the_working_folder(project):
    project.write("pyproject.toml", PLAIN + 'dependencies = ["six"]')
    [planned] = api.plan(api.load("ngc.yaml", "ngc=24.07", overrides=["project=."]))
    assert "COPY . /workspace" in planned.dockerfile
    assert planned.filled.inputs.context.root == project.folder


def test_each_project_of_an_axis_is_an_image(project):
    for name in ("a", "b"):
        project.write(f"{name}/pyproject.toml", PLAIN)
    assert [image.id for image in images(project, {"family": "cpu", "matrix": {"project": ["a", "b"]}})] == [
        "m-a",
        "m-b",
    ]


@pytest.mark.parametrize("family", ["cpu", "cuda", "ngc"])
def test_init_finds_the_project(project, uv_project, family):
    project.run("init", family)
    [image] = api.check("imagegen.yaml").images
    assert (image.settings.project.path, image.settings.deepspeed, image.verdict) == (".", None, "ok")
    assert family == "ngc" or image.stack.versions["torch"] == "2.12.0"


def test_sources_of_each_kind_are_fresh_until_they_change(project, uv_project, tmp_path, monkeypatch):
    write_repository(tmp_path / "indexes/repo", "", {"pyproject.toml": PLAIN.replace("app", "cloned")})
    write_wheel(project / "wheels", "flat", "1")
    project.write("lib/pyproject.toml", PLAIN.replace("app", "lib") + BUILD_SYSTEM)
    url = f"http://{uv_project.host}"
    uv_project.edit(
        '"torch>=2.12", ', f'"torch", "cloned", "lib", "flat", "tool @ {url}/usual/tool/tool-1-py3-none-any.whl", '
    )
    sources = f'cloned = {{git = "{url}/repo/.git", tag = "v1.10"}}\nlib = {{path = "lib"}}\nflat = {{index = "flat"}}'
    uv_project.edit("[tool.uv.sources]", f"[tool.uv.sources]\n{sources}")
    uv_project.edit(
        "[build-system]", '[[tool.uv.index]]\nname = "flat"\nurl = "wheels"\nformat = "flat"\n[build-system]'
    )
    subprocess.run(["git", "-C", tmp_path / "indexes/repo", "tag", "v1.10"], check=True)
    subprocess.run(["git", "-C", tmp_path / "indexes/repo", "update-server-info"], check=True)
    uv_project.uv("lock")
    monkeypatch.setenv("UV_PYTHON", "3.4")  # so that uv's own check cannot answer
    assert "COPY wheels /locked/0" in dockerfile(project, CPU)
    uv_project.edit("v1.10", "v1.1")
    uv_project.edit("tool-1-", "tool-2-")
    project.write("packages/new/pyproject.toml", PLAIN.replace("app", "new"))
    assert "changed for cloned, new, tool." in problems(project, CPU)[0]


def test_a_library_of_torchs_stays_if_another_package_needs_it(project, uv_project):
    assert "--prune=nvidia-nccl-cu13" in dockerfile(project, CPU)
    uv_project.publish("alpha", "1.1", ["nvidia-nccl-cu13"])
    uv_project.uv("lock", "--upgrade")
    assert "--prune" not in dockerfile(project, CPU)
    for matrix in (NGC, {**CPU, "family": "cuda"}):
        assert "--prune=nvidia-nccl-cu13" in dockerfile(project, matrix)


def test_the_locks_companions_follow_another_torch(project, uv_project):
    uv_project.publish("torchvision", "0.27.0")
    uv_project.uv("add", "--no-sync", "torchvision")
    assert "torchvision==0.27.0" in dockerfile(project, CPU)
    text = dockerfile(project, {**CPU, "torch": "2.8.0", "allow": "project-lock"})
    assert "torchvision==0.23.0" in text
    assert "--no-emit-package=torchvision" in text


def test_a_version_from_git_brings_the_repository_without_its_remotes(project):
    project.write("pyproject.toml", PLAIN + '[build-system]\nrequires = ["setuptools-scm"]')
    project.write("poetry.lock", "")
    assert len([f for f in images(project, CPU)[0].findings if f.rule == "project-files"]) == 2
    project.write(".git/config", "")
    assert "poetry.lock" in findings(project, CPU)["project-files"].message
    assert {".git", ".git/config"} & {*plan(project, CPU).inputs.context.ignored} == {".git/config"}


@pytest.mark.parametrize("key", ["override-dependencies", "constraint-dependencies"])
def test_uvs_bounds_are_not_dropped_in_silence(project, key):
    project.write("pyproject.toml", PLAIN + f"[tool.uv]\n{key} = []")
    assert "project-files" not in findings(project, CPU)
    project.write("pyproject.toml", PLAIN + f'[tool.uv]\n{key} = ["six<1.17"]')
    assert f"{key} in [tool.uv] counts only through a lock" in findings(project, CPU)["project-files"].message
    project.write("pylock.toml", 'lock-version = "1.0"\ncreated-by = "uv"\npackages = []')
    assert "project-files" not in findings(project, CPU)


def test_an_extension_in_the_project_is_there_when_it_is_built(project):
    project.write("pyproject.toml", PLAIN)
    project.write("kernels/setup.py", "")
    text = dockerfile(project, {**CPU, "extensions": {"path": "kernels"}})
    before = packages_key(images(project, {**CPU, "extensions": "./kernels"})[0])
    project.write("kernels/setup.py", "setup(install_requires=['six'])")
    assert packages_key(images(project, {**CPU, "extensions": "./kernels"})[0]) != before
    assert text.index("COPY kernels ") < text.index("build_wheel") < text.index("COPY . ")
