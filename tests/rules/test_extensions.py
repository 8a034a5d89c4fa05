"""The rules for packages that compile against torch, and for wheels that are named by their files."""

import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from imagegen.catalog import load_catalog
from support.judging import changed, judged
from support.matrices import images

CATALOG = load_catalog()
OLD = "family: cuda, cuda: 12.1, torch: 2.3.1"
CUDA = "family: cuda, cuda: 12.8, torch: 2.8.0"
CUDA_13 = "family: cuda, cuda: 13.0, torch: 2.10.0"
CUDA_12 = "family: cuda, cuda: 12.8, torch: 2.10.0"
NEWEST = "family: cuda, cuda: 13.0, torch: 2.14.0"
NGC = "family: ngc, ngc: 25.06"
ROCM = "family: rocm, rocm: 7.0, torch: 2.8.0"
FLASH = "https://h.example/Dao-AILab/flash-attention.git"
APEX = "git+https://h.example/NVIDIA/apex.git"
DEEP_EP = "git+https://h.example/deepseek-ai/DeepEP.git"
BY_TAGS = "https://h.example/flash_attn-2.8.3+cu{cuda_major}torch{torch}-{python_tag}-{python_tag}-linux_{machine}.whl"
ON_124 = "base: 'nvidia/cuda:12.4.1-devel-ubuntu22.04'"


def wheel(tags, on="family: cuda, cuda: 12.1, torch: 2.5.1, python: 3.10", name="flash_attn-2.7.4.post1"):
    return f"{on}, pip: 'https://h.example/{name}{tags}.whl'"


def for_310(local, *on, **name):
    return wheel(f"{local}-cp310-cp310-linux_x86_64", *on, **name)


