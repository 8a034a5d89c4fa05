"""Fixtures for all tests. The launcher's tests also run on Python 3.8, so nothing heavy is imported up here."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

try:
    from hypothesis import HealthCheck, settings
except ImportError:
    pass
else:
    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=60,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """The engine's tests share its images and build cache, so one worker runs them all, in order."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            if item.get_closest_marker("engine") or "engine" in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group("engine"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("engine"):
        report.outcome, report.longrepr = "failed", f"An engine test may not be skipped in CI: {report.longrepr}"


@pytest.fixture(autouse=True)
def _engine_if_marked(request):
    if request.node.get_closest_marker("engine"):
        request.getfixturevalue("engine")


@pytest.fixture(scope="session", autouse=True)
def _private_state(tmp_path_factory):
    """Keep what imagegen stores for the user out of the real home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


class Project:
    """A user's folder, in which the real command line runs."""

    def __init__(self, folder):
        self.folder = folder
        self.root = ROOT  # the folder that holds the package

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        """Text is dedented, bytes are kept, and anything else is written as JSON, which YAML reads."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content, ensure_ascii=False)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def start(self, *arguments, env=None, **options):
        command = [sys.executable, "-m", "imagegen", *map(str, arguments)]
        environment = {**os.environ, "PYTHONPATH": str(self.root), **(env or {})}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **pipes)

    def run(self, *arguments, code=0, **options):
        """Asserts the exit code. The result's `text` is both streams."""
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        result = subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
        result.text = stdout + stderr
        assert code in (None, result.returncode), result.text
        assert "a fault in imagegen itself" not in result.text
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def files(self):
        return {str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return Project(folder)


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """For fixtures that outlive one test."""
    return lambda: Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def until():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it did not happen in time"
            time.sleep(0.2)
        return result

    return wait


@pytest.fixture(scope="session")
def engine():
    if not shutil.which("docker") or subprocess.run(["docker", "version"], capture_output=True, check=False).returncode:
        pytest.skip("no Docker engine; `make test` starts one")


@pytest.fixture(scope="session")
def docker(engine):
    """Runs the engine's command line and returns its output."""

    def run(*arguments, check=True, **options):
        result = subprocess.run(
            ["docker", *map(str, arguments)], capture_output=True, text=True, check=False, **options
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture(scope="session")
def sdk(docker):
    """Docker's own client library. It shares no code with imagegen, so it checks what imagegen built and ran."""
    from docker import from_env

    address = docker("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
    with contextlib.closing(from_env(environment={**os.environ, "DOCKER_HOST": address})) as client:
        yield client


@pytest.fixture(scope="session")
def tags(sdk):
    """The engine's references in one repository."""
    return lambda name: sorted(ref for image in sdk.images.list(name) for ref in image.tags if ref.startswith(name))


@pytest.fixture(scope="session")
def registry(engine):
    """HOST:PORT of a registry on loopback."""
    return os.environ.get("TEST_REGISTRY") or pytest.skip("no test registry; `make test` starts one")


@pytest.fixture
def repository(docker, sdk):
    """A repository name of this test's own. Its images are removed afterwards, in whichever registry they are named."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    yield name
    refs = [ref for image in sdk.api.images() for ref in image["RepoTags"] or () if name in ref]
    if refs:
        docker("image", "rm", "--force", *refs, check=False)


@pytest.fixture(scope="session")
def base_image(engine, new_project):
    """Debian with Python 3.11, made by `imagegen bootstrap`."""
    return new_project().json("bootstrap", "--suite", "bookworm")["ref"]


@pytest.fixture(scope="session")
def tiny_base(docker, base_image):
    """A base with a toy `torch` 2.13.0, for tests of the build's own machinery, which then take seconds."""
    ref = "imagegen-test/tiny:1"
    docker(
        "buildx",
        "build",
        "--build-arg",
        f"BASE={base_image}",
        "--provenance=false",
        "--load",
        "-t",
        ref,
        ROOT / "tests/stand_ins/tiny",
    )
    return ref


@pytest.fixture
def tiny(tiny_base, repository):
    """The settings of a matrix on that base."""
    return {"family": "cpu", "torch": "2.13.0", "base": tiny_base, "image": repository}


@pytest.fixture(scope="session")
def job_image(base_image, new_project):
    """Real torch and DeepSpeed with CPUAdam, sshd and Open MPI."""
    if "IMAGEGEN_TEST_JOB_IMAGE" in os.environ:
        return os.environ["IMAGEGEN_TEST_JOB_IMAGE"]
    settings = [f"base={base_image}", "tools=[ssh, mpi]", "image=imagegen-test/job"]
    return new_project().json("build", "-m", "cpu.yaml", *(f"--set={text}" for text in settings))["images"][0]["ref"]
