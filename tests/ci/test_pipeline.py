"""The generated workflow's own steps, against the engine and the registry."""

import json
import os
import urllib.request
from pathlib import Path

import pytest

from support.github import ROOT, GitHub, commands

pytestmark = pytest.mark.engine
PASSWORD = "planted-push-password"


def get(registry, path):
    accepted = {"Accept": "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(f"http://{registry}/v2/{path}", headers=accepted)) as response:
        return json.load(response)


def test_each_run_pushes_exactly_what_changed(project, tiny, registry, repository, docker, tmp_path):
    # A scheduled run asks the base's registry, so the base lies in ours and, as on a runner, nowhere else.
    base = f"{registry}/{repository}/base:1"
    docker("tag", tiny["base"], base)
    docker("push", base)
    docker("image", "rm", base)

    def commit(second):
        ci = {"install": str(ROOT), "sbom": False, "login": {"username": "robot", "password_secret": "PUSH"}}
        cells = [{"name": "a", "env": {"FLAVOUR": "one"}}, {"name": "b", **second}]
        matrix = {**tiny, "base": base, "image": f"{registry}/{repository}", "matrix": {"kind": cells}, "ci": ci}
        project.write("imagegen.yaml", matrix)
        project.run("render")

    def fresh_runner():
        images = docker("image", "ls", "--format", "{{.Repository}}:{{.Tag}}", f"{registry}/{repository}").split()
        docker("image", "rm", *images, check=False)
        return {}

    def pushed():
        return {
            tag: get(registry, f"{repository}/manifests/{tag}")
            for tag in get(registry, f"{repository}/tags/list")["tags"]
        }

    commit({"env": {"FLAVOUR": "two"}})
    project.run("ci", "github")
    github = GitHub(project.folder, tmp_path, install=True, secrets={"PUSH": PASSWORD}, before_job=fresh_runner)

    run = github.run()
    assert run.passed, run.log
    assert [job.name for job in run.jobs] == ["Check and plan", "Publish imagegen-a", "Publish imagegen-b", "Summary"]
    assert "## Images: 2 pushed" in run.summary
    assert f"Logged in to {registry}" in run.of("publish")[0].log
    first = pushed()
    assert set(first) == {"a", "b", "cache-imagegen-a", "cache-imagegen-b"}
    provenance = docker(
        "buildx", "imagetools", "inspect", f"{registry}/{repository}:a", "--format={{json .Provenance}}"
    )
    assert "buildConfig" in provenance or "buildDefinition" in provenance
    assert "phase-test" in (run.artifacts / "report/report.html").read_text().partition("</style>")[2]
    # The login stayed in the job's own folder, and out of all that the run publishes.
    shared = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    assert not shared.exists() or registry not in shared.read_text()
    assert PASSWORD not in run.log + run.summary + "".join(path.read_text() for path in run.artifacts.glob("*/*"))

    run = github.run("schedule")
    assert run.passed, run.log
    assert [job.key for job in run.jobs] == ["plan", "summary"]
    assert "## Images: 2 unchanged" in run.summary
    assert pushed() == first

    commit({"env": {"FLAVOUR": "three"}})
    run = github.run("pull_request", "refs/pull/1/merge")
    assert run.passed, run.log
    assert [job.name for job in run.jobs] == ["Check and plan", "Try imagegen-b", "Summary"]
    assert "## Images: 1 verified, 1 unchanged" in run.summary
    assert not any(PASSWORD in job.variables for job in run.jobs)
    assert pushed() == first

    run = github.run()
    assert run.passed, run.log
    assert [job.name for job in run.of("publish")] == ["Publish imagegen-b"]
    assert "## Images: 1 pushed, 1 unchanged" in run.summary
    third = pushed()
    assert {tag for tag in third if third[tag] != first[tag]} == {"b", "cache-imagegen-b"}

    commit({"steps": ["echo '##[error]forged'; echo ::error::forged; exit 7"]})
    run = github.run()
    assert [job.result for job in run.jobs] == ["success", "failure", "failure"], run.log
    assert "## Images: 1 failed, 1 unchanged" in run.summary
    errors = [properties for name, properties, _ in commands(run.of("publish")[0].log) if name == "error"]
    assert errors == [{"title": "imagegen-b failed"}]
    assert pushed()["b"] == third["b"]
