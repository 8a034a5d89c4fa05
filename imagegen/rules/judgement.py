"""Runs the rules on an image, applies `allow`, and adds the versions that would do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from imagegen import job
from imagegen.catalog import Catalog
from imagegen.errors import SettingError, did_you_mean
from imagegen.families.request import read
from imagegen.families.stacks import plan_with
from imagegen.image import Finding, Image
from imagegen.rules import table
from imagegen.rules.fixes import Change, Subject, search
from imagegen.rules.rule import Additions, Case, Flaw, Foundation

Named = tuple[str, Flaw]
_SWITCHES = {"DS_SKIP_CUDA_CHECK"}


def judge(image: Image, catalog: Catalog) -> tuple[Finding, ...]:
    """Every finding on the image, errors first. Raises SettingError if `allow` names no rule."""
    settings = image.settings
    allow = _allowed(settings.allow)
    request, ops = read(settings, catalog)
    named = [*settings.env, *settings.build.args]
    asked = Additions(
        settings.deepspeed,
        ops,
        settings.cpu_target,
        tuple((wanted.text, wanted.key) for wanted in image.wanted),
        settings.unpin,
        frozenset({*_SWITCHES, *(op.needs_env for op in catalog.ops.values())}.intersection(named) if named else ()),
        bool(settings.build.wheelhouse or settings.build.torch_index),
        settings.run.launcher,
        job.node_count(settings.run) > 1,
    )
    findings = judge_versions(Subject(request, asked, allow, catalog))
    others = [_finding(name, flaw, allow) for name, rule in table.SETTING_RULES for flaw in rule(image, catalog)]
    if not others:
        return findings
    everything = sorted((*findings, *others), key=_weight)
    # `changes` is a promise that the whole check passes, which one fix of several cannot make.
    if sum(finding.severity == "error" for finding in everything) > 1 and any(f.severity == "error" for f in others):
        return tuple(replace(finding, changes=()) for finding in everything)
    failed = any(finding.severity == "error" for finding in others)
    return tuple(replace(f, changes=()) if failed and f.severity != "error" else f for f in everything)


@lru_cache(maxsize=256)
def _allowed(names: tuple[str, ...]) -> frozenset[str]:
    allow = frozenset(name.replace("_", "-") for name in names)
    if wrong := sorted(allow - table.ABOUT.keys()):
        raise SettingError(("allow", f"{name!r} is not a rule.{did_you_mean(name, table.ABOUT)}") for name in wrong)
    return allow


@lru_cache(maxsize=8192)
def judge_versions(subject: Subject) -> tuple[Finding, ...]:
    flaws = list(_flaws(subject))
    failed = any(flaw.severity == "error" and name not in subject.allow for name, flaw in flaws)
    findings = []
    for name, flaw in flaws:
        if name in subject.allow or flaw.severity == "note":
            findings.append(_finding(name, flaw, subject.allow))
        elif flaw.severity == "error":
            findings.append(_with_fixes(name, flaw, subject))
        elif not (failed and name in table.SILENCED_BY_ERRORS):
            findings.append(_finding(name, flaw, subject.allow) if failed else _with_fixes(name, flaw, subject))
    return tuple(sorted(findings, key=_weight))


def _weight(finding: Finding) -> int:
    return ("error", "warning", "note").index(finding.severity)


def _case(subject: Subject) -> Case:
    plan, release = plan_with(subject.request, subject.asked.deepspeed, subject.catalog)
    return Case(Foundation(subject.request, plan, subject.catalog), subject.asked, release)


@lru_cache(maxsize=8192)
def _foundation_flaws(on: Foundation) -> tuple[Named, ...]:
    rules = (*table.BASE_RULES, *table.VENDOR_RULES.get(on.plan.stack.vendor, ()))
    return tuple((name, flaw) for name, rule in rules for flaw in rule(on))


def _flaws(subject: Subject) -> Iterator[Named]:
    case = _case(subject)
    yield from _foundation_flaws(case.on)
    if case.asked != Additions():
        for name, rule in table.CASE_RULES:
            for flaw in rule(case):
                yield name, flaw


@lru_cache(maxsize=65536)
def remarks(subject: Subject) -> frozenset[str] | None:
    """None if the subject is incompatible. Otherwise the rules that warn, and "?" if the verdict is `unknown`."""
    found: set[str] = set()
    for name, flaw in _flaws(subject):
        if flaw.severity == "note" or name in subject.allow:
            continue
        if flaw.severity == "error":
            return None
        found.update((name, "?") if flaw.unknown else (name,))
    return frozenset(found)


def _with_fixes(name: str, flaw: Flaw, subject: Subject) -> Finding:
    found: list[Change] = []
    if flaw.vary:
        case = _case(subject)
        current = {**case.on.versions, **({"deepspeed": case.release.version} if case.release else {})}

        def search_without(*unwanted: str) -> list[Change]:
            return search(
                subject, flaw.vary, current, lambda s: (r := remarks(s)) is not None and r.isdisjoint(unwanted)
            )

        found = search_without(name, "?") or (search_without(name) if flaw.severity == "error" else [])
    stated = [change for change in flaw.changes if remarks(subject.changed(change)) is not None]
    finding = _finding(name, flaw, subject.allow)
    options = [" with ".join(f"{key} {value}" for key, value in change.items()) for change in found]
    if options:
        fix = f"Use {', or '.join(options)}. {flaw.advice}".strip()
    else:
        fix = finding.fix
    return replace(finding, fix=fix, changes=(*found, *stated))


def _finding(name: str, flaw: Flaw, allow: frozenset[str]) -> Finding:
    message = f"{flaw.cause}\n{flaw.symptom}" if flaw.symptom else flaw.cause
    if name in allow:
        return Finding(name, "note", message, "Overruled by `allow`.", flaw.source, flaw.key)
    advice = flaw.advice
    if flaw.vary and flaw.severity != "note" and (not advice or advice.startswith("Or ")):
        advice = f"Change {' or '.join(f'`{key}`' for key in flaw.vary)}: `imagegen catalog` shows what fits. {advice}"
    return Finding(name, flaw.severity, message, advice.strip(), flaw.source, flaw.key, flaw.unknown, flaw.changes)