# The settings, the rule, and words of its message or fix.
REFUSED = [
    (f"{OLD}, gpus: T4, extensions: flash-attn==2.5.8", "package-gpu", "flash-attn==1.0.9"),
    (f"{OLD}, gpus: [V100, A100], extensions: flash-attn", "package-gpu", "no kernels for V100"),
    (f"{CUDA}, gpus: B200, extensions: flash-attn==2.6.3", "package-gpu", "flash-attn==2.7.3"),
    (f"{CUDA}, gpus: B200, extensions: 'flash-attn>2.5,<2.5.8'", "package-gpu", "flash-attn==2.7.3"),
    (f"{CUDA}, extensions: mamba-ssm~=1.1.0", "package-needs", "no CUDA sources"),
    (f"{CUDA}, extensions: causal-conv1d<1.2", "package-needs", "no CUDA sources"),
    (f"{CUDA}, gpus: T4, extensions: 'git+{FLASH}'", "package-gpu", "T4"),
    (f"{CUDA}, gpus: B200, extensions: 'git+{FLASH}#subdirectory=hopper'", "package-gpu", "8.0 and 9.0a"),
    (f"{CUDA}, gpus: V100, extensions: causal-conv1d", "package-gpu", "causal-conv1d==1.6.1"),
    (f"{CUDA}, gpus: RTX 5090, extensions: mamba-ssm==2.2.5", "package-gpu", "mamba-ssm==2.2.6.post3"),
    (f"{CUDA}, gpus: T4, extensions: 'transformer-engine[pytorch]'", "package-gpu", "capability >=8.0"),
    (f"{CUDA}, gpus: A100, extensions: '{DEEP_EP}@v1.2.1'", "package-gpu", "DISABLE_SM90_FEATURES"),
    (f"{ROCM}, gpus: gfx1100, extensions: flash-attn==2.8.3", "package-gpu", "gfx1100"),
    (f"{ROCM}, extensions: flash-attn==2.8.3", "package-gpu", "gpus: [MI300X]"),
    (f"{CUDA}, extensions: grouped_gemm", "package-gpu", "gpus: [H100]"),
    ("family: cpu, torch: 2.8.0, extensions: flash-attn", "package-gpu", "no such GPU"),
    (for_310("+cu12torch2.5cxx11abiFALSE") + ", gpus: T4", "package-gpu", "T4"),
    (f"{NEWEST}, extensions: flash-attn==2.8.3.post2", "package-needs", "Use torch 2.13"),
    (f"{NEWEST}, extensions: mamba-ssm", "package-needs", "C++17"),
    (f"{NEWEST}, gpus: H100, extensions: nv-grouped-gemm", "package-needs", "C++17"),
    ("family: ngc, ngc: 26.10, extensions: flash-attn", "package-needs", "main branch"),
    ("family: cuda, cuda: 12.1, torch: 2.1.2, extensions: flash-attn", "package-needs", "flash-attn==2.7.3"),
    (f"{OLD}, python: 3.8, extensions: flash-attn==2.7.3", "package-needs", "Use python 3.9"),
    (f"{OLD}, extensions: causal-conv1d==1.5.2", "package-needs", "custom_op"),
    (f"{CUDA}, extensions: causal-conv1d==1.4.0", "package-needs", "ref: v1.4.0"),
    (f"{CUDA}, extensions: mamba-ssm<2.2.5", "package-needs", "mamba-ssm==2.2.5"),
    (f"{CUDA_13}, extensions: causal-conv1d==1.5.2", "package-needs", "causal-conv1d==1.5.3.post1"),
    (f"{CUDA}, extensions: mamba-ssm", "package-needs", "triton >=3.5"),
    (f"{CUDA_13}, extensions: 'transformer-engine[pytorch]==2.8.0'", "package-needs", "transformer-engine==2.9.0"),
    (f"{CUDA_13}, extensions: 'transformer-engine[pytorch,core]'", "package-needs", "remove that extra"),
    ("family: cuda, cuda: 11.8, torch: 2.7.1, extensions: transformer-engine-torch", "package-needs", "CUDA >=12.1"),
    (f"{OLD}, extensions: transformer-engine==2.1.0", "package-needs", "cuDNN >=9.3"),
    (
        f"{CUDA}, extensions: transformer-engine==2.9.0, pip: transformer-engine-cu12==2.8.0",
        "package-needs",
        "one version",
    ),
    (f"{OLD}, extensions: 'git+{FLASH}#subdirectory=hopper'", "package-needs", "nvcc >=12.3"),
    (f"{CUDA}, extensions: '{APEX}'", "package-needs", "--cuda_ext"),
    (f"{CUDA}, extensions: '{APEX}@25.04', env: {{APEX_CUDA_EXT: 1}}", "package-needs", "before the tag 25.09"),
    (f"{OLD}, {ON_124}, extensions: '{APEX}', env: {{APEX_CUDA_EXT: 1}}", "package-needs", "the base has 12.4"),
    (f"{CUDA_13}, extensions: '{APEX}@25.09', env: {{APEX_CUDA_EXT: 1}}", "package-needs", "nvcc <13"),
    (f"{CUDA_12}, extensions: [transformer-engine, mamba-ssm]", "package-needs", "transformer-engine<2.20"),
    (f"{CUDA_12}, extensions: [mamba-ssm==2.3.2.post1, transformer-engine-torch]", "package-needs", "mamba-ssm==2.3.1"),
    (f"{CUDA_13}, extensions: transformer-engine", "package-needs", "transformer-engine==2.12.0"),
    (f"{CUDA_13}, pip: 'transformer-engine[pytorch]==2.13.0'", "package-needs", "nvidia-cublas>=13.2"),
    (f"{CUDA}, extensions: transformer-engine==2.18.0", "package-needs", "NCCL before 2.29"),
    (f"{NGC}, extensions: transformer-engine==2.17.1", "package-needs", "NCCL before 2.29"),
    (f"{CUDA_13}, extensions: transformer-engine, unpin: nvidia-cublas", "package-needs", "cuBLAS 13.2"),
    (f"{CUDA_13}, extensions: transformer-engine, overrides: nvidia-cublas>=13.1", "package-needs", "cuBLAS 13.2"),
    (
        "family: ngc, ngc: 25.10, extensions: transformer-engine, overrides: nvidia-cublas>=13.2",
        "package-needs",
        "cuBLAS",
    ),
    (
        f"{CUDA_12}, extensions: [transformer-engine, mamba-ssm], overrides: apache-tvm-ffi>=0.1.11",
        "package-needs",
        "2.3.1",
    ),
    (f"{CUDA_12}, extensions: mamba-ssm, pip: 'transformer-engine[pytorch]>=2.20'", "package-needs", "2.3.1"),
    (f"{CUDA}, gpus: H100, extensions: megablocks", "package-needs", "Use torch 2.7.0"),
    (f"{CUDA}, gpus: H100, extensions: megablocks==0.9.0", "package-needs", "add stanford-stk"),
    (f"{NGC}, gpus: H100, extensions: 'git+https://h.example/a/megablocks'", "package-needs", "torch_variant"),
    (f"{NGC}, extensions: xformers==0.0.32.post2", "package-needs", "xformers==0.0.31.post1"),
    (f"{CUDA}, gpus: H100, extensions: [grouped_gemm, nv-grouped-gemm]", "package-needs", "Remove one"),
    (f"{CUDA}, gpus: H100, extensions: '{DEEP_EP}'", "package-needs", "torch >=2.10"),
    (f"{ROCM}, gpus: MI300X, extensions: flash-attn==2.5.8", "package-needs", "flash-attn==2.6.2"),
    (f"{OLD}, pip: apex", "wrong-package", "NVIDIA/apex.git"),
    (f"{NGC}, extensions: apex", "wrong-package", "unrelated"),
    (f"{NGC}, pip: apex, unpin: apex", "wrong-package", "unrelated"),
    (f"{NGC}, torch: 2.8.0, torch_variant: cu129, pip: Apex", "wrong-package", "unrelated"),
    (f"{CUDA}, pip: flash_attn_3", "wrong-package", "subdirectory: hopper"),
    (f"{CUDA}, pip: transformer-engine", "wrong-package", "`extensions`"),
    (for_310("+cu12torch2.5cxx11abiTRUE"), "wheel-tag", "cxx11abiFALSE"),
    (for_310("%2Bcu12torch2.8cxx11abiFALSE", f"{CUDA}, python: 3.10"), "wheel-tag", "cxx11abiTRUE"),
    (for_310("+cu12torch2.4cxx11abiFALSE"), "wheel-tag", "Use torch 2.4.1"),
    (for_310("+cu118torch2.5"), "wheel-tag", "CUDA 11"),
    (for_310("+cu.13.0.torch.2.5"), "wheel-tag", "CUDA 13"),
    (for_310("+pt24cu121", name="torch_scatter-2.1.2"), "wheel-tag", "torch 2.4"),
    (for_310("+rocm60torch2.5"), "wheel-tag", "ROCm"),
    (for_310("+cu12torch25.06cxx11abiFALSE"), "wheel-tag", "NGC 25.06"),
    (wheel("-cp311-cp311-linux_x86_64"), "wheel-tag", "Use python 3.11"),
    (wheel("-cp312-abi3-linux_x86_64"), "wheel-tag", "cp312-abi3"),
    (wheel("-cp310-cp310-linux_aarch64"), "wheel-tag", "linux_x86_64"),
    (wheel("-cp310-cp310-win_amd64"), "wheel-tag", "win_amd64"),
    ("family: cpu, os: debian12, pip: ./w/own-1-py3-none-manylinux_2_39_x86_64.whl", "wheel-tag", "glibc 2.36"),
    ("family: ngc, ngc: 24.07, pip: ./w/own-1-py3-none-manylinux_2_39_x86_64.whl", "wheel-tag", "glibc 2.35"),
    ("family: cpu, python: 3.12, pip: ./w/own-1-1-cp311-cp311-manylinux2014_x86_64.whl", "wheel-tag", "own-1"),
    (f"{CUDA}, extensions: {{wheel: '{BY_TAGS.replace('{torch}', '2.7')}'}}", "wheel-tag", "Use torch 2.7.1"),
    (f"{NEWEST}, pip: {{spec: flash-attn==2.8.3, env: {{A: 1}}}}", "package-needs", "Use torch 2.13"),
    (f"{NGC}, gpus: T4, pip: {{spec: flash-attn==2.8.3, env: {{A: 1}}}}", "package-gpu", "T4"),
    (f"family: cuda, cuda: 11.8, torch: 2.3.1, {ON_124}, extensions: flash-attn", "cuda-compiler", "Use cuda 12.1"),
    (f"family: cuda, cuda: 11.8, torch: 2.3.1, {ON_124}, extensions: 'git+{FLASH}'", "cuda-compiler", "nvcc 12.4"),
]
DOUBTED = [
    ("family: ngc, ngc: 26.08, extensions: flash-attn", "package-needs", "2.14.0a0"),
    (f"{NEWEST}, extensions: xformers==0.0.35", "package-needs", "stable"),
    (f"{CUDA}, extensions: mamba-ssm==2.2.4, build: {{wheelhouse: w}}", "package-needs", "no CUDA sources"),
    (f"{CUDA}, pip: apex, build: {{wheelhouse: w}}", "wrong-package", "unrelated"),
    (
        wheel("+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64", NGC).replace("pip", "extensions"),
        "wheel-tag",
        "snapshot",
    ),
]
REMARKED = [
    (f"{CUDA}, gpus: H100, extensions: {{spec: megablocks, no_deps: true}}", "package-needs", "stanford-stk"),
    (f"family: cuda, cuda: 11.8, torch: 2.3.1, {ON_124}, pip: {{spec: k, env: {{A: 1}}}}", "cuda-compiler", "If k has"),
    (f"{CUDA}, extensions: [transformer-engine==2.16.1, flash-attn]", "package-needs", "flash-attn>=2.1.1,<=2.8.3"),
    (f"{CUDA}, extensions: mamba-ssm==2.2.5", "package-needs", "Add transformers<5"),
    (f"{CUDA}, extensions: 'mamba-ssm[causal_conv1d]==2.3.1'", "package-needs", "list causal-conv1d"),
    (f"{CUDA}, extensions: [flash-attn, plain], pip: flash-attn", "needs-torch-to-build", "`extensions`"),
    (f"{CUDA}, pip: deep_ep", "package-needs", "no author"),
    (f"{CUDA}, pip: 'transformer-engine[pytorch]'", "needs-torch-to-build", "`extensions`"),
    (f"{CUDA}, extensions: flash-attn, env: {{FLASH_ATTENTION_SKIP_CUDA_BUILD: 1}}", "build-variable", "TRUE alone"),
    (
        f"{CUDA}, extensions: flash-attn, env: {{FLASH_ATTENTION_SKIP_CUDA_BUILD: TRUE}}",
        "build-variable",
        "flash_attn_2_cuda",
    ),
    (f"{CUDA}, extensions: flash-attn, env: {{FLASH_ATTENTION_FORCE_BUILD: FALSE}}", "build-variable", "guessed"),
    (
        f"{CUDA}, gpus: [L4, H100], extensions: flash-attn, env: {{FLASH_ATTN_CUDA_ARCHS: 80}}",
        "build-variable",
        "leaves out H100 (9.0)",
    ),
    (
        f"{CUDA}, gpus: B200, extensions: {{spec: flash-attn, env: {{FLASH_ATTN_CUDA_ARCHS: '80;90'}}}}",
        "build-variable",
        "leaves out B200",
    ),
    (f"{CUDA}, extensions: kernels==1.0", "extension-inputs", "{spec: kernels==1.0}"),
    (
        f"{CUDA}, extensions: 'git+https://h.example/k.git@v1#subdirectory=a'",
        "extension-inputs",
        "ref: v1, subdirectory: a}",
    ),
    (f"{CUDA}, extensions: ./kernels", "extension-inputs", "a copied file"),
]
CLEAN = [
    f"{CUDA}, gpus: H100, extensions: {{spec: megablocks, no_deps: true}}, pip: stanford-stk==0.7.1",
    f"{CUDA}, gpus: [L4, B200], extensions: flash-attn, env: {{FLASH_ATTN_CUDA_ARCHS: '80;100'}}",
    f"{CUDA}, gpus: H100, extensions: {{spec: flash-attn, env: {{FLASH_ATTN_CUDA_ARCHS: '80;$MORE'}}}}",
    f"{CUDA}, extensions: flash-attn==2.8.3, pip: flash-attn>=2",
    f"{CUDA}, extensions: mamba-ssm==2.2.5, pip: transformers<5",
    f"{CUDA}, extensions: {{wheel: '{BY_TAGS}'}}",
    f"{CUDA}, gpus: H100, pip: [{{spec: flash-attn==2.8.3, env: {{A: 1}}}}]",
    f"{CUDA}, pip: {{git: '{APEX}', env: {{APEX_CUDA_EXT: 1}}}}",
    "family: cuda, cuda: 11.8, torch: 2.0.1, gpus: T4, extensions: flash-attn==1.0.9",
    f"{CUDA}, gpus: [A10, L4, H100, B200, RTX 5090], extensions: [flash-attn==2.8.3, causal-conv1d, mamba-ssm==2.3.1]",
    f"{NEWEST}, gpus: H100, extensions: ['git+{FLASH}', causal-conv1d]",
    f"{CUDA}, gpus: H100, extensions: 'git+https://h.example/state-spaces/mamba.git@v2.2.2'",
    f"{CUDA}, gpus: T4, extensions: \"flash-attn; platform_machine == 'aarch64'\"",
    f"{CUDA}, extensions: {{git: '{APEX}'}}, env: {{APEX_CUDA_EXT: 1}}",
    f"{CUDA}, pip: {{spec: flash-attn-3, index: 'https://h.example/whl'}}",
    f"{NGC}, gpus: T4, pip: [apex, flash-attn, transformer-engine]",
    f"{ROCM}, gpus: [MI300X, MI250], extensions: [flash-attn, causal-conv1d]",
    for_310("+cu12torch2.5cxx11abiFALSE"),
    for_310("+cu124torch2.5") + ", gpus: H100",
    wheel("-cp39-abi3-manylinux_2_39_x86_64.manylinux_2_28_x86_64"),
    wheel("-cp39-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64"),
    wheel("-py2.py3-none-any"),
    "family: cpu, python: 3.12, platform: [amd64, arm64], "
    "pip: \"own @ https://h.example/own-1-cp312-cp312-linux_aarch64.whl ; platform_machine == 'aarch64'\"",
]


