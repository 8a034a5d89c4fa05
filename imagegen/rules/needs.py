"""Holds a package to the table `package_needs` and to its recipe's targets."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from imagegen.catalog import Catalog
from imagegen.catalog.facts import PackageNeed
from imagegen.catalog.versions import holds, public, series, within
from imagegen.families.family import filled
from imagegen.families.names import targets
from imagegen.families.recipes import NEWEST, laid_over, torch_cuda
from imagegen.rules.nvidia import NO_KERNEL, compiler_of
from imagegen.rules.ops import gcc_of
from imagegen.rules.pairs import triton_of
from imagegen.rules.requirements import accepts, accepts_any, bounds_by_name, shown, unpinned_in
from imagegen.rules.rule import Case, Flaw, Listed, error, listing

GPU, TARGETS = "gpu", "gpus"
_OF_THE_IMAGE = ("torch", "triton", "cuda", "nvcc", "rocm", "python", "gcc", "nccl", "cudnn")
_SPELT = {"cuda": "CUDA ", "rocm": "ROCm ", "python": "Python ", "gcc": "GCC ", "nccl": "NCCL ", "cudnn": "cuDNN "}


@cache
def _by_package(catalog: Catalog) -> dict[str, list[PackageNeed]]:
    rows: dict[str, list[PackageNeed]] = {}
    for row in catalog.package_needs.values():
        rows.setdefault(canonicalize_name(row.package), []).append(row)
    return rows


def _rows(entry: Listed, case: Case) -> Iterator[PackageNeed]:
    on, source, rows = case.on, entry.source, _by_package(case.on.catalog)
    package = on.catalog.packages.get(source.name)
    whole = package.part_of if package and package.compiles else ""
    places = {on.plan.stack.accelerator, *(["ngc"] if on.plan.brought and "ngc" in on.versions else [])}
    if "cuda" in places and "ngc" not in places and not (on.plan.brought and "a0" in on.versions.get("torch", "")):
        places.add("stock")
    for row in (*rows.get(source.name, ()), *rows.get(whole, ())):
        if (
            within(source.version, row.versions)
            and source.origin in (row.origins or (source.origin,))
            and places.intersection(row.where or places)
            and (not row.when or entry.words.intersection(row.when))
            and not entry.words.intersection(row.unless)
            and (entry.builds or not row.building)
            and not (row.other and row.origins and _may_be_the_bases(entry, case))
            and not (row.declared and (entry.no_deps or (not row.through and row.other in unpinned_in(case))))
            and not any(_is_kept_out_of(name, bounds, case) for name, bounds in row.through.items())
        ):
            yield row


def _is_kept_out_of(name: str, bounds: str, case: Case) -> bool:
    """Whether the matrix asks for that package, in no such version."""
    asked = bounds_by_name(case).get(canonicalize_name(name))
    return asked is not None and not accepts_any(asked[0], bounds)


def _may_be_the_bases(entry: Listed, case: Case) -> bool:
    return case.on.plan.brought and not entry.builds and not entry.source.exact


def _own(what: str, case: Case) -> tuple[str | None, tuple[str, ...]]:
    """The image's version of it, and the settings that decide that."""
    on = case.on
    by_base = () if on.request.base else on.toolkit_keys
    of_torch = by_base if on.plan.brought else ("torch",)
    if what == "torch":
        return (NEWEST if on.request.nightly else on.versions.get("torch")), of_torch
    if what == "triton":
        return triton_of(case), of_torch
    if what == "cuda":
        return torch_cuda(on.plan), by_base if on.plan.brought else (*on.wheel_keys, "torch")
    if what == "nvcc":
        return (compiler_of(on).version if on.plan.stack.accelerator == "cuda" else None), by_base
    if what == "python":
        return on.versions.get("python"), by_base if on.plan.furnished else ("python",)
    if what == "gcc":
        return gcc_of(case), ("os",) if by_base and not on.plan.furnished else by_base
    if what == "nccl":
        return (on.plan.row.get("nccl") if on.plan.brought and on.plan.row else None), by_base
    if what == "cudnn":
        old = re.search(r"-cudnn8\b", on.request.base or on.plan.stack.base)
        return "8" if old and on.catalog.limited("torch-brings-cudnn-8", on.versions.get("torch")) else None, by_base
    return on.versions.get(what), by_base


def _named(entry: Listed) -> str:
    source, text = entry.source, shown(entry.text)
    if source.origin == "index" and source.version != NEWEST and source.version not in text:
        return f"{text}, which is {source.version},"
    return text if source.origin in ("index", "path") else f"{source.name} from {text}"


