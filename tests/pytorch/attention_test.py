"""hone.torch.attention, and the attention that the backend finds."""

import math

import pytest
import torch
import torch.nn.functional as F
from checks import assert_as_exact, problems, reasons

import hone
from hone.torch import _backend, _decision, _race

pytestmark = pytest.mark.usefixtures("hone_wins")
HIDDEN = torch.ones(20, 20, dtype=torch.bool).triu(1)


def operands(device="cpu", dtype=torch.float32):
    """Views of one projection, as a model has them."""
    x = torch.randn(2, 20, 3, 4, 16, device=device, dtype=dtype)
    return x.permute(2, 0, 3, 1, 4).unbind()


def exactly(q, k, v, mask=None, causal=False, causal_offset=None, key_lengths=None):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    y = torch.zeros(q.shape, dtype=torch.float64, device=q.device)
    for b in range(len(q)):
        length = k.shape[2] if key_lengths is None else int(key_lengths[b])
        offset = length - q.shape[2] if causal_offset is None else causal_offset
        for i in range(q.shape[2]):
            end = max(0, min(length, i + 1 + offset) if causal else length)
            scores = q[b, :, i, None].double() @ k[b, :, :end].double().mT / 4
            if mask is not None:
                scores += mask[:end] if mask.is_floating_point() else mask[:end].double().log()
            y[b, :, i, None] = scores.softmax(-1) @ v[b, :, :end].double()
    return y


@pytest.mark.parametrize("runner", ["hone", "pytorch"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"causal": True},
        {"causal": True, "causal_offset": 0},
        {"causal": True, "causal_offset": -2, "mask": torch.linspace(-1, 1, 20)},
        {"causal": True, "key_lengths": torch.tensor([3, 17], dtype=torch.int32)},
        {"mask": torch.arange(20) % 3 > 0, "key_lengths": torch.tensor([0, 9], dtype=torch.int32)},
    ],
)
def test_both_runners_give_the_same(monkeypatch, device, runner, options):
    if runner == "pytorch":
        monkeypatch.setattr(_decision, "race", lambda *_: ((1000.0, 1.0), True))
    options = {key: x.to(device) if torch.is_tensor(x) else x for key, x in options.items()}
    q, k, v = operands(device)
    q, k, v = q[:, :, :5], k[:, :2], v[:, :2]
    if "key_lengths" in options:
        v[0, :, 3:] = math.nan
    y = hone.torch.attention(q, k, v, **options)
    assert [row.runner for row in hone.torch.report()] == [runner]
    torch.testing.assert_close(y.double(), exactly(q, k, v, **options), rtol=0, atol=2e-6)


def test_a_race_takes_masks_lengths_and_repeats(monkeypatch):
    monkeypatch.setattr(_decision, "race", _race.race)
    q, k, v = operands()
    mask, lengths = (~HIDDEN).expand(2, 4, 20, 20), torch.tensor([20, 7], dtype=torch.int32)
    hone.torch.attention(q, k[:1].expand_as(k), v, mask, key_lengths=lengths)
    (row,) = hone.torch.report()
    assert row.hone_us > 0 and row.pytorch_us > 0


def test_opcheck():
    options = None, None, None, True, None, True
    torch.library.opcheck(torch.ops.hone._attention.default, (*operands(), *options))
    torch.library.opcheck(torch.ops.hone.attention.default, operands(), {"causal": True})


def test_a_direct_call_compiles():
    def attend(q, k, v):
        return hone.torch.attention(q, k, v, scale=0.5, causal=True, causal_offset=1)

    (problem,) = check(attend, operands())
    assert "--scale 0.5 --causal --causal-offset 1" in problem


def sdpa(q, k, v):
    y = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)
    return y.transpose(1, 2).reshape(2, 20, 64)


def twice(x):
    return x[:, :2, None].expand(2, 2, 2, 20, 16).reshape(2, 4, 20, 16)