@pytest.mark.parametrize(
    ("verdict", "matrix", "rule", "words"),
    [
        pytest.param(verdict, *case, id=case[0])
        for verdict, cases in (("incompatible", REFUSED), ("unknown", DOUBTED), ("ok", REMARKED))
        for case in cases
    ],
)
def test_finding(verdict, matrix, rule, words):
    image = judged(matrix)
    assert image.verdict == verdict, image.findings
    assert any(words in f"{f.message} {f.fix}" for f in image.findings if f.rule == rule), image.findings
    for finding in image.findings:
        assert finding.severity != "error" or (finding.fix and finding.source and "\n" in finding.message)
        for change in finding.changes:
            assert judged(changed(matrix, change)).verdict != "incompatible", change


@pytest.mark.parametrize("matrix", CLEAN)
def test_near_miss(matrix):
    assert judged(matrix).findings == ()


@settings(max_examples=150)
@given(
    st.sampled_from([OLD, CUDA, CUDA_13, NEWEST, NGC]),
    st.sampled_from(["T4", "A10", "H100", "[A100, H100]"]),
    st.sampled_from([f"{name}=={release}" for name, row in CATALOG.packages.items() for release in row.releases]),
)
def test_a_release_that_a_fix_names_is_not_refused(base, gpus, entry):
    image = judged(f"{base}, gpus: {gpus}, extensions: {entry}")
    for finding in (finding for finding in image.findings if finding.severity == "error"):
        for other in re.findall(r"sk for ([\w-]+==[\w.]*\w)", finding.fix):
            assert judged(f"{base}, gpus: {gpus}, extensions: {other}").verdict != "incompatible"


