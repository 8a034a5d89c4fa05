import re

from hypothesis import given
from hypothesis import strategies as st

from imagegen import api
from imagegen.matrix import layers, naming
from imagegen.matrix.expand import Choice
from support.matrices import images, problems

NGC = """
    family: ngc
    matrix:
      ngc: [24.07, 25.06]
      deepspeed: [0.16.9, 0.19.8]
"""


def ids(found):
    return [image.id for image in found]


def test_product_exclude_and_include(project):
    text = NGC + "    exclude: [{ngc: 24.07-py3, deepspeed: v0.19.8}]\n    include: [{deepspeed: master, ngc: 24.07}]\n"
    found = images(project, text)
    assert ids(found) == ["m-24_07-0_16_9", "m-25_06-0_16_9", "m-25_06-0_19_8", "m-24_07-master"]
    assert found[0].ref == "m:24.07-0.16.9"


def test_a_file_without_axes_is_one_image_and_one_with_only_includes_has_no_more(project):
    assert [(image.id, image.ref) for image in images(project, "family: cpu")] == [("m", "m:latest")]
    assert ids(images(project, "include: [{family: cpu}, {family: ngc}]")) == ["m-cpu", "m-ngc"]


def test_an_exclude_that_matches_nothing_is_a_warning(project):
    matrix = api.check(project.write("m.yaml", NGC + "    exclude:\n      - {ngc: 25.06}\n      - {ngc: 23.01}\n"))
    assert len(matrix.images) == 2
    assert list(map(str, matrix.warnings)) == ["m.yaml:7  this exclude entry matches no image."]


def test_an_axis_of_mappings_moves_several_settings(project):
    stack = [{"torch": "2.7.1", "cuda": "12.6"}, {"name": "new", "torch": "2.9.1", "cuda": "13.0", "run": {"nodes": 2}}]
    old, new = images(project, {"family": "cuda", "matrix": {"stack": stack}})
    assert (old.id, new.id) == ("m-2_7_1-12_6", "m-new")
    assert (new.settings.cuda, new.settings.run.nodes) == ("13.0", 2)
    for entry in ({"stack": "new"}, {"cuda": "13.0"}, {"stack": {"torch": "2.9.1"}}, {"run": {"nodes": 2}}):
        assert ids(images(project, {"family": "cuda", "matrix": {"stack": stack}, "exclude": [entry]})) == [old.id]


def test_cells_that_differ_only_in_run_share_an_image_with_the_tools_of_both(project):
    jobs = [{"run": {"nodes": 2}}, {"run": {"nodes": 2, "launcher": "mpirun"}}]
    first, second = images(project, {"family": "cpu", "matrix": {"job": jobs}})
    assert first.id != second.id
    assert first.refs == second.refs == ("m:latest",)
    assert first.tools == second.tools == ("ssh", "mpi")


def test_a_null_value_on_an_axis_means_the_default(project):
    without, with_it = images(project, "family: cpu\ndeepspeed: 0.16.9\nmatrix: {deepspeed: [~, 0.19.8]}")
    assert (without.id, without.settings.deepspeed, with_it.settings.deepspeed) == ("m-none", None, "0.19.8")


def test_the_later_wins_mappings_merge_and_lists_replace(project):
    project.write(
        "pyproject.toml",
        """
        [tool.imagegen]
        python = 3.10
        pip = ["a"]
        env = {P = "project", T = "project", C = "project", S = "project"}
        [tool.imagegen.run]
        nodes = 2
        """,
    )
    matrix = {
        "family": "cpu",
        "pip": ["b"],
        "env": {"T": "top", "C": "top", "S": "top"},
        "matrix": {"env": [{"C": "cell", "S": "cell"}]},
        "run": {"shm": "1g"},
    }
    [image] = images(project, matrix, name="deep/m.yaml", overrides=["env.S=set", "run.parallel.tensor=2"])
    settings = image.settings
    assert settings.env == {"P": "project", "T": "top", "C": "cell", "S": "set"}
    assert (settings.python, settings.pip) == ("3.10", ("b",))
    assert (settings.run.nodes, settings.run.shm, settings.run.parallel.tensor) == (2, str(1 << 30), 2)
    assert str(image.where("run.nodes")) == "pyproject.toml:6"


def test_set_collapses_an_axis(project):
    assert ids(images(project, NGC, overrides=["ngc=24.10"])) == ["m-24_10-0_16_9", "m-24_10-0_19_8"]


def test_only(project):
    assert len(images(project, NGC, only=["ngc=24.07-py3"])) == 2
    assert len(images(project, NGC, only=["ngc=24.07", "ngc=25.06", "deepspeed=0.16.9"])) == 2
    assert len(images(project, NGC, only=["python=3.12"])) == 2
    assert ids(images(project, NGC, only=["id=m-25_06-0_19_8"])) == ["m-25_06-0_19_8"]
    assert "Did you mean 24.07" in problems(project, NGC, only=["ngc=24.08"])[0]
    assert "Did you mean deepspeed" in problems(project, NGC, only=["deepsped=1"])[0]


def test_ids_do_not_depend_on_other_cells(project):
    before = images(project, {"family": "cpu", "matrix": {"pip": [["a>=1"]]}})
    after = images(project, {"family": "cpu", "matrix": {"pip": [["a<=1"], ["a>=1"], ["a==1"]]}})
    assert (after[1].id, after[1].ref) == (before[0].id, before[0].ref)
    assert len(set(ids(after))) == 3


@given(st.lists(st.tuples(*[st.text("aA1._- /é", min_size=1, max_size=70)] * 2), min_size=2, max_size=30, unique=True))
def test_different_values_get_different_valid_ids(pairs):
    def words(key, value):
        return naming.words(Choice(key, layers.Layer({key: value}, None)), {})

    found = {naming.cell_id("m", [words("base", first), words("workdir", second)]) for first, second in pairs}
    assert len(found) == len(pairs)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,47}", name) for name in found)


def test_tag_patterns_and_lists(project):
    matrix = {
        "family": "ngc",
        "ngc": "24.07",
        "deepspeed": "fix/x",
        "image": ["a/b", "c.io/d"],
        "tag": ["{ngc}-ds{deepspeed}", "py{python}"],
    }
    [image] = images(project, matrix)
    assert image.refs == ("a/b:24.07-dsfix-x", "a/b:py3.10", "c.io/d:24.07-dsfix-x", "c.io/d:py3.10")


def test_other_spellings_give_the_clean_result(project):
    def summary(text):
        return [(i.id, i.refs, i.stack, i.settings.run, i.verdict) for i in images(project, text)]

    clean = """
        family: cuda
        matrix: {cuda: ["12.4"], deepspeed: ["0.16.9"], gpus: [[A100]], ops: [[fused_adam]]}
        torch: "2.5.1"
        run: {shm: 128gb, env: {A: "1"}}
    """
    assert summary(clean) == summary("""
        x-run: &run {env: [A=1]}
        family: CUDA
        matrix: {cuda: cu124, deepspeed: [v0.16.9], gpus: [a100], ops: [FusedAdam]}
        torch: 2.5.1
        run: {<<: *run, shm: 128 GiB}
    """)
