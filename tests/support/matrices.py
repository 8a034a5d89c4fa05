"""Short ways to load a matrix in the test's own process."""

import pytest
import yaml

from imagegen import api


def images(project, matrix, *, only=(), overrides=(), name="m.yaml"):
    return api.check(project.write(name, matrix), only, overrides).images


def problems(project, matrix, **options):
    """The messages of a matrix that must be refused, each as FILE:LINE  TEXT."""
    with pytest.raises(api.InputError) as caught:
        images(project, matrix, **options)
    return [str(problem) for problem in caught.value.problems]


def rendered(project, matrix, name="m.yaml"):
    return api.render(project.write(name, matrix), project.folder)


def dockerfile(project, matrix):
    rendered(project, matrix)
    return (project / "dockerfiles/m/Dockerfile").read_text()


def compose(project, matrix):
    rendered(project, matrix)
    return yaml.safe_load((project / "compose/m/compose.yaml").read_text())


def dotenv(project, image_id="m"):
    lines = (project / f"compose/{image_id}/.env").read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))
