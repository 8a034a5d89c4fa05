"""The entries that the rules on compiled packages judge, each with what it says of its build."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from packaging.utils import canonicalize_name

from imagegen.catalog import Catalog
from imagegen.families.recipes import Source, laid_over, source_of
from imagegen.model.entries import PackageEntry, options_of
from imagegen.model.image import Image
from imagegen.rules.requirements import bounds_by_name, is_for_image, unpinned_in, wanted_in
from imagegen.rules.rule import Case, Listed

SWITCH = re.compile(r"\w+_(FORCE_BUILD|SKIP_CUDA_BUILD|FORCE_CXX11_ABI)")


@cache
def _known(catalog: Catalog) -> frozenset[str]:
    rows = (row.package or key for key, row in catalog.recipes.items())
    needs = (name for row in catalog.package_needs.values() for name in (row.package, row.other))
    packages = (name for name, row in catalog.packages.items() if row.compiles or row.namesake or row.part_of)
    return frozenset(map(canonicalize_name, (*packages, *rows, *needs)))


@cache
def _variables(catalog: Catalog) -> frozenset[str]:
    words = (word for row in catalog.package_needs.values() for word in (*row.when, *row.unless))
    names = (name for row in catalog.recipes.values() for name in (*row.when, *row.told_by))
    return frozenset((*(word.partition("=")[0] for word in words), *names))


def listed_in(image: Image, catalog: Catalog) -> tuple[Listed, ...]:
    settings = image.settings
    texts = [(text, key) for key in ("pip", "extensions") for text in getattr(settings, key)]
    texts += [(w.text, w.key) for w in image.wanted if w.key not in ("pip", "extensions")]
    locks = [project.lock for project in image.projects if project.lock]
    for lock in locks:
        built = (p for p in lock.packages if p.name in lock.compiled and p.version)
        texts += [(f"{p.name}=={p.version}; {p.marker}".removesuffix("; "), "project") for p in built]
    elsewhere = {name for project in image.projects for name in project.uv_sources}
    locked = {name: lock.built_with.get(name, PackageEntry()) for lock in locks for name in lock.compiled}
    own = {source_of(text, catalog).name: options_of(text) for text in (*settings.pip, *settings.extensions)}
    found = []
    for text, key in texts:
        source = source_of(text, catalog)
        is_apart = key == "extensions" or options_of(text).is_built_apart or source.name in locked
        if is_apart or source.origin == "wheel" or source.name in _known(catalog):
            if key == "project" and source.name in elsewhere:
                source = Source(source.name, "path")
            # An entry for a locked package adds its keys to the lock's, and the two are one wheel.
            options = locked[source.name].under(own.get(source.name, PackageEntry())) if source.name in locked else None
            found.append(listed(text, key, source, image, catalog, locked=options if key == "project" else None))
    return tuple(found)


def listed(
    text: str, key: str, source: Source, image: Image, catalog: Catalog, *, locked: PackageEntry | None
) -> Listed:
    """`locked` is how a package of the project's lock is built."""
    options = locked or options_of(text)
    is_built = key == "extensions" or bool(locked) or options.is_built_apart
    env = {**image.settings.env, **(options.env or {})}
    env = {name: value for name, value in env.items() if name in _variables(catalog) or SWITCH.fullmatch(name)}
    extras = re.search(r"^[\w.-]+ *\[(.*?)\]", text)
    words = {
        *env,
        *(f"{name}={value}" for name, value in env.items()),
        *re.findall(r"--\w+", str(options.config_settings)),
        *map(canonicalize_name, re.findall(r"[\w.-]+", extras[1]) if extras else ()),
        *(["imports"] if options.imports is not None else []),
        *(["no_deps"] if options.no_deps else []),
        *(["ref"] if re.search(r"git\+\w+://[^/]*/[^#]*@(?!(main|master)($|#))", text) else []),
    }
    return Listed(
        str(text),
        key,
        source,
        frozenset(words),
        builds=is_built and source.origin != "wheel" and options.install != "none",
        no_deps=bool(options.no_deps or locked),
        altered=bool(options.patches or options.prepare),
        own_index=bool(options.index or image.settings.build.extra_indexes),
        plain=type(text) is str,
    )


def leans(entry: Listed, case: Case) -> bool:
    """Whether it is a plain string with no recipe, whose build comes after `pip`."""
    is_plain = entry.key == "extensions" and entry.plain and entry.builds
    return is_plain and not laid_over(entry.source, case.on.plan.stack.accelerator, {}, case.on.catalog).name


def built_before_pip(case: Case) -> set[str]:
    """The releases in `extensions` that are there when another setting asks for them too."""
    entries = [entry for entry in case.asked.listed if entry.key == "extensions"]
    early = {entry.source.name for entry in entries if entry.source.origin == "index" and not entry.altered}
    return set() if any(leans(entry, case) for entry in entries) else early


def installed_in(case: Case) -> Iterator[Listed]:
    """Those that this image gets, each at the newest version that all its bounds allow. What the base keeps is not."""
    if not case.asked.listed:
        return
    on, bounds, free = case.on, bounds_by_name(case), unpinned_in(case)
    overriding = {n: text for n, wanted, text, key in wanted_in(case) if key == "overrides" and wanted.specifier}
    for entry in case.asked.listed:
        name, source = entry.source.name, entry.source
        rebuilt = entry.key == "extensions" or (entry.key == "pip" and entry.builds)
        kept = name in on.plan.stack.protected and name not in free and not rebuilt
        if not is_for_image(entry.text, case) or (kept and source.origin != "wheel"):
            continue
        if source.origin == "index" and (text := overriding.get(name)):
            if entry.key != "overrides" or sum(other.source.name == name for other in case.asked.listed) == 1:
                yield entry._replace(text=text, key="overrides", source=source_of(text, on.catalog))
            continue
        if source.origin == "index" and not source.exact and name in bounds:
            source = source_of(f"{name}{bounds[name][0]}", on.catalog)
        yield entry._replace(source=source)
