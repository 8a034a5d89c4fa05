"""A folder of the user's own code, as its pyproject.toml and its lock describe it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from imagegen.common.errors import Location
from imagegen.model.entries import PackageEntry


@dataclass(frozen=True)
class Locked:
    name: str
    version: str  # empty where only the build can tell
    marker: str = ""
    source: str = ""  # where the lock has no wheel of it: NAME==VERSION, or a URL
    sha256: tuple[str, ...] = ()  # of that source
    pip_options: tuple[str, ...] = ()  # with which it is found


@dataclass(frozen=True)
class ProjectLock:
    """What a uv.lock or pylock.toml holds for the chosen extras and groups."""

    path: Path
    packages: tuple[Locked, ...]
    local: Mapping[str, Path]  # the project's other folders and files, by package
    selection: tuple[str, ...] = ()  # uv's options for those extras and groups
    indexes: tuple[str, ...] = ()  # those of `packages` that pyproject.toml names
    links: tuple[str, ...] = ()  # its flat indexes, as URLs
    wheel_folders: tuple[Path, ...] = ()  # and as folders
    urls: tuple[str, ...] = ()  # all that the install visits
    torch_libraries: tuple[str, ...] = ()  # what goes with one build of torch, such as nvidia-nccl-cu12
    shared_libraries: tuple[str, ...] = ()  # those of them that another package needs too
    compiled: tuple[str, ...] = ()  # those that are built against the image's torch
    built_with: Mapping[str, PackageEntry] = field(default_factory=dict)  # what [tool.uv] says of their builds

    @property
    def is_uvs(self) -> bool:
        return self.path.name == "uv.lock"


@dataclass(frozen=True)
class Project:
    """The setting `project`, or a line `-e FOLDER` of a requirements file."""

    folder: Path
    where: Location
    dest: str | None  # where its code stays in the image
    installed: bool  # as a package: editable if it has a `dest`
    name: str = ""
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    requires_python: str = ""
    python: str = ""  # what its .python-version says
    requirements: Mapping[str, Location] = field(default_factory=dict)  # the direct ones, as declared
    is_dynamic: bool = False  # it has further ones, which only its build can tell
    uv_sources: tuple[str, ...] = ()  # the packages that [tool.uv.sources] takes from elsewhere
    git_urls: tuple[str, ...] = ()  # without a lock, the repositories that those and its dynamic ones come from
    build_requires: tuple[str, ...] | None = None  # beside torch, if it compiles against that
    is_plain: bool = False  # it stays in the image, and its install reads no module's content
    needs_git: bool = False  # its version comes from its repository
    has_git: bool = False
    unread_lock: str = ""  # that of another tool
    unread_keys: tuple[str, ...] = ()  # of [tool.uv], which count only through a lock
    lock: ProjectLock | None = None
    imports: tuple[str, ...] | None = None

    @property
    def local_packages(self) -> list[Path]:
        """The folders and files that its lock names, beside its own."""
        return [path for path in (self.lock.local.values() if self.lock else ()) if path != self.folder]
