"""From the setting `project`, or an editable folder in a requirements file, to a `Project`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from imagegen.catalog import Catalog
from imagegen.common.errors import InputError, Location, Problem, did_you_mean
from imagegen.common.redaction import has_credentials
from imagegen.common.textfile import read_text, shown
from imagegen.families.family import COMPANIONS
from imagegen.model.project import Project
from imagegen.model.requirements import name_of
from imagegen.model.settings import ProjectSetting
from imagegen.projects.declared import Declared
from imagegen.projects.locks import built_with, find_lock, read_lock

_OTHER_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock")


def _takes_a_lock(declared: Declared, asked: ProjectSetting, elsewhere: tuple[str, ...]) -> str | None:
    """Without one, uv follows a project's sources only as it installs its code. A namesake must never come instead."""
    explicit = [index.get("url") for index in declared.uv.index if index.get("explicit") or index.get("name") == "pypi"]
    general = [url for url in (*declared.index_urls, *declared.uv.find_links) if url not in explicit]
    if any(not url.startswith("https://download.pytorch.org/") for url in general):
        return "pyproject.toml names an index of its own"
    in_groups = {name_of(text) for group in asked.groups for text in declared.of_group(group)}
    by_uv = declared.is_package and asked.install != "none" and declared.build_requires is None
    lost = [name for name in elsewhere if name in in_groups or not by_uv]
    return f"[tool.uv.sources] says where {lost[0]} comes from" if lost else None


def _dynamic_git_urls(folder: Path) -> list[str]:
    """Only its build knows its dependencies, but their servers must be known before. So its files are searched."""

    def text_of(names: Iterable[str]) -> str:
        texts = ((folder / name).read_text(errors="replace") for name in names if os.path.isfile(folder / name))
        return re.sub(r"(?m)(^|\s)#.*", "", "\n".join(texts))

    own = text_of(("setup.py", "setup.cfg", "pyproject.toml"))
    listed = text_of(re.findall(r"\w[\w./-]*\.(?:txt|in)\b", own))
    return re.findall(r"@ *(git\+[^\s\"']+)", f"{own}\n{listed}")


def read_project(asked: ProjectSetting, start: Path, dest: str, where: Location, catalog: Catalog) -> Project:
    """Raises InputError. `dest` is where the code stays if it is editable."""

    def fault(message: str) -> InputError:
        return InputError(Problem(where, f"project: {message}"))

    folder = (start / (asked.path or ".")).resolve()
    folder = folder.parent if folder.name in ("pyproject.toml", "setup.py", "uv.lock") else folder
    if not folder.is_dir():
        raise fault(f"{shown(folder)} is not a folder.")
    declared = Declared(folder)
    lock_path = None if asked.lock == "none" else folder / asked.lock if asked.lock else find_lock(declared)
    if not declared.is_project and not lock_path:
        raise fault(f"{shown(folder)} has no setup.py, and no pyproject.toml with a project. `copy` takes plain files.")
    for kind, names, known in (("extra", asked.extras, declared.extras), ("group", asked.groups, declared.groups)):
        can_tell = declared.is_project and not (kind == "extra" and declared.is_dynamic)
        if can_tell and (name := next((name for name in names if canonicalize_name(name) not in known), None)):
            raise fault(f"{shown(declared.path)} has no {kind} {name!r}.{did_you_mean(name, known)}")
    if declared.is_poetrys_folder and not declared.name and not lock_path:
        raise fault("its dependencies are in Poetry's own tables. Move them to [project], or use `requirements`.")
    if asked.install == "wheel" and not declared.is_package:
        raise fault(f"{shown(declared.path)} has no [build-system], so no wheel can be made of it.")

    lock = read_lock(Path(os.path.normpath(lock_path)), declared, asked.extras, asked.groups) if lock_path else None
    requirements = declared.requirements(asked.extras, asked.groups)
    installed = declared.is_package and asked.install != "none"
    direct = {canonicalize_name(declared.parsed(text).name) for text in requirements}
    elsewhere = tuple(sorted(name for name in direct & declared.sources.keys() if name not in ("torch", *COMPANIONS)))
    if not lock and (cause := _takes_a_lock(declared, asked, elsewhere)):
        raise fault(f"{cause}, which takes a lock here. Run `uv lock`.")
    sources = (source for name in elsewhere for source in declared.sources[name])
    repositories = [str(source["git"]).removeprefix("git+") for source in sources if "git" in source]
    for text in (*requirements, *repositories, *declared.build_tools, *declared.index_urls, *declared.uv.find_links):
        if has_credentials(text):
            raise declared.fault(text, "a URL holds credentials, which would reach the image. Put them in ~/.netrc.")
    pinned = read_text(path) if (path := folder / ".python-version").is_file() else ""
    with_torch = [name for name, needs in declared.uv.extra_build_dependencies.items() if "torch" in str(needs)]
    if lock:
        asked_for = set(map(canonicalize_name, (*declared.uv.no_build_isolation_package, *with_torch)))
        known_to = {name for name, row in catalog.packages.items() if row.compiles}
        lock = replace(lock, compiled=tuple(sorted({entry.name for entry in lock.packages} & {*asked_for, *known_to})))
        lock = replace(lock, built_with=built_with(declared))
    dynamic = _dynamic_git_urls(folder) if declared.is_dynamic else []
    for_its_build = [text for text in declared.build_tools if installed and "git+" in text]
    bounds = {
        "override-dependencies": declared.uv.override_dependencies,
        "constraint-dependencies": declared.uv.constraint_dependencies,
    }
    project = Project(
        folder,
        where,
        dest=dest if asked.install == "editable" else None,
        installed=installed,
        name=declared.name,
        extras=asked.extras,
        groups=asked.groups,
        requires_python=declared.requires_python,
        python=found[0] if (found := re.search(r"3\.\d+", pinned)) else "",
        requirements=requirements,
        is_dynamic=declared.is_dynamic,
        uv_sources=elsewhere,
        git_urls=(*for_its_build, *(() if lock else (*(f"git+{url}" for url in repositories), *dynamic))),
        build_requires=declared.build_requires,
        needs_git=installed and declared.needs_git,
        has_git=(folder / ".git").is_dir(),
        unread_lock=next(
            (name for name in _OTHER_LOCKS if not lock and not asked.lock and (folder / name).exists()), ""
        ),
        unread_keys=() if lock else tuple(key for key, texts in bounds.items() if texts),
        lock=lock,
        imports=asked.imports,
    )
    packages = [*([folder] if installed else []), *project.local_packages]
    is_plain = all(path.is_relative_to(folder) and path.is_dir() and Declared(path).is_plain for path in packages)
    return replace(project, is_plain=is_plain and bool(project.dest and (lock or not elsewhere)))
