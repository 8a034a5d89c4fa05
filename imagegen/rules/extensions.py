"""Rules for packages that compile against torch."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from imagegen.catalog.versions import order, within
from imagegen.families.names import targets
from imagegen.families.recipes import NEWEST, laid_over, releases_of
from imagegen.rules.listed import SWITCH, installed_in, leans
from imagegen.rules.needs import unmet, unserved, untargeted
from imagegen.rules.requirements import accepts, bounds_by_name, shown
from imagegen.rules.rule import Case, Flaw, Flaws, Listed, error, listing, note, warning

_SETUP = "the package's setup.py"
_NO_GPU = ("cpu", "npu")


def _fitting(entry: Listed, others: Sequence[Listed], case: Case) -> str | None:
    """The nearest release of the package that has no fault on this image: the next newer, or else the next older."""
    source = entry.source
    known = releases_of(source.name, case.on.catalog) if source.origin == "index" and entry.key != "project" else []
    newer = [release for release in reversed(known) if order(release) > order(source.version)]
    for release in (*newer, *(release for release in known if order(release) < order(source.version))):
        other = entry._replace(source=source._replace(version=release, exact=True))
        if _is_faultless(other, others, case):
            return release
    return None


def _is_faultless(entry: Listed, others: Sequence[Listed], case: Case) -> bool:
    return not any(f.severity == "error" or f.unknown for f in (*unserved(entry, case), *unmet(entry, others, case)))


def would_compile(entry: Listed, case: Case) -> bool:
    """Whether that release, in `extensions`, would pass these rules."""
    row = case.on.catalog.packages.get(entry.source.name)
    other = entry._replace(key="extensions", source=entry.source._replace(origin="index"), builds=True)
    if not row or not row.compiles or row.namesake or (row.needs_nvcc and case.on.plan.stack.accelerator in _NO_GPU):
        return False
    return _is_faultless(other, (), case) and not any(untargeted(other, case))


def _advised(flaw: Flaw, entry: Listed, others: Sequence[Listed], case: Case) -> Flaw:
    """With its advice as a sentence, led by a release that would do."""
    release = _fitting(entry, others, case) if flaw.severity == "error" else None
    pinned = f"{entry.source.name}=={release}"
    clauses = ", or ".join(filter(None, (release and f"ask for {pinned}", flaw.advice)))
    if not clauses and not flaw.vary and flaw.severity != "note":
        clauses = "use another base, or leave the package out"
    advice = f"Or {clauses}." if flaw.vary else f"{clauses[:1].upper()}{clauses[1:]}."
    texts = [other for other in case.asked.listed if other.key == "extensions"]
    if release and entry.key == "extensions" and all(other.plain for other in texts) and ";" not in entry.text:
        extras = found[0] if (found := re.search(r"\[.*?\]", entry.text)) else ""
        pinned = f"{entry.source.name}{extras}=={release}"
        flaw = flaw._replace(changes=({"extensions": [pinned if t.text == entry.text else t.text for t in texts]},))
    return flaw._replace(advice=advice if clauses else "")


def package_gpu(case: Case) -> Flaws:
    """A compiled package has no kernels for a GPU or for this hardware, or needs a target that `gpus` does not name."""
    on, entries = case.on, list(installed_in(case))
    for entry in entries:
        for flaw in unserved(entry, case):
            yield _advised(flaw, entry, entries, case)
        for flaw in untargeted(entry, case):
            example = on.catalog.devices[on.plan.stack.vendor].example
            yield flaw._replace(advice=f"Name the cluster's GPUs, as in gpus: [{example}].")
        row = on.catalog.packages.get(entry.source.name)
        if row and row.needs_nvcc and entry.builds and on.plan.stack.accelerator in _NO_GPU:
            # A fork, a wheel of one's own or a switch of its setup may do without.
            skips = any(word.endswith("_SKIP_CUDA_BUILD=TRUE") for word in entry.words)
            sure = entry.source.origin == "index" and not (case.asked.own_wheels or on.request.base or skips)
            cause = (
                f"{shown(entry.text)} is made of GPU kernels, and the family {on.request.family.name} has no such GPU"
            )
            advice = "Remove it, or give it only to the cells of a family for GPUs."
            yield error(entry.key, cause, "Its setup would stop for want of nvcc.", advice, _SETUP, sure=sure)


def _outgrown(entry: Listed, case: Case) -> Flaws:
    """The image's test would notice only after the compile, and not at all where that import needs a GPU."""
    for row in case.on.catalog.package_pairs.values():
        if entry.builds and row.package == entry.source.name and within(entry.source.version, row.versions):
            bounds = bounds_by_name(case).get(row.other)
            is_free = row.other not in ("torch", "triton") and (not bounds or accepts(bounds[0], NEWEST))
            if row.on_import and is_free and not entry.no_deps and not within(NEWEST, row.needs):
                cause = f"{shown(entry.text)} needs {row.other}{row.needs}, and nothing holds it there"
                yield warning(entry.key, cause, row.symptom, f"Add {row.other}{row.needs} to `pip`.", row.source)


