"""Finds everything that is wrong with a facts file, each fault with its line."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from imagegen.catalog.facts import ROCM_TAG, Fact
from imagegen.catalog.load import FORMAT, SHARED, formats, kinds
from imagegen.catalog.versions import BOUND, order
from imagegen.common.errors import Problem, did_you_mean
from imagegen.common.yamlfile import Document, KeyPath

_VERSION = r"\d{1,9}(\.\d{1,9})*([.+-]?[A-Za-z][\w.+]*|\+[\w.]+)?"
_SCALARS = {
    "Text": (r"[^\x00-\x1f\x7f-\x9f\u2028\u2029]*", "one line of text"),
    "Name": (r"[a-z0-9][a-z0-9_.+-]*", "a plain name in lower case"),
    "Ver": (_VERSION, "a version such as 2.7.1"),
    "Versions": (rf"{_VERSION}( +{_VERSION})*", "one or more versions, with spaces between them"),
    "Series": (r"\d{1,9}\.\d{1,9}", "a version of two numbers"),
    "Number": (r"-?\d{1,9}", "a whole number"),
    "Range": (rf"{BOUND}(, ?{BOUND})*", "a range such as '>=1.5,<2.0'"),
    "Flag": (r"(?i:true|false)", "true or false"),
    "Platform": (r"linux/(amd64|arm64)", "linux/amd64 or linux/arm64"),
    "Url": (r"[a-z][a-z0-9+]*://[^\s@]+", "a URL without credentials"),
    "Image": (r"\w[\w.:/@-]*", "an image reference"),
    "RocmTag": (ROCM_TAG, "a tag such as rocm7.2_ubuntu24.04_py3.12_pytorch_release_2.9.1"),
    "evidence": (r"primary|secondary|unverified", "primary, secondary or unverified"),
    "os": (r"[a-z][a-z0-9_.+-]*", "a distribution such as ubuntu22.04"),
    "archs": (r"\d{1,2}\.\d[af]?|gfx[0-9a-f]+", "an architecture such as 9.0 or gfx942"),
    "variable": (r"[A-Z_][A-Z0-9_]*", "a variable's name"),
    "Variable": (r"[A-Za-z_]\w*", "a variable's name"),
    "threads": (r"([A-Za-z_]\w*)?", "a variable's name"),
    "imports": (r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", "a module's name"),
    "build_requires": (r"[A-Za-z0-9][ -~]*", "a requirement"),
    "origins": (r"index|git|path|sdist", "index, git, path or sdist"),
    "accelerator": (r"cpu|cuda|rocm|npu", "cpu, cuda, rocm or npu"),
    "where": (r"cpu|cuda|rocm|npu|ngc|stock", "cpu, cuda, rocm, npu, ngc or stock"),
    "severity": (r"error|warning|note", "error, warning or note"),
    "gb_per_job": (r"[1-9]\d{0,3}", "a whole number of gigabytes"),
    "base": (r"[\w{][\w.:/@{}-]*", "an image reference, with {names} for its parts"),
}
_ITEMS = {"Words": "Text", "Vers": "Ver", "Span": "Series", "Numbers": "Number", "Ranges": "Range", "Urls": "Url"}
_VALUES = {
    "Pairs": "Text",
    "Variables": "Text",
    "NumberPairs": "Number",
    "VersionPairs": "Versions",
    "RangePairs": "Range",
}
Faults = Iterator[tuple[KeyPath, str]]


def problems_in(document: Document, known: Mapping[str, Mapping[str, Fact]]) -> list[Problem]:
    """`known` holds the rows so far: a correction to one of them need not repeat its required fields."""
    return [
        Problem(document.where(*path), f"{' > '.join(map(str, path))}: {message}" if path else message)
        for path, message in _file(document.data, known)
    ]


def is_valid(value: str, form: str) -> bool:
    return not any(_value((), value, form))


def _file(data: Any, known: Mapping[str, Mapping[str, Fact]]) -> Faults:
    if data is None:
        return
    if not isinstance(data, dict):
        yield (), "is not a facts file, which is a mapping of tables."
    elif data.get("version", FORMAT) != FORMAT:
        yield (
            ("version",),
            f"this imagegen reads format {FORMAT} of facts files. A newer format needs a newer imagegen.",
        )
    else:
        archs = [arch for name, rows in known.items() if name.endswith("_gpus") for arch in rows]
        for name, rows in data.items():
            if name == "sources":
                yield from _value((name,), rows or {}, "Pairs")
            elif name in kinds():
                yield from _table(name, rows, known[name], archs)
            elif name != "version":
                yield (name,), f"there is no such table.{did_you_mean(name, [*kinds(), 'version', 'sources'])}"


def _table(name: str, rows: Any, known: Mapping[str, Fact], archs: list[str]) -> Faults:
    """`archs` are the listed architectures, which are valid however their vendor spells them."""
    kind, key_format = kinds()[name]
    forms, required = formats(kind), [field for field in kind.__annotations__ if not hasattr(kind, field)]
    if not isinstance(rows, dict | None):
        yield (name,), "a table is a mapping from each row's key to its fields."
        return
    for key, row in (rows or {}).items():
        path = (name, key)
        if key in SHARED:
            yield from _field(path, row, forms)
        elif not isinstance(row, dict | None):
            yield path, f"a row is a mapping of fields, such as {{{next(iter(forms))}: …}}."
        else:
            yield from _value(path, key, key_format)
            if name in ("families", "limits", "devices", "frameworks") and key not in known:
                yield path, f"only known rows of this table can be corrected.{did_you_mean(key, known)}"
                continue
            for field, value in (row or {}).items():
                if field == "archs" and forms.get(field) == "Words":
                    value = [arch for arch in (value if isinstance(value, list) else [value]) if arch not in archs]
                counts = field == "value" and getattr(known.get(key), "value", "").isdigit()
                yield from _field((*path, field), value, {field: "Number"} if counts else forms)
            if key not in known and (missing := [f for f in required if f not in (row or {})]):
                yield path, f"a new row needs {' and '.join(missing)}."


def _field(path: KeyPath, value: Any, forms: Mapping[str, str]) -> Faults:
    field = str(path[-1])
    if field not in forms:
        yield path, f"there is no such field.{did_you_mean(field, forms)}"
    elif field == "unverified" and str(value).lower() in ("true", "false"):
        yield path, "lists the fields that are in doubt. For a whole row write `evidence: unverified`."
    else:
        yield from _value(path, value, "Words" if field == "source" else forms[field], field.removeprefix("bare_"))


def _value(path: KeyPath, value: Any, form: str, field: str = "") -> Faults:
    if form in _VALUES:
        if not isinstance(value, dict):
            yield path, "must be a mapping."
            return
        for key, item in value.items():
            yield from _value((*path, key), key, "Variable" if form == "Variables" else "Text")
            yield from _value((*path, key), item, _VALUES[form])
    elif form in _ITEMS:
        items = value if isinstance(value, list) else [value]
        faults = [fault for item in items for fault in _value(path, item, _ITEMS[form], field)]
        yield from faults
        if form in ("Span", "Numbers") and not faults:
            ends = [order(item) if form == "Span" else int(item) for item in items]
            if len(ends) != 2 or ends != sorted(ends):
                yield path, "must be two values, the lowest and the highest."
        elif not items and field in ("os", "releases"):
            yield path, "is empty."
    else:
        pattern, meaning = _SCALARS.get(field) or _SCALARS[form]
        if not isinstance(value, str):
            yield path, f"must be {meaning}."
        elif not re.fullmatch(pattern, value, re.ASCII):
            yield path, f"is not {meaning}." if form == "Url" else f"{value[:60]!r} is not {meaning}."
