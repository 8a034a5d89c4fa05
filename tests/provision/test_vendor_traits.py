"""Builds on stand-ins that have the traits of the vendors' bases."""

import json
import shlex

import pytest

from support.traits import OFFLINE, recording_setup, write_sdist

pytestmark = pytest.mark.engine
CV2 = "import glob, os\nassert not glob.glob(os.path.dirname(__file__) + '/python-*/*.so')\n__version__ = '4.10'\n"
EXTRA_INDEXES = (
    "__import__('pip._internal.commands', fromlist='_').create_command('install').parse_args([])[0].extra_index_urls"
)
PADDLE = """
import ctypes
ctypes.CDLL("libgalaxyhip.so.5")
__version__ = "3.1.0"
to_tensor = list
"""


def test_ngc(builds, project):
    builds.wheel("blinker", "1.9.0")
    builds.wheel("opencv_python_headless", "4.10", files={"cv2/__init__.py": CV2})
    builds.wheel("numpy", "2.1.0")
    builds.wheel("app", "1", ["blinker>=1.9", "opencv-python-headless", "torch", "nvidia-resiliency-ext"])
    builds.wheel("app", "2", ["numpy>=2"])
    builds.wheel("nvidia_resiliency_ext", "9")
    builds.torch("2.13.0")
    setup = recording_setup("flash_attn", "os.environ.get('FLASH_ATTENTION_FORCE_BUILD')", "2.8.3")
    setup = "open('flash_attn_2_cuda.py', 'w')\n" + setup.replace("py_modules=[", "py_modules=['flash_attn_2_cuda', ")
    write_sdist(builds.wheelhouse, "flash_attn", setup, "2.8.3")
    project.write("env.sh", "export SOURCED=${SOURCED}mine,")
    settings = {"extensions": ["flash-attn==2.8.3"], "tools": ["mpi", "rdma"]}
    settings.update(copy=["env.sh:env.sh"], env_scripts=["env.sh"])
    text = builds.build(builds.base("ngc"), family="ngc", ngc="24.07", pip=["app"], **settings)

    assert "the base's own cv2 was removed" in text
    assert builds.python("import cv2, flash_attn; print(cv2.__version__, flash_attn.BUILT_WITH)") == "4.10 TRUE"
    versions = builds.versions("torch", "numpy", "app", "blinker", "nvidia-resiliency-ext")
    assert versions == ["2.4.0a0+3bcc3cddb5.nv24.7", "1.26.4", "1", "1.9.0", "0.4"]
    assert "opencv==" not in builds.run("pip", "freeze")
    assert builds.run("sh", "-c", "ls -A /usr/lib/python3/dist-packages | grep blinker-") == "blinker-1.7.0.dist-info"
    assert "apt" not in builds.run("sh", "-c", "grep -h 'openmpi\\|ibverbs' /var/log/apt/history.log || true")
    shown = "echo $SOURCED $FROM_BASHRC $BASH_ENV $ENV $NCCL_NET_PLUGIN"
    for options in ([], ["--entrypoint="]):
        assert builds.run("bash", "-c", shown, options=options) == "mine, yes /etc/bash.bashrc /etc/shinit_v2 spcx"


def test_a_pin_of_the_base_is_named_as_such(builds):
    builds.wheel("dill", "0.4.0")
    builds.wheel("app", "1", ["dill>=0.4"])
    text = builds.build(builds.base("ngc"), code=1, family="ngc", pip=["app"])
    assert "imagegen: the base's PIP_CONSTRAINT pins dill==0.3.9 (in /etc/pip/constraint.txt)" in text
    assert "`unpin: [dill]`" in text


@pytest.mark.rig
def test_the_dead_index_is_left_out_and_the_cache_is_used(builds):
    write_sdist(builds.wheelhouse, "built", recording_setup("built", EXTRA_INDEXES))
    step = f"python -c {shlex.quote(f'print(*{EXTRA_INDEXES})')} >/in-a-step; bash /run/site pip cache dir >/its-cache"
    host = {**OFFLINE, "PIP_CONFIG_FILE": "/dev/null", "PIP_EXTRA_INDEX_URL": ""}
    builds.build(builds.base("pyindex"), host=host, family="cpu", torch="2.13.0", extensions=["built"], steps=[step])
    used = builds.python("import built; print(*built.BUILT_WITH, open('/in-a-step').read())")
    assert used.split() == ["http://127.0.0.1:9/mirror"] * 2
    assert builds.run("cat", "/its-cache").startswith("/tmp/imagegen-pip.")
    assert "pypi.ngc.nvidia.com" in builds.python(f"print({EXTRA_INDEXES})")


