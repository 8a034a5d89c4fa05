"""`imagegen catalog`, and the grid that `check` draws."""

import io

import pytest
from rich.console import Console

from imagegen import api
from imagegen.cli.grid import print_grid


def test_finding_what_fits(project):
    images = project.json("catalog", "--gpu", "B200", "--torch", "2.7")["images"]
    found = {(i["settings"]["family"], i["settings"]["cuda"][:4], i["verdict"]) for i in images}
    assert found == {("cuda", "12.8", "ok"), ("ngc", "12.8", "ok"), ("ngc", "12.9", "ok")}


def test_when_nothing_fits_it_says_why(project):
    assert "does not support ROCm" in project.run("catalog", "--gpu", "MI300X", "--op", "gds").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--gpu", "MI30X"], "MI300X"), (["--torch", "new"], "--torch"), (["show", "gpus"], "amd_gpus")],
)
def test_bad_input(project, arguments, words):
    assert words in project.run("catalog", *arguments, code=2).stderr


def test_the_projects_facts_are_listed_and_checked(project):
    project.write("imagegen-facts.yaml", "ngc: {27.01: {python: 3.14, cuda: 13.3, torch: 2.16.0a0}}")
    assert "ngc 23.01 to 27.01" in project.run("catalog").stdout
    project.write("imagegen-facts.yaml", "ngc:\n  27.01: {python: new}")
    project.write("m.yaml", "family: ngc")
    assert project.run("check", "-m", "m.yaml", code=2).stderr.startswith("imagegen-facts.yaml:2 ")


@pytest.mark.engine
def test_learning_a_base(project, tiny_base):
    facts = project.json("catalog", "learn", tiny_base)["facts"]
    assert (facts["os"], facts["python"], facts["torch"][:6]) == ("debian12", "3.11", "2.13.0")
    project.write("m.yaml", {"family": "ngc", "base": tiny_base})
    [image] = project.json("check", "-m", "m.yaml")["images"]
    assert (image["verdict"], image["settings"]["torch"]) == ("ok", facts["torch"])
    before = (project / "imagegen-facts.yaml").read_text()
    assert "has no image" in project.run("catalog", "learn", "imagegen-test/absent:1", code=3).stderr
    assert (project / "imagegen-facts.yaml").read_text() == before


def grid(project, matrix, width=100):
    console = Console(file=io.StringIO(), width=width)
    print_grid(console, api.check(project.write("m.yaml", {"family": "ngc", **matrix})).images)
    return console.file.getvalue().splitlines()


def test_grid_of_one_image_and_of_one_axis(project):
    assert grid(project, {}) == ["m  ok"]
    assert grid(project, {"matrix": {"ngc": ["24.07", "28.03"]}}) == ["ngc=24.07  ok", "ngc=28.03  unknown"]


def test_grid_of_two_axes(project):
    matrix = {
        "matrix": {"ngc": ["24.07", "25.08"], "gpus": ["V100", "B200"]},
        "exclude": [{"ngc": "25.08", "gpus": "V100"}],
        "include": [{"ngc": "28.03"}],
    }
    assert grid(project, matrix) == [
        "m: gpus across",
        "ngc    V100  B200",
        "24.07  ok    incompatible",
        "25.08  -     ok",
        "ngc=28.03  unknown",
    ]


def test_a_wide_grid_stays_within_the_terminal(project):
    axes = {"gpus": ["V100", "B200"], "driver": ["535", "580"], "ngc": [f"24.{month:02}" for month in range(1, 13)]}
    lines = grid(project, {"matrix": axes, "on_incompatible": "skip"}, width=64)
    assert max(map(len, lines)) <= 64
    marks = [word for line in lines[:-1] for word in line.split() if word in ("+", "s")]
    assert (marks.count("+"), marks.count("s")) == (24, 24)