def test_a_project_states_a_need_of_its_own(project):
    facts = project.write("f.yaml", "package_needs:\n  ours: {package: our_k, other: torch, needs: <2.8, symptom: No.}")
    [finding] = judged(f"{CUDA}, pip: our-k", facts).findings
    assert (finding.rule, finding.changes[0]) == ("package-needs", {"torch": "2.7.1"})


@pytest.mark.parametrize(
    "entry",
    [
        "kernels>=1,<2",
        "kernels[fast]; platform_machine == 'x86_64'",
        "git+https://h.example/k.git@1.10#subdirectory=a",
        "kernels[fast] @ git+https://h.example/k.git@v1",
        "https://h.example/kernels-1.tar.gz",
        "./kernels",
        "./kernels[fast]",
    ],
)
def test_the_suggested_mapping_is_the_same_package_with_fewer_inputs(project, entry):
    project.write("kernels/setup.py", "")
    matrix = {"family": "cpu", "copy": "kernels:kernels"}
    [before] = images(project, {**matrix, "extensions": [entry]})
    [advice] = [finding.fix for finding in before.findings if finding.rule == "extension-inputs"]
    mapping = yaml.load(re.search(r"\{.*\}", advice)[0], yaml.CBaseLoader)
    [after] = images(project, {**matrix, "extensions": [mapping]})
    assert (after.settings.extensions, after.findings) == ((entry,), ())
    assert (before.wheels[0].leans, after.wheels[0].leans) == (True, False)