@pytest.mark.rig
def test_hygons_torch_imports_without_the_hosts_libraries(builds, project):
    base = builds.base("dcu")
    assert project.json("catalog", "learn", base)["facts"]["archs"] == ["gfx928"]
    write_sdist(builds.wheelhouse, "kernels", recording_setup("kernels", "torch.__version__"))
    builds.build(base, family="dcu", extensions=["kernels"])
    checks = json.loads((project / ".imagegen/last-build.json").read_text())["images"][0]["checks"]
    assert (checks[0]["name"], checks[0]["status"]) == ("torch", "passed")
    assert builds.python("import kernels; print(kernels.BUILT_WITH)") == "2.5.1+das.opt1.dtk25042"
    assert builds.run("sh", "-c", "echo $LD_LIBRARY_PATH; ls /opt").split() == [
        *("/opt/hyhal/lib", "dtk", "dtk-25.04.2", "imagegen")
    ]


@pytest.mark.rig
def test_paddles_image_has_its_toolkit_under_another_name(builds, project):
    base = builds.base("paddle")
    builds.wheel("paddlepaddle_dcu", "3.1.0", files={"paddle/__init__.py": PADDLE})
    builds.wheel("numpy", "1.26.4")
    builds.build(base, family="dcu", dtk="24.04.1", paddle="3.1.0")
    assert builds.python("import paddle, sys; print(sys.prefix)") == "/opt/py310"
    assert builds.run("ls", "/etc/ssh") == ""
    assert project.json("catalog", "learn", base)["facts"]["dtk"] == "24.04.1"


def test_paddles_image_has_python_3_10(project):
    project.write("m.yaml", {"family": "dcu", "dtk": "24.04.1", "paddle": "3.1.0"})
    assert project.json("check", "-m", "m.yaml")["images"][0]["settings"]["python"] == "3.10"


def test_a_base_without_the_vendors_toolkit_stops_in_the_first_step(builds, tiny_base):
    text = builds.build(tiny_base, code=1, family="dcu")
    assert "[system]" in text
    assert "looked for /opt/dtk/env.sh" in text
    assert "warning: the base has no script" in builds.build(tiny_base, family="dcu", allow=["base-differs"])


@pytest.mark.rig
def test_cann_sources_each_script_once_and_tells_atb_the_abi(builds):
    builds.wheel("torch_npu", "2.6.0.post5")
    settings = {"cann": "8.5.1", "torch": "2.6.0", "torch_npu": "2.6.0.post5", "allow": ["cann-pair"]}
    builds.build(builds.base("cann"), family="ascend", steps="echo $ATB_HOME_PATH >/in-a-step", **settings)
    atb = "/usr/local/Ascend/nnal/atb/cxx_abi_0"
    shown = "echo $SOURCED $ATB_HOME_PATH $ASCEND_HOME_PATH $FROM_THE_BASE $(cat /in-a-step /atb.log; which python)"
    expected = f"cann,atb, {atb} /usr/local/Ascend/cann-8.5.1 yes {atb} /usr/local/python3.11.13/bin/python"
    assert builds.run("bash", "-c", shown) == expected
    for script in (shown, f"imagegen-launch run -- bash -c '{shown}'"):
        assert builds.run("bash", "-c", script, options=["--entrypoint="]) == expected


@pytest.mark.rig
def test_cuda_ops_without_nvcc_are_refused_in_the_first_step(builds):
    settings = {"family": "cuda", "deepspeed": "0.16.9", "gpus": ["A100"], "ops": "fused_adam"}
    text = builds.build(builds.base("conda"), code=1, **settings)
    assert "[check-base]" in text
    assert "the base has no nvcc" in text


@pytest.mark.rig
def test_an_extension_without_nvcc_is_built_with_a_warning(builds):
    write_sdist(builds.wheelhouse, "plain", recording_setup("plain", "os.environ.get('MAMBA_FORCE_BUILD')"))
    text = builds.build(builds.base("toy"), family="cuda", torch="base", extensions=["plain"])
    assert "warning: the base has no nvcc" in text
    assert builds.python("import plain; print(plain.BUILT_WITH)") == "TRUE"


@pytest.mark.parametrize(("layout", "site"), [("rocm-conda", "/opt/conda/envs/py_3.10"), ("rocm-venv", "/opt/venv")])
@pytest.mark.rig
def test_rocms_torch_is_in_an_environment(builds, project, layout, site):
    builds.wheel("mine", "1")
    base = builds.base(layout)
    text = builds.build(base, host=OFFLINE, family="rocm", rocm="7.1", pip=["mine"])
    paths = builds.python("import mine, os, torch; print(*(os.path.realpath(m.__file__) for m in (mine, torch)))")
    assert [path.partition("/lib/")[0] for path in paths.split()] == [site, site]
    learned = project.json("catalog", "learn", base)["facts"]
    assert learned["torch"] == "2.9.1+rocm7.1"
    if layout == "rocm-venv":
        assert "rocm 7.1 was expected, but the base has 7.14.0" in text
        assert learned["rocm"] == "7.14.0"