def package_needs(case: Case) -> Flaws:
    """A compiled package cannot be built or loaded with this torch, toolkit or Python, or as its entry has it."""
    entries, packages = list(installed_in(case)), case.on.catalog.packages
    for entry in entries:
        for flaw in unmet(entry, entries, case):
            yield _advised(flaw, entry, entries, case)
        yield from _outgrown(entry, case)
    first: dict[str, Listed] = {}
    for entry in (entry for entry in entries if entry.source.origin in ("index", "wheel", "sdist")):
        row, source = packages.get(entry.source.name), entry.source
        one = first.setdefault(row.part_of or row.key, entry) if row else entry
        versions = {order(source.version).public, order(one.source.version).public}
        if one.source.name != source.name and len(versions) > 1 and source.exact and one.source.exact:
            cause = f"{shown(entry.text)} and {shown(one.text)} are parts of one package, and must have one version"
            advice = f"Ask for {source.name}=={one.source.version}, or remove it."
            yield error(entry.key, cause, "Its import checks that.", advice, row)


def wrong_package(case: Case) -> Flaws:
    """The index's package of this name is not the one that is meant, or is only an empty shell of it."""
    on, entries = case.on, list(installed_in(case))
    for entry in (entry for entry in entries if entry.source.origin == "index"):
        name, row = entry.source.name, on.catalog.packages.get(entry.source.name)
        # A base of one's own may have the real one, and so may a wheelhouse or a further index.
        in_base = bool(on.request.base) and on.plan.brought and entry.key != "extensions"
        sure = not (in_base or case.asked.own_wheels or entry.own_index)
        if row and row.namesake and not (entry.own_index and not entry.plain):
            cause = f"{name} on the public index is {row.namesake}"
            symptom = "The image would not get the package that is meant."
            yield error(entry.key, cause, symptom, f"Put {row.instead} in `extensions` in its place.", row, sure=sure)
        part = laid_over(entry.source, on.plan.stack.accelerator, {}, on.catalog).compiles
        brings_it = any(other.source.name == part or (other.source.name == name and other.builds) for other in entries)
        if part and not brings_it and entry.key in ("pip", "requirements") and "[" not in entry.text:
            cause = f"{shown(entry.text)} alone is a shell, without {part} and its kernels"
            yield error(entry.key, cause, "Its import would fail.", "Move it to `extensions`.", row, sure=sure)


def build_variable(case: Case) -> Flaws:
    """A switch of a package's setup has a value that does nothing, or would leave out its kernels or one of `gpus`."""
    said: set[str] = set()
    gpus = targets(case.on.request.gpus, case.on.plan.stack.vendor, case.on.catalog) if case.asked.listed else {}
    for entry in (entry for entry in installed_in(case) if entry.builds):
        recipe = laid_over(entry.source, case.on.plan.stack.accelerator, {}, case.on.catalog)
        stems = tuple(name.removesuffix("FORCE_BUILD") for name in recipe.no_download)
        for word in sorted(entry.words - said):
            name, is_set, value = word.partition("=")
            if name in recipe.told_by and (lost := recipe.left_out_by(value, gpus)):
                said.add(word)
                cause = f"{word} leaves out {listing(gpus[arch] for arch in lost)}"
                symptom = "The build fails after the compile, if the wheel has no code for one of `gpus`."
                yield warning(entry.key, cause, symptom, "Remove it: it is set from `gpus`.", _SETUP)
            if not is_set or not SWITCH.fullmatch(name) or not name.startswith(stems):
                continue
            said.add(word)
            if name in recipe.no_download and value.lower() not in ("1", "true"):
                symptom = "No setup.py is let to download a wheel by a guessed name."
                advice = "Remove it. For a prebuilt wheel, pin the version and run `imagegen lock`, or use `wheel`."
                yield warning(entry.key, f"{word} has no effect", symptom, advice, _SETUP)
            elif name not in recipe.no_download and value != "TRUE" and value.lower() in ("1", "true", "yes", "on"):
                symptom = "The package reacts to TRUE alone."
                yield warning(entry.key, f"{word} has no effect", symptom, 'Write "TRUE", or remove it.', _SETUP)
            elif word.endswith("_SKIP_CUDA_BUILD=TRUE") and recipe.imports and "imports" not in entry.words:
                symptom = f"The build would fail, since {recipe.imports[0]} is missing."
                advice = "Remove it, or name in the entry's `imports` what does without them."
                yield warning(entry.key, f"{word} leaves out the kernels of {recipe.name}", symptom, advice, _SETUP)


def extension_inputs(case: Case) -> Flaws:
    """An entry of `extensions` is a plain string with no recipe, and so is compiled again after unrelated changes."""
    for entry in installed_in(case):
        source, text = entry.source, shown(entry.text)
        if leans(entry, case):
            seen = (
                "`env`, `os_packages`, `pip` or a copied file"
                if source.origin == "path"
                else "`env`, `os_packages` or `pip`"
            )
            advice = (
                f"Write it as {_as_mapping(text, source.origin)}, with the `env` and `build_requires` that it needs."
            )
            symptom = f"Any change to {seen} compiles it again."
            yield note(
                "extensions", f"{text} has no recipe, so its build sees the whole image", symptom, advice, "the manual"
            )


def _as_mapping(text: str, origin: str) -> str:
    """`spec` takes whatever the other keys would lose, such as extras and a marker."""
    git = re.fullmatch(r"git\+((?:https?|ssh)://[^/\s]+/[\w./-]+)(?:@([\w./-]+))?(?:#subdirectory=([\w./-]+))?", text)
    if git:
        keys = zip(("git", "ref", "subdirectory"), git.groups(), strict=True)
        return "{" + ", ".join(f"{key}: {value}" for key, value in keys if value) + "}"
    if origin == "path" and re.fullmatch(r"[\w./-]+", text):
        return f"{{path: {text}}}"
    return "{spec: " + (text if re.fullmatch(r"[\w.=<>~!*+-]+", text) else json.dumps(text)) + "}"