@pytest.mark.parametrize(
    ("base", "entry"),
    [
        (NEWEST, "flash-attn==2.8.3"),
        (CUDA, "causal-conv1d==1.4.0"),
        (CUDA, "mamba-ssm==2.2.2"),
        (CUDA, "apex"),
        (CUDA, "flash-attn-3"),
        (ROCM, "transformer-engine"),
    ],
)
def test_a_repository_that_a_fix_names_is_not_refused(project, base, entry):
    matrix = f"{{{base}, gpus: {'MI300X' if base == ROCM else 'H100'}, extensions: [%s]}}"
    [refused] = images(project, matrix % entry)
    [mapping] = re.findall(r"\{git: .*\}", " ".join(finding.fix for finding in refused.findings))
    [mended] = images(project, matrix % mapping)
    assert (refused.verdict, mended.verdict) == ("incompatible", "ok"), mended.findings


@pytest.mark.parametrize(("base", "is_advised"), [(CUDA, True), (NEWEST, False), ("family: cpu, torch: 2.8.0", False)])
def test_compiling_is_advised_in_place_of_a_wheel_only_where_that_passes(base, is_advised):
    findings = judged(wheel("+cu12torch2.5-cp39-abi3-linux_x86_64", base)).findings
    assert {"compile it" in finding.fix for finding in findings if finding.rule == "wheel-tag"} == {is_advised}
    assert (judged(f"{base}, extensions: flash-attn==2.7.4.post1").verdict == "ok") == is_advised


