"""The kinds of row in a facts file. A field's annotation names its format; one without a default is required."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

Text = str
Name = str
Ver = str
Number = str
Range = str
Platform = str
Url = str
Words = tuple[str, ...]
Vers = tuple[str, ...]
Numbers = tuple[str, ...]
Ranges = tuple[str, ...]
Urls = tuple[str, ...]
Span = tuple[str, ...]
Pairs = Mapping[str, str]
Variables = Mapping[str, str]
NumberPairs = Mapping[str, str]
VersionPairs = Mapping[str, str]
RangePairs = Mapping[str, str]
Flag = bool

_EMPTY: Mapping[str, str] = MappingProxyType({})


class Fact:
    """One row. These are plain classes because twenty dataclasses would double the time to load the catalog."""

    key: str
    source: Text = ""
    evidence: Text = "primary"  # primary, secondary (third parties only) or unverified
    unverified: Words = ()  # the fields, or names, that no source confirms
    note: Text = ""

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def get(self, field: str) -> Any:
        """A field that this kind of row may lack, such as another vendor's toolkit."""
        return getattr(self, field, "")

    def sure(self, *fields: str) -> bool:
        """Whether a verdict may rest on these fields."""
        return self.evidence != "unverified" and all(self.get(f) and f not in self.unverified for f in fields)


class FamilyFacts(Fact):
    base: Text
    bare_base: Text = ""  # one that holds no framework
    defaults: Pairs = _EMPTY
    os: Words = ()
    platforms: Words = ()  # none: all
    index: Url = ""
    entrypoint: Text = ""
    protected: Words = ()
    pip: Words = ()
    scripts: Words = ()
    env: Pairs = _EMPTY
    build_env: Pairs = _EMPTY
    groups: NumberPairs = _EMPTY
    collective_tests: Url = ""


class DeviceFacts(Fact):
    example: Text = ""  # a common card, for messages
    driver: Text = ""
    paths: Words = ()
    numbered: Text = ""
    count: Number = "8"  # how many of those a usual server has
    mounts: Words = ()
    groups: NumberPairs = _EMPTY
    cap_add: Words = ()
    security_opt: Words = ()
    env: Pairs = _EMPTY
    visible: Text = ""
    kubernetes_resource: Text = ""
    cdi_kind: Text = ""
    apptainer_flag: Text = ""


class Base(Fact):
    """What an image holds: one of NGC's, or one that `catalog learn` has read."""

    os: Text = ""
    python: Ver = ""
    gcc: Ver = ""
    cuda: Ver = ""
    rocm: Ver = ""
    dtk: Ver = ""
    cann: Ver = ""
    nccl: Ver = ""
    torch: Ver = ""
    torch_cuda: Ver = ""  # the CUDA that torch was built with
    torch_npu: Ver = ""
    torchvision: Ver = ""
    torchaudio: Ver = ""
    triton: Ver = ""
    paddle: Ver = ""
    mindspore: Ver = ""
    tensorflow: Ver = ""
    deepspeed: Ver = ""
    archs: Words = ()
    ptx: Ver = ""


class Framework(Fact):
    package: Text
    os_packages: Words = ()
    dependants: Words = ()  # what a base may hold that works only with its own build of the framework


class Distribution(Fact):
    codename: Text = ""
    python_images: Span = ()
    ended: Flag = False
    python: Ver = ""
    gcc: Ver = ""
    glibc: Ver = ""


class CpuTarget(Fact):
    platform: Platform
    level: Number = "0"
    gcc: Ver = ""


class Package(Fact):
    compiles: Flag = False
    needs_nvcc: Flag = False
    provides: Text = ""
    repository: Text = ""
    releases: Vers = ()
    part_of: Name = ""
    namesake: Text = ""  # what the public index has under this name
    instead: Text = ""  # the entry that is meant
    torch_floors: VersionPairs = _EMPTY
    torch_reports: VersionPairs = _EMPTY
    python_floors: VersionPairs = _EMPTY


class RecipeRow(Fact):
    """The fields of `model.recipe.Recipe`. One with `package` refines that package's row where its conditions hold."""

    package: Name = ""
    versions: Range = ""
    accelerator: Text = ""
    origins: Words = ()
    when: Variables = _EMPTY
    compiles: Name = ""
    build_requires: Words = ()
    os_packages: Words = ()
    env: Variables = _EMPTY
    no_download: Variables = _EMPTY
    passes: Words = ()
    archs: Words = ()
    told_by: Variables = _EMPTY
    threads: Text = ""
    gb_per_job: Number = ""
    in_parts: Flag = False
    prepare: Text = ""
    prepare_for: Pairs = _EMPTY
    imports: Words = ()
    files: Words = ()
    prebuilt: Urls = ()


