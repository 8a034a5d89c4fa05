"""Judges settings in memory, without a matrix file."""

from dataclasses import replace
from pathlib import Path

import yaml

from imagegen.catalog import load_catalog
from imagegen.common.errors import Location
from imagegen.families import resolve
from imagegen.matrix.layers import adapter
from imagegen.model import job
from imagegen.model.image import Image, MatrixFile, Wanted
from imagegen.rules import judge

FILE = MatrixFile("m", Path("m.yaml"), Path())


def written(settings):
    """Text is the inside of a YAML mapping."""
    return yaml.load(f"{{{settings}}}", yaml.CBaseLoader) if isinstance(settings, str) else settings


def judged(settings, *facts):
    catalog, settings = load_catalog(facts), adapter().validate_python(written(settings))
    where = Location("m.yaml")
    image = Image(
        id="m",
        refs=("m:1",),
        matrix=FILE,
        cell={},
        settings=settings,
        stack=resolve(settings, catalog),
        where=lambda key: where,
        wanted=tuple(
            Wanted(text, key, where) for key in ("pip", "overrides", "extensions") for text in getattr(settings, key)
        ),
        tools=(*settings.tools, *job.launcher_tools(settings.run)),
    )
    return replace(image, findings=judge(image, catalog))


def changed(settings, change):
    """The settings with one of a finding's `changes` applied."""
    result = dict(written(settings))
    for key, value in change.items():
        section, _, name = key.rpartition(".")
        table = result
        if section:
            table = result[section] = dict(result.get(section, {}))
        table.pop(name, None)
        if value is not None:
            table[name] = value
    return result
