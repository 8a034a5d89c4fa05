"""`make rig-gpu-wheels STATE=FOLDER`: the wheels that bench/extensions.py has built there, against torch on a GPU."""

import importlib
import itertools
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.rig
TYPES = ("float32", "float16", "bfloat16")


@pytest.fixture(scope="module")
def torch():
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    return torch


def imported(name):
    folder = Path(os.environ["STATE"], f"ours-{name}").resolve()
    record = json.loads((folder / "wheel.json").read_text())
    assert record["gpu_code"] == ["sm_90"]
    with zipfile.ZipFile(folder / record["file"]) as wheel:
        wheel.extractall(folder / "site")
    sys.path.insert(0, str(folder / "site"))
    module = importlib.import_module(name.replace("-", "_"))
    assert Path(module.__file__).is_relative_to(folder)
    return module


@pytest.fixture(scope="module")
def conv(torch):
    return imported("causal-conv1d")


@pytest.fixture(scope="module")
def flash(torch):
    return imported("flash-attn")


def assert_agrees(torch, ours, theirs, inputs, *, backward=True):
    """With torch's own in float64, within what the coarsest input's type allows: the result, and each gradient."""
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    inputs = [tensor.requires_grad_(backward) for tensor in inputs]
    found, expected = [ours(*inputs)], [theirs(*exact)]
    if backward:
        weights = torch.randn_like(found[0])
        found += torch.autograd.grad(found[0], inputs, weights)
        expected += torch.autograd.grad(expected[0], exact, weights.double())
    allowed = max(1e-4, *(4 * torch.finfo(tensor.dtype).eps for tensor in inputs))
    for one, other in zip(found, expected, strict=True):
        assert (one.double() - other).norm() / other.norm() < allowed


def convolved(torch, x, weight, bias):
    functional = torch.nn.functional
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight.unsqueeze(1), bias, groups=x.shape[1]))


# Each pair of types is a part of its own in each of the three .cu files.
@pytest.mark.parametrize(("of_input", "of_weight"), list(itertools.product(TYPES, TYPES)))
@pytest.mark.parametrize("width", [2, 3, 4])
def test_causal_conv1d_agrees_with_torchs_convolution(torch, conv, of_input, of_weight, width):
    def random(kind, *shape):
        return torch.randn(*shape, device="cuda", dtype=getattr(torch, kind))

    def whole(x, weight, bias):
        return conv.causal_conv1d_fn(x, weight, bias, activation="silu")

    def last(x, weight, bias):
        state = x[:, :, -width - 1 : -1].contiguous()
        return conv.causal_conv1d_update(x[:, :, -1].contiguous(), state, weight, bias, activation="silu")

    for x in (random(of_input, 2, 64, 301), random(of_input, 2, 304, 64).transpose(1, 2)):
        inputs = [x, random(of_weight, 64, width), random(of_weight, 64)]
        assert_agrees(torch, whole, lambda *given: convolved(torch, *given), inputs)
        assert_agrees(torch, last, lambda *given: convolved(torch, *given)[:, :, -1], inputs, backward=False)


# Together, these call each of its 72 files.
@pytest.mark.parametrize("kind", TYPES[1:])
@pytest.mark.parametrize("size", [32, 64, 96, 128, 192, 256])
@pytest.mark.parametrize("causal", [False, True])
def test_flash_attn_agrees_with_torchs_attention(torch, flash, kind, size, causal):
    def attended(*given):
        heads_first = (tensor.transpose(1, 2) for tensor in given)
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=causal).transpose(1, 2)

    inputs = [torch.randn(2, 515, 4, size, device="cuda", dtype=getattr(torch, kind)) for _ in range(3)]
    assert_agrees(torch, lambda *given: flash.flash_attn_func(*given, causal=causal), attended, inputs)

    def in_splits(*given):
        return flash.flash_attn_with_kvcache(*given, causal=causal, num_splits=2)

    assert_agrees(torch, in_splits, attended, inputs, backward=False)


# Dropout has kernels of its own, in the branches that the recipe settles at compile time.
@pytest.mark.parametrize("kind", TYPES[1:])
@pytest.mark.parametrize("size", [32, 64, 96, 128, 192, 256])
def test_flash_attn_with_dropout_agrees_with_torch_under_the_same_mask(torch, flash, kind, size):
    length, kept = 515, []

    def dropped(*given):
        result, _, signed = flash.flash_attn_func(*given, dropout_p=0.25, return_attn_probs=True)
        kept.append(~signed[:, :, :length, :length].signbit())
        return result

    def masked(query, key, value):
        weights = (torch.einsum("bqhd,bkhd->bhqk", query, key) / size**0.5).softmax(-1)
        return torch.einsum("bhqk,bkhd->bqhd", weights * kept[0] / 0.75, value)

    inputs = [torch.randn(2, length, 4, size, device="cuda", dtype=getattr(torch, kind)) for _ in range(3)]
    assert_agrees(torch, dropped, masked, inputs)
    assert kept[0].float().mean().item() == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("size", [64, 128])
def test_flash_attn_on_packed_sequences_with_shared_keys_agrees_with_torchs_attention(torch, flash, size):
    lengths = [1, 130, 384]
    starts = torch.tensor([0, *itertools.accumulate(lengths)], device="cuda", dtype=torch.int32)

    def packed(*given):
        return flash.flash_attn_varlen_func(*given, starts, starts, max(lengths), max(lengths), causal=True)

    def one_by_one(*given):
        attend = torch.nn.functional.scaled_dot_product_attention
        sequences = zip(*(tensor.transpose(0, 1)[None].split(lengths, dim=2) for tensor in given), strict=True)
        results = [attend(*sequence, is_causal=True, enable_gqa=True) for sequence in sequences]
        return torch.cat(results, dim=2)[0].transpose(0, 1)

    inputs = [torch.randn(sum(lengths), heads, size, device="cuda", dtype=torch.bfloat16) for heads in (8, 2, 2)]
    assert_agrees(torch, packed, one_by_one, inputs)
