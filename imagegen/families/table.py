"""The families, by name."""

from collections.abc import Mapping

from imagegen.families import amd, ascend, cpu, hygon, nvidia
from imagegen.families.family import Family

FAMILIES: Mapping[str, Family] = {
    "cpu": cpu.FAMILY,
    "cuda": nvidia.CUDA,
    "ngc": nvidia.NGC,
    "rocm": amd.FAMILY,
    "dcu": hygon.FAMILY,
    "ascend": ascend.FAMILY,
}
