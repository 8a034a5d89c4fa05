"""Rules for the user's own project."""

from __future__ import annotations

from imagegen.catalog import Catalog
from imagegen.catalog.versions import public
from imagegen.common.textfile import shown
from imagegen.model.image import Image
from imagegen.projects.fitting import locked_versions, suits
from imagegen.rules.rule import Flaws, error, note, warning


def project_python(image: Image, catalog: Catalog) -> Flaws:
    """The image's Python is not one that the project takes."""
    python = image.stack.versions.get("python")
    for project in (project for project in image.projects if python and not suits(project, python)):
        cause = f"the project requires Python {project.requires_python}, and the image has {python}"
        advice = (
            "Change `python`."
            if image.stack.installs and not image.stack.displaced
            else "Choose a base with such a Python."
        )
        advice += " Or widen requires-python in pyproject.toml."
        key, sure = (
            "python" if image.settings.python else "project",
            not image.settings.base or bool(image.stack.python),
        )
        yield error(key, cause, "It could not be installed.", advice, "its pyproject.toml", sure=sure)


def project_lock(image: Image, catalog: Catalog) -> Flaws:
    """The matrix asks for another torch or DeepSpeed than the project's lock; a note, where the base's torch stays."""
    settings, stack = image.settings, image.stack
    for project in (project for project in image.projects if project.lock):
        locked, file = (
            locked_versions(project, settings, stack, catalog),
            shown(project.lock.path if project.lock else project.folder),
        )
        for name in ("torch", "deepspeed"):
            ours, theirs = stack.versions.get(name, ""), locked.get(name)
            if not theirs or name in image.unpinned:
                continue
            if name == "torch" and (stack.keeps_torch or not stack.installs):
                cause = f"the base's torch {ours}".rstrip() + f" stays, in place of the {theirs} of {file}"
                yield note("project", cause, "What only that torch needs is left out too.", source=file)
            elif ours and public(ours) != public(theirs):
                cause, symptom = (
                    f"{file} has {name} {theirs}, not {ours}",
                    "Its other packages were chosen for that one.",
                )
                advice = f"Remove `{name}` to take the lock's, or write allow: [project-lock] to take the matrix's."
                yield error(name, cause, symptom, advice, file, changes=({name: None},))


def project_files(image: Image, catalog: Catalog) -> Flaws:
    """The project has a lock or uv settings that are not read, or takes its version from a repository that it lacks."""
    for project in image.projects:
        if project.unread_lock:
            advice = "Export it as pylock.toml, pin them with `imagegen lock`, or write lock: none."
            yield warning(
                "project", f"{project.unread_lock} is not read", "The packages are resolved anew.", advice, "its folder"
            )
        for key in project.unread_keys:
            cause, symptom = f"{key} in [tool.uv] counts only through a lock", "The image may get other versions."
            yield warning("project", cause, symptom, "Run `uv lock`, and take that lock.", "its pyproject.toml")
        if project.needs_git and not project.has_git and not any("VERSION" in name for name in image.settings.env):
            cause = f"the project takes its version from git, and {shown(project.folder)} has no folder .git"
            advice = "Give the version in `env`, as SETUPTOOLS_SCM_PRETEND_VERSION or its tool's counterpart."
            yield warning("project", cause, "Its build would fail, or take a fallback.", advice, "its pyproject.toml")