def test_an_override_decides_which_release_is_judged(project):
    matrix = f"{{{CUDA}, gpus: B200, extensions: flash-attn==%s, overrides: flash-attn==%s}}"
    [refused], [taken] = (images(project, matrix % pair) for pair in (("2.8.3", "2.6.3"), ("2.6.3", "2.8.3")))
    assert ([finding.rule for finding in refused.findings], taken.findings) == (["package-gpu"], ())


@pytest.mark.parametrize(
    "settings",
    [
        "extensions: [transformer-engine, mamba-ssm==2.3.1]",
        "extensions: [transformer-engine, mamba-ssm], overrides: apache-tvm-ffi==0.1.9",
        "extensions: [transformer-engine, mamba-ssm], overrides: nvidia-cudnn-frontend==1.18.0",
        "extensions: [transformer-engine, {spec: mamba-ssm, no_deps: true}]",
        "extensions: [{spec: transformer-engine, no_deps: true}, mamba-ssm]",
        "extensions: [transformer-engine==2.19.0, mamba-ssm]",
    ],
)
def test_two_packages_are_not_refused_for_a_dependency_that_is_settled_or_may_never_be_asked_for(settings):
    assert judged(f"{CUDA_12}, {settings}").verdict == "ok"


@pytest.mark.parametrize(
    "matrix",
    [
        f"{CUDA_12}, extensions: transformer-engine",
        f"{CUDA_13}, extensions: transformer-engine==2.12.0",
        f"{CUDA_13}, extensions: transformer-engine, overrides: nvidia-cublas>=13.2",
        f"{CUDA_13}, extensions: 'git+https://h.example/NVIDIA/TransformerEngine.git@v2.18'",
        "family: cuda, cuda: 13.2, torch: 2.13.0, extensions: transformer-engine==2.18.0",
        f"{CUDA}, extensions: transformer-engine==2.18.0, overrides: nvidia-nccl-cu12>=2.29",
        f"{CUDA_13}, extensions: transformer-engine, pip: nvidia-cublas==13.4.1.1",
        "family: ngc, ngc: 25.10, overrides: transformer-engine>=2",
        "family: ngc, ngc: 25.10, pip: 'transformer-engine[pytorch]', unpin: transformer-engine",
        "family: ngc, ngc: 26.02, extensions: transformer-engine==2.18.0",
    ],
)
def test_transformer_engine_passes_where_its_libraries_are_new_enough(matrix):
    assert (image := judged(matrix)).verdict == "ok", image.findings