class PackageNeed(Fact):
    package: Name
    symptom: Text
    versions: Range = ""
    origins: Words = ()
    where: Words = ()
    when: Words = ()
    unless: Words = ()
    building: Flag = False
    declared: Flag = False
    other: Name = ""
    needs: Range = ""
    among: Range = ""
    through: RangePairs = _EMPTY
    same_as_torch: Flag = False
    fault: Text = ""
    advice: Text = ""
    severity: Text = "error"


class PackagePair(Fact):
    package: Text
    versions: Range
    other: Text
    needs: Range
    symptom: Text
    on_import: Flag = False


class Variable(Fact):
    instead: Text = ""
    values: Words = ()
    between: Numbers = ()


class Limit(Fact):
    range: Range = ""
    value: Text = ""
    # Where `value` is a range of torch: the NGC tags whose snapshot is known to be in it, and out of it.
    ngc_in: Range = ""
    ngc_out: Range = ""


class Gpu(Fact):
    names: Words = ()
    first: Ver = ""
    last: Ver = ""
    wavefront: Number = ""
    pci: Text = ""  # VENDOR:DEVICE, where the driver does not name the card


class Cuda(Fact):
    driver_floor: Ver = ""
    driver: Ver = ""
    older_drivers: Vers = ()
    sm_min: Ver = ""
    sm_max: Ver = ""
    gcc_max: Ver = ""


class CudaImage(Fact):
    os: Words
    cudnn: Text = "cudnn"


class TorchSeries(Fact):
    python: Span = ()
    python_preview: Ver = ""
    cuda: Vers = ()
    cuda_removed: Vers = ()
    rocm: Vers = ()
    cxx: Number = ""
    partial: Flag = False


class Torch(Fact):
    torchvision: Ver = ""
    torchaudio: Ver = ""
    also_cuda: Vers = ()


class Triton(Fact):
    triton: Ver


class TorchArchs(Fact):
    series: Vers
    cuda: Vers
    archs: Vers
    platform: Platform = "linux/amd64"
    ptx: Ver = ""


class Rocm(Fact):
    os: Words = ()
    archs: Words = ()
    torch: Vers = ()


class Dtk(Fact):
    torch: Ver = ""
    deepspeed: Ver = ""
    python: Ver = ""
    archs: Words = ()


class DcuImage(Fact):
    dtk: Ver
    os: Text
    torch: Ver = ""
    paddle: Text = ""
    python: Ver = ""
    gcc: Ver = ""
    package: Text = ""
    index: Url = ""


class Chip(Fact):
    names: Words = ()
    devices: Number = "8"
    pci: Text = ""  # VENDOR:DEVICE, as public lspci output gives it
    kubernetes_resource: Text = ""


class Cann(Fact):
    driver: Ver = ""
    home: Text = ""
    images: VersionPairs = _EMPTY
    os: Words = ()
    os_images: VersionPairs = _EMPTY
    partial: Flag = False


class TorchNpu(Fact):
    cann: Ver = ""
    python: Span = ()


class Release(Fact):
    cann: Ver = ""
    python: Vers = ()


class TensorFlow(Fact):
    adapter: Text
    python: Span
    pins: Words = ()
    no_wheel: Words = ()


class Download(Fact):
    url: Url


class DeepSpeedSeries(Fact):
    releases: Vers
    examined: Vers = ()


class CudaMatch(Fact):
    alike: Ranges


class Op(Fact):
    variable: Text
    offered: VersionPairs
    builder: Text = ""
    names: Words = ()
    since: Ver = ""
    last: Ver = ""
    also: Range = ""  # releases before `since` that had it too
    host: Flag = False
    at_start: Flag = False  # loaded by every job, as DeepSpeed's communication starts
    no_rocm: Flag = False
    x86_only: Flag = False
    python_only: Words = ()
    min_sm: Ver = ""
    cpu_level: Number = ""
    torch: Range = ""
    triton: VersionPairs = _EMPTY
    asks_for_gpu: Range = ""
    broken_in: Range = ""  # the releases in which it does not compile
    reads_torch: Range = ""  # the releases whose GPU sources read torch's headers, at DeepSpeed's own C++ standard
    fails_on: Range = ""  # the compute capabilities on which some of its kernels fail, as `note` says
    needs_env: Text = ""
    build_env: Pairs = _EMPTY
    build_env_in: Range = ""  # the releases that need it
    pip: Words = ()


ROCM_TAG = r"rocm(?P<rocm>[\d.]+)_(?P<os>[a-z]+[\d.]+)_py(?P<python>[\d.]+)_pytorch_(?:release_)?(?P<torch>[\d.]+)"