def _flaw(
    entry: Listed, row: PackageNeed, case: Case, fault: str, vary: tuple[str, ...] = (), sure: bool = True
) -> Flaw:
    advice = filled(row.advice, version=entry.source.version)
    flaw = Flaw(row.severity, entry.key, f"{_named(entry)} {fault}", row.symptom, advice, row.source, vary=vary)  # type: ignore[arg-type]
    if row.severity != "error":
        return flaw
    if row.building and entry.altered:
        return flaw._replace(severity="note", advice="the entry's `patches` or `prepare` must mend that", vary=())
    # The index may be one's own, and the wheelhouse may have it ready.
    ready = row.building and entry.source.origin == "index" and case.asked.own_wheels and row.other != TARGETS
    return error(entry.key, flaw.cause, row.symptom, advice, row, vary=vary, sure=sure and not ready)


def unmet(entry: Listed, others: Sequence[Listed], case: Case) -> Iterator[Flaw]:
    """Their advice is a clause, to be joined with others."""
    for row in _rows(entry, case):
        if not row.other:
            yield _flaw(entry, row, case, row.fault or "is known to fail")
        elif row.other in _OF_THE_IMAGE:
            yield from _of_the_image(entry, row, case)
        for other in (other for other in others if other.source.name == row.other):
            version = other.source.version
            if row.through and (other.no_deps or _may_be_the_bases(other, case)):
                continue
            if not row.needs:
                yield _flaw(entry, row, case, f"does not go with {shown(other.text)}")
            elif version != NEWEST and not accepts(SpecifierSet(row.needs), version):
                flaw = _flaw(entry, row, case, f"needs {row.other}{row.needs}, and the image gets {version}")
                yield flaw._replace(advice=flaw.advice or f"ask for {row.other}{row.needs}")


def _of_the_image(entry: Listed, row: PackageNeed, case: Case) -> Iterator[Flaw]:
    own, vary = _own(row.other, case)
    if own and not within(own, row.among):
        return
    what, needs = _SPELT.get(row.other, f"{row.other} "), row.needs
    if row.same_as_torch:
        built = torch_cuda(case.on.plan)
        if own and built and series(own) != built:
            fault = f"needs the nvcc of torch's CUDA {built}, and the base has {own}"
            yield _flaw(entry, row, case, fault, (*dict.fromkeys((*vary, *_own("cuda", case)[1])),))
    elif not own:
        if row.other == "cudnn":
            flaw = _flaw(entry, row, case, f"needs {what}{needs}, and the catalog does not know the image's")
            yield Flaw("note", entry.key, flaw.cause, row.symptom, source=row.source)
    elif not (met := accepts(SpecifierSet(needs), own) if row.declared else holds(own, needs)):
        has = "a nightly" if own == NEWEST else public(own)
        fault = f"needs {what}{needs}, and the image has {has}"
        yield _flaw(entry, row, case, fault, vary, sure=met is False and own != NEWEST)


def unserved(entry: Listed, case: Case) -> Iterator[Flaw]:
    """One flaw for all the GPUs that it cannot run on."""
    on = case.on
    names = targets(on.request.gpus, on.plan.stack.vendor, on.catalog)
    env = dict(word.split("=", 1) for word in entry.words if "=" in word)
    recipe = laid_over(entry.source, on.plan.stack.accelerator, env, on.catalog)
    # Whoever built a wheel, or runs an index, may have chosen other targets.
    theirs = entry.source.origin == "wheel" or on.plan.stack.accelerator not in ("cuda", "rocm")
    least = min(recipe.archs, key=lambda arch: (len(arch), arch), default="")
    lost = [arch for arch in names if not recipe.serving(arch) and not (theirs and not _is_older(arch, least))]
    if lost and not entry.altered:
        cause = f"{_named(entry)} has no kernels for {listing(names[arch] for arch in lost)}"
        source = on.catalog.recipes.get(recipe.name)
        cause += f": it is built for {listing(recipe.archs)}"
        yield error("gpus", cause, NO_KERNEL, "leave that GPU out", source or "its recipe")
    for row in (row for row in _rows(entry, case) if row.other == GPU):
        if old := [name for arch, name in names.items() if not within(arch, row.needs)]:
            flaw = _flaw(entry, row, case, f"needs compute capability {row.needs}, which {listing(old)} lacks")
            yield flaw._replace(key="gpus", advice=", or ".join(filter(None, ("leave that GPU out", flaw.advice))))


def _is_older(arch: str, least: str) -> bool:
    return arch[:1].isdigit() and least[:1].isdigit() and within(arch, f"<{series(least)}")


def untargeted(entry: Listed, case: Case) -> Iterator[Flaw]:
    for row in _rows(entry, case) if not case.on.request.gpus else ():
        if row.other == TARGETS:
            yield _flaw(entry, row, case, "needs a target, and `gpus` is not set")