def repeated(q, k, v):
    return F.scaled_dot_product_attention(q, twice(k), twice(v), attn_mask=~HIDDEN.to(q.device))


def repeated_and_written_out(q, k, v):
    return (q @ twice(k).transpose(2, 3)).softmax(-1) @ twice(v)


def views_its_result(q, k, v):
    y = F.scaled_dot_product_attention(q.contiguous(), k, v).transpose(1, 2)
    return y.reshape(2, 20, 4, 4, 4).permute(0, 2, 1, 3, 4).view(8, 20, 16)


def changes_q(q, k, v):
    q = q.clone()
    scores, changed = q @ k.mT, F.leaky_relu(q, 0.1, True)
    return scores.softmax(-1) @ v + changed


def as_transformers(q, k, v):
    scores = torch.matmul(q, k.transpose(2, 3)) * 0.25
    scores += q[:, :1, :1, :1] * torch.arange(20, device=q.device)
    weights = F.dropout(F.softmax(scores, dim=-1, dtype=q.dtype).to(q.dtype), 0.1, False)
    return torch.matmul(weights, v).transpose(1, 2).contiguous()


def filled_with(value, hidden=HIDDEN):
    return lambda q, k, v: (q @ k.mT / 4).masked_fill(hidden, value).softmax(3) @ v


def changes_k(q, k, v):
    k = k.clone()
    scores = q @ k.mT
    k[0] = 1
    return scores.softmax(-1) @ v + k


def returns_its_weights(q, k, v):
    weights = (q @ k.mT).softmax(-1)
    return weights @ v + weights[..., :16]


def check(function, inputs, **options):
    with torch.no_grad():
        y = torch.compile(function, backend="hone", fullgraph=True, **options)(*inputs)
        assert_as_exact(y, function(*inputs), function(*(x.double() for x in inputs)))
    return [problem for problem in problems() if problem.startswith("attention")]


@pytest.mark.parametrize(
    "function, words",
    [
        (sdpa, ["--causal-offset 0", "--scale 0.3", "--q-strides", "--heads-last"]),
        (repeated, ["--kv-heads 2", "--mask-dtype bool"]),
        (as_transformers, ["--scale 0.25", "--mask-shape 2x1x1x20", "--heads-last"]),
        (filled_with(-math.inf), ["--mask-dtype bool"]),
        (repeated_and_written_out, ["--kv-heads 2"]),
        (views_its_result, ["2x4x20x20x16"]),
        (filled_with(-3e38, HIDDEN | HIDDEN[3, :, None]), None),
        (changes_q, None),
        (lambda q, k, v: repeated(q[:, :1], k, v), None),
        (lambda q, k, v: (0.5 * q[0].bmm(k[0].mT)).softmax(-1).bmm(v[0]), ["1x4x20x20x16"]),
        (filled_with(-5.0), None),
        (lambda q, k, v: (q @ k.mT).softmax(-2) @ v, None),
        (lambda q, k, v: ((q @ k.mT + q[..., :1].mT) * 2).softmax(-1) @ v, None),
        (lambda q, k, v: (q @ k.mT + HIDDEN).softmax(-1) @ v, None),
        (changes_k, None),
        (returns_its_weights, None),
    ],
)
def test_what_is_taken(monkeypatch, function, words):
    monkeypatch.setattr(_backend, "compile_fx", lambda module, *_, **__: module.forward)
    found = check(function, operands())
    assert [[word for word in words if word in x] for x in found] == ([words] if words else [])


@pytest.mark.parametrize("function", [sdpa, repeated, as_transformers])
def test_inductor_compiles_the_rest(device, function):
    assert check(function, operands(device, torch.bfloat16))


def test_a_growing_cache_is_left():
    q, k, v = operands()
    assert not check(F.scaled_dot_product_attention, (q[:, :, :1], k, v), dynamic=True)
    assert "static cache" in reasons()
