"""The commands that need no engine: check and render."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from imagegen.cli.findings import check_document, print_findings
from imagegen.cli.options import HERE, Json, MatrixFiles, Only, Out, Overrides, checked
from imagegen.cli.terminal import counted, terminal
from imagegen.textfile import shown

if TYPE_CHECKING:
    from imagegen.matrix.loader import Matrix

_MOST_FILES = 40


def _refused(matrices: Sequence[Matrix]) -> bool:
    return any(image.verdict == "incompatible" and not image.skipped for matrix in matrices for image in matrix.images)


def usable(files: Sequence[str] | None, only: Sequence[str] | None, overrides: Sequence[str] | None) -> list[Matrix]:
    """For commands that go on from a check: says what it found, and ends the run if an image is refused."""
    matrices = checked(files, only, overrides)
    print_findings(matrices, notes=False)
    if _refused(matrices):
        document = check_document(matrices)
        for image in document["images"]:
            refused = image["verdict"] == "incompatible" and not image["skipped"]
            image.update(status="failed" if refused else "skipped", seconds=0.0, size=None)
        terminal.document(document)
        terminal.say("Nothing was written. `allow` overrules a rule, and `on_incompatible: skip` drops such images.")
        raise typer.Exit(1)
    return matrices


def check(files: MatrixFiles = None, only: Only = None, overrides: Overrides = None, as_json: Json = False) -> None:
    """Expand and judge the matrix. Needs no engine and no network."""
    matrices = checked(files, only, overrides)
    if as_json:
        terminal.document(check_document(matrices))
    else:
        from imagegen.cli.grid import print_grid

        for matrix in matrices:
            print_grid(terminal.console, matrix.images)
            terminal.say()
            print_findings([matrix])
        verdicts = Counter("skipped" if image.skipped else image.verdict for m in matrices for image in m.images)
        parts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items())
        terminal.say(f"{counted(verdicts.total(), 'image')}: {parts}")
    raise typer.Exit(int(_refused(matrices)))


def render(
    files: MatrixFiles = None,
    only: Only = None,
    overrides: Overrides = None,
    out: Out = HERE,
    check_only: Annotated[bool, typer.Option("--check", help="Write nothing, and fail if a file is stale.")] = False,
    as_json: Json = False,
) -> None:
    """Write the Dockerfiles, compose files and bake file."""
    from imagegen import api

    matrices = usable(files, only, overrides)
    changes = api.render(matrices, out, check_only=check_only)
    if as_json:
        paths = {name: [shown(path) for path in paths] for name, paths in vars(changes).items()}
        images = [{"id": image.id, "ref": image.ref, "skipped": image.skipped} for m in matrices for image in m.images]
        terminal.document({"images": images, **paths})
    verbs = ("stale", "left over") if check_only else ("wrote", "removed")
    for verb, changed in zip(verbs, (changes.written, changes.removed), strict=True):
        own_source = [path for path in changed if "_imagegen" in path.parts]
        others = [path for path in changed if "_imagegen" not in path.parts]
        for path in others[:_MOST_FILES]:
            terminal.say(f"{verb} {shown(path)}")
        if len(others) > _MOST_FILES:
            terminal.say(f"{verb} {counted(len(others) - _MOST_FILES, 'more file')}")
        if own_source:
            terminal.say(f"{verb} {counted(len(own_source), 'file')} in dockerfiles/_imagegen")
    if not changes.stale:
        terminal.say(f"{counted(len(changes.unchanged), 'file')} up to date")
    elif check_only:
        terminal.say("Run `imagegen render`, and commit the result.")
        raise typer.Exit(1)
