"""Which packages get a stage of their own, and what each one's key depends on."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

from imagegen import api
from imagegen.building.contents import Contents
from imagegen.building.decide import Planned
from imagegen.building.fingerprint import fingerprint_of
from imagegen.building.request import Filled
from imagegen.ci.jobs import jobs_for
from imagegen.host.access import Access
from imagegen.render.dockerfile import dockerfile
from imagegen.stages.inputs import inputs_of
from imagegen.stages.layout import Layout
from imagegen.stages.planner import build_plan
from support.matrices import problems

ENTRIES = ["flash-attn==2.8.3", {"spec": "mapped"}, {"path": "kernels"}, "plain", "./src/local"]
ENTRIES += [{"spec": "late", "after": "kernels", "patches": "late.patch"}]
MATRIX = {"family": "cuda", "cuda": "12.8", "torch": "2.8.0", "gpus": "H100", "copy": "src:src", "extensions": ENTRIES}
ALL = {"flash-attn", "mapped", "kernels", "plain", "local", "late"}


@pytest.fixture
def planned(project):
    for name in ("kernels/setup.py", "src/local/setup.py", "src/train.py", "late.patch"):
        project.write(name, "")

    def plan(name="m", **settings):
        [image] = api.load(project.write(f"{name}.yaml", {**MATRIX, **settings})).images
        stages = build_plan(image, inputs_of(image, Layout(project.folder)), "")
        filled = Filled(image, stages, {}, Access({}, (), False, ()))
        return Planned(image, "build", (), filled=filled, fingerprint=fingerprint_of(filled, (), Contents()))

    return plan


def changed(before, after):
    return {name[6:] for name, key in before.wheel_keys.items() if after.wheel_keys[name] != key}


@pytest.mark.parametrize(
    ("change", "compiled"),
    [
        ({"name": "another-matrix", "image": "other", "build": {"jobs": 3}}, set()),
        ({"extensions": [*reversed(ENTRIES), "causal-conv1d"]}, set()),
        ({"pip": "einops"}, {"plain", "local"}),
        ({"os_packages": "htop"}, {"plain", "local"}),
        ({"env": {"HF_HOME": "/x"}}, {"plain", "local"}),
        ({"env": {"FLASH_ATTENTION_X": "$Y"}}, {"plain", "local", "flash-attn"}),
        ({"gpus": "A100"}, ALL),
        ({"torch": "2.7.1"}, ALL),
        ({"platform": "arm64"}, ALL),
        ("src/train.py", {"local"}),
        ("kernels/setup.py", {"kernels", "late"}),
        ("kernels/__pycache__/x.pyc", set()),
        ("late.patch", {"late"}),
    ],
)
def test_a_key_is_all_that_its_build_can_see(project, planned, change, compiled):
    before = planned()
    if isinstance(change, str):
        project.write(change, "# edited")
    assert changed(before, planned(**({} if isinstance(change, str) else change))) == compiled


def test_a_lock_that_waits_for_an_edit_of_pip_keeps_each_wheels_pin(project, planned):
    from imagegen.lock.keys import framework_key, packages_key

    image = planned().image
    keys = {"framework": framework_key(image), "packages": packages_key(image)}
    pins = {pin: {"images": "all", "sha256": ["a" * 64]} for pin in ("mapped==3", "six==1")}
    project.write("m.lock", {"version": 2, "images": {"m": keys}, "packages": pins})
    locked = planned()
    [stage] = (stage for stage in locked.filled.plan.stages if stage.name == "wheel-mapped")
    assert {"--pin=3", f"--sha256={'a' * 64}"} < set(stage.steps[-1].commands[-1])
    assert changed(locked, planned(pip="einops")) == {"plain", "local"}


def test_plan_says_which_wheels_are_compiled(planned):
    url = "https://h.example/{}-2.8.3+torch{{torch}}-{{python_tag}}-{{python_tag}}-linux_{{machine}}.whl"
    entries = [
        {"wheel": url.format("flash_attn")},
        {"wheel": url.format("ours")},
        "causal-conv1d==1.7.0",
        {"spec": "x"},
    ]
    wheels = planned(extensions=entries).as_json()["wheels"]
    assert [wheel["made"] for wheel in wheels] == ["compiled", "prebuilt", "compiled", "compiled"]
    assert ["no lock has the hash" in wheel["detail"] for wheel in wheels] == [True, False, True, False]


def test_each_missing_wheel_gets_a_job(planned):
    one, two = (planned(name, image="r.example/a", tag=name, extensions=ENTRIES[:3], pip=name) for name in "ab")
    there = f"r.example/a:cache-{one.wheel_tags['wheel-mapped']}"
    jobs, _ = jobs_for([one, two], share_ops=True, is_cached=there.__eq__)
    assert [job.ids for job in jobs] == [("a:wheel-flash-attn",), ("a:wheel-kernels",)]


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ("{path: absent}", "absent does not exist"),
        ("{spec: a, patches: absent.patch}", "absent.patch does not exist"),
        ("{spec: alpha}, {spec: b, after: alhpa}", "no entry is called so. Did you mean alpha?"),
        ("{spec: a, after: b}, {spec: b, after: a}", "goes round in a circle"),
        ("{wheel: 'a-1-{pyton_tag}-none-any.whl'}", "Did you mean python_tag"),
        ("{wheel: 'https://h.example/download'}", "does not end with the name of a wheel"),
        ("{wheel: 'w/a-1+{torch}-py3-none-any.whl'}", "does not exist"),
        ("{wheel: a-1-py3-none-any.whl, env: {A: b}}", "a wheel is built already"),
    ],
)
def test_a_wrong_entry_is_refused_at_its_line(project, entries, says):
    [problem] = problems(project, f"family: cpu\nextensions: [{entries}]")
    assert problem.startswith("m.yaml:2 ")
    assert says in problem


def test_the_benchmark_builds_as_a_stage_would(planned):
    bench = runpy.run_path(str(Path(__file__).parents[2] / "bench/extensions.py"))
    made = planned(extensions=["flash-attn==2.8.3", "causal-conv1d==1.7.0"])
    stages = {stage.name: stage for stage in made.filled.plan.stages}
    for name, (words, env) in bench["ORDERS"].items():
        *variables, run = stages[f"wheel-{name}"].steps
        given = {
            word for word in shlex.split(" ".join(run.commands[-1])) if re.match("--(?!name|requires|module)", word)
        }
        assert given == {*bench["COMMON"], *words}
        assert {step.name: step.value for step in variables if getattr(step, "keyword", "") == "ENV"} == env


@pytest.mark.parametrize(
    ("gpus", "keys", "is_cut"),
    [
        (["H100", "H200"], {}, True),
        (["H100", "A100"], {}, False),
        ("9.0+PTX", {}, False),
        ("H100", {"env": {"TORCH_CUDA_ARCH_LIST": "8.0;9.0"}}, False),
        ("H100", {"patches": "late.patch"}, False),
    ],
)
def test_other_gpus_kernels_are_cut_only_from_a_release_that_can_run_on_no_other(planned, gpus, keys, is_cut):
    made = planned(gpus=gpus, extensions=[{"spec": "flash-attn==2.8.3", **keys}])
    assert ("if constexpr" in dockerfile(made.filled.plan)) == is_cut


@pytest.mark.parametrize("in_entry", [False, True])
@pytest.mark.parametrize(
    ("env", "is_cut"),
    [
        ({"NVCC_APPEND_FLAGS": "-gencode arch=compute_80,code=sm_80"}, False),
        ({"NVCC_APPEND_FLAGS": "-O3 --generate-code=arch=compute_90,code=compute_90"}, False),
        ({"NVCC_PREPEND_FLAGS": "--gpu-architecture=all"}, False),
        ({"MORE": "-arch=sm_86", "NVCC_PREPEND_FLAGS": "$MORE"}, False),
        ({"NVCC_APPEND_FLAGS": "-allow-unsupported-compiler", "CXXFLAGS": "-march=x86-64-v3"}, True),
    ],
)
def test_no_kernels_are_cut_where_nvccs_own_variables_add_a_target(planned, env, in_entry, is_cut):
    entry = {"spec": "flash-attn==2.8.3"}
    made = planned(extensions=[{**entry, "env": env}]) if in_entry else planned(extensions=[entry], env=env)
    assert ("if constexpr" in dockerfile(made.filled.plan)) == is_cut


def test_a_post_release_is_cut_as_its_release_is(planned):
    assert "if constexpr" in dockerfile(planned(extensions=["flash-attn==2.8.3.post2"]).filled.plan)


@pytest.mark.parametrize("source", [{"spec": "megablocks"}, {"git": "https://h.example/a/megablocks.git"}])
def test_a_recipe_mends_a_source_before_its_entry_does(planned, tmp_path, source):
    made = planned(extensions=[{**source, "no_deps": True, "patches": "late.patch", "prepare": "cat csrc/* >seen"}])
    [stage] = (stage for stage in made.filled.plan.stages if stage.name == "wheel-megablocks")
    words = shlex.split(" ".join(stage.steps[-1].commands[-1]))
    lines = [word.partition("=")[2] for word in words if word.startswith("--prepare=")]
    (tmp_path / "csrc").mkdir()
    for name, left in (("other.h", "Sum(n, stream,\n\t debug_synchronous);"), ("cumsum.h", "Sum(n, stream);")):
        (tmp_path / "csrc" / name).write_text("Sum(n, stream,\n\t debug_synchronous);")
        subprocess.run(["bash", "-ec", "\n".join(lines)], cwd=tmp_path, check=True)
        assert (tmp_path / "seen").read_text().startswith(left)


@pytest.mark.parametrize(
    ("entry", "more", "source"),
    [
        ("flash-attn", {"pip": "flash_attn<2.7"}, "flash-attn<2.7"),
        ("flash-attn>2", {"requirements": "r.txt"}, "flash-attn<2.7,>2"),
        ("flash-attn==2.8.3", {"overrides": "flash-attn==2.6.3"}, "flash-attn==2.6.3"),
        ("flash-attn==2.8.3", {"pip": "flash-attn>=2"}, "flash-attn==2.8.3"),
        ("flash-attn", {"pip": "flash-attn<2.7; platform_machine == 'aarch64'"}, "flash-attn"),
    ],
)
def test_the_release_that_is_compiled_keeps_to_the_rest_of_the_matrix(project, planned, entry, more, source):
    project.write("r.txt", "-c c.txt")
    project.write("c.txt", "flash-attn<2.7")
    [wheel] = planned(extensions=[entry], **more).image.wheels
    assert wheel.source == source
    assert bool(wheel.recipe.told_by) == (source in ("flash-attn", "flash-attn==2.8.3"))


def test_a_package_that_pip_lists_too_gets_one_wheel(planned):
    made = planned(extensions=[{"spec": "a"}, {"spec": "b", "after": "a"}], pip="a==2")
    assert [wheel.source for wheel in made.image.wheels] == ["a==2", "b"]


@pytest.mark.parametrize(("own", "told"), [("8.6 9.0+PTX", ["80;90"]), ("$ARCHS", [])])
def test_a_package_is_told_the_targets_of_its_entry(planned, own, told):
    plan = planned(extensions=[{"spec": "flash-attn==2.8.3", "env": {"TORCH_CUDA_ARCH_LIST": own}}]).filled.plan
    steps = [step for stage in plan.stages for step in stage.steps]
    assert [step.value for step in steps if getattr(step, "name", "") == "FLASH_ATTN_CUDA_ARCHS"] == told


def test_the_benchmark_goes_on_after_a_failure_and_begins_no_baseline_that_would_show_nothing(tmp_path):
    module, calls = runpy.run_path(str(Path(__file__).parents[2] / "bench/extensions.py")), []

    def ours(name):
        if name == "flash-attn":
            raise module["FailedError"]
        bench.report[name].update(built=True, ours=100)

    for seconds, begun in ((200, []), (400, ["causal-conv1d"])):
        bench = module["Bench"](tmp_path, tmp_path, seconds)
        bench.ours, bench.baseline = ours, calls.append
        bench.run(module["ORDERS"], baselines=True, gpu=False)
        assert (bench.failed, calls) == ({"flash-attn"}, begun)


def test_the_benchmark_owes_a_wheel_its_check_on_the_gpu_before_any_baseline(tmp_path):
    module, calls = runpy.run_path(str(Path(__file__).parents[2] / "bench/extensions.py")), []

    def check(name):
        calls.append("check")
        bench.report[name]["agrees_with_torch"] = True

    for seconds, begun in ((5, []), (400, ["check", "flash-attn"])):
        bench = module["Bench"](tmp_path, tmp_path, seconds)
        bench.report["flash-attn"].update(built=True, ours=100)
        bench.check, bench.baseline = check, calls.append
        assert not bench.run(["flash-attn"], baselines=True, gpu=True)
        assert calls == begun
