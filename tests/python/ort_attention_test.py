"""The attention that the provider takes, against ONNX Runtime's own."""

# ruff: noqa: F811

import numpy as np
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from ort_sessions import VERSION, environment, floats, needs_provider, pair  # noqa: F401

pytestmark = needs_provider

LOWEST = np.finfo("f4").min
WRITTEN = """g (float[b,s,3,d] q, float[b,t,3,d] k, float[b,t,3,d] v, {mask}[?,?,?,?] mask)
    => (y) {{ qt = Transpose<perm=[0,2,1,3]>(q) kt = Transpose<perm=[0,2,3,1]>(k)
    vt = Transpose<perm=[0,2,1,3]>(v) {nodes}
    o = MatMul(p, vt) y = Transpose<perm=[0,2,1,3]>(o) }}"""
BERT = "a = MatMul(qt, kt) c = Div(a, four) m = Add(c, mask) p = Softmax<axis=-1>(m)"


def heads(batch, queries, keys, depth=16):
    sizes = {"q": queries, "k": keys, "v": keys}
    return {x: floats(batch, size, 3, depth, seed=ord(x)) for x, size in sizes.items()}


def seen(*shape):
    """Each query sees its first key, and about half of the others."""
    return (floats(*shape) > 0) | (np.arange(shape[-1]) == 0)


@pytest.mark.parametrize("hidden", [-10000, LOWEST, -np.inf])
def test_written_attention_is_one_call(pair, hidden):
    both = pair(WRITTEN.format(mask="float", nodes=BERT), four=4.0)
    assert both.pieces == [9]
    for batch, queries, keys in [(2, 5, 5), (1, 1, 70), (2, 67, 33)]:
        for shape in [(batch, 1, 1, keys), (1, 3, queries, keys)]:
            both.agree(
                **heads(batch, queries, keys), mask=np.where(seen(*shape), 0, hidden).astype("f4")
            )
    assert [problem.split()[0] for problem in both.problems] == ["attention"] * 6


def test_a_query_whose_keys_all_have_the_lowest_mask_takes_their_mean(pair):
    both = pair(WRITTEN.format(mask="float", nodes=BERT), four=4.0)
    both.agree(**heads(2, 5, 9), mask=np.full((2, 1, 1, 9), LOWEST))


@pytest.mark.parametrize(
    ("nodes", "count"),
    [
        ("a = MatMul(qt, kt) m = Where(mask, a, low) p = Softmax<axis=3>(m)", 8),
        ("n = Not(mask) a = MatMul(qt, kt) m = Where(n, low, a) p = Softmax<axis=3>(m)", 8),
        (
            """qs = Mul(qt, half) ks = Mul(kt, half) a = MatMul(qs, ks) f = Where(mask, zero, low)
            m = Add(a, f) w = Softmax<axis=-1>(m) n = IsNaN(w) p = Where(n, zero, w)""",
            12,
        ),
    ],
)
@pytest.mark.parametrize("low", [float(LOWEST), -np.inf])
def test_other_ways_to_write_it(pair, nodes, count, low):
    both = pair(WRITTEN.format(mask="bool", nodes=nodes), low=low, half=0.5, zero=0.0)
    assert both.pieces == [count]
    both.agree(**heads(2, 7, 9), mask=seen(2, 1, 7, 9))


@pytest.mark.parametrize("sizes", [(1, 3, 4, 600), (2, 0, 4, 8), (2, 3, 0, 8), (0, 3, 4, 8)])
def test_written_attention_runs_at_every_size(pair, sizes):
    both = pair(WRITTEN.format(mask="float", nodes=BERT), four=4.0)
    both.agree(**heads(*sizes), mask=floats(1, 1, 1, sizes[2]))


def test_a_shape_that_is_declared_wrongly_is_named(pair):
    text = """g (float[1,3,5,5] x, int64[?] shape) => (y) <float[a,b,c,d] q> {
        q = Reshape(x, shape) t = Transpose<perm=[0,1,3,2]>(x) s = MatMul(q, t)
        p = Softmax(s) y = MatMul(p, x) }"""
    with pytest.raises(Fail, match="q is 3x5x5, which is not the shape that the model declares"):
        pair(text).own.run(None, {"x": floats(1, 3, 5, 5), "shape": np.array([3, 5, 5])})


def test_weights_that_are_an_output_leave_three_pieces(pair):
    both = pair(WRITTEN.format(mask="float", nodes=BERT).replace("(y)", "(y, p)"), four=4.0)
    assert len(both.pieces) == 3
    both.agree(**heads(2, 5, 6), mask=floats(2, 1, 1, 6))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["float", "bool"])
def test_onnx_attention_with_a_past(pair, causal, mask):
    text = f"""g (float[b,s,64] q, float[b,s,32] k, float[b,s,16] v, {mask}[s,t] mask,
                  float[b,2,p,16] pk, float[b,2,p,8] pv) => (y, nk, nv) {{
        y, nk, nv = Attention<is_causal={causal}, q_num_heads=4, kv_num_heads=2>
            (q, k, v, mask, pk, pv) }}"""
    both = pair(text, 23)
    assert both.pieces == [1]
    for fresh, past in [(5, 0), (1, 9), (4, 3)]:
        shape = (fresh, fresh + past)
        both.agree(
            **{x: floats(2, fresh, width) for x, width in {"q": 64, "k": 32, "v": 16}.items()},
            mask=floats(*shape) if mask == "float" else seen(*shape),
            pk=floats(2, 2, past, 16),
            pv=floats(2, 2, past, 8),
        )


@pytest.mark.parametrize(("attributes", "pieces"), [("is_causal=1", [1]), ("softcap=2.0", [])])
def test_onnx_attention_with_its_heads_apart(pair, attributes, pieces):
    text = f"""g (float[b,3,s,16] q, float[b,3,t,16] k, float[b,3,t,16] v) => (y)
        {{ y = Attention<scale=0.5, {attributes}>(q, k, v) }}"""
    both = pair(text, 23)
    assert both.pieces == pieces
    both.agree(**{name: x.swapaxes(1, 2).copy() for name, x in heads(2, 5, 8).items()})


PADDINGS = [np.array([6, 3], "i4"), seen(2, 6).astype("i4"), seen(2, 6, 6).astype("i4")]


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("causal", [0, 1])
def test_multi_head_attention(pair, padding, causal):
    text = f"""g (float[b,s,48] q, float[b,s,48] k, float[b,s,48] v, float[1,3,s,s] extra,
                  int32[{",".join("?" * padding.ndim)}] padding) => (y) {{
        y = com.microsoft.MultiHeadAttention<num_heads=3, unidirectional={causal}>
            (q, k, v, bias, padding, extra) }}"""
    both = pair(text, bias=floats(144))
    assert both.pieces == [1]
    inputs = {name: x.reshape(2, 6, 48) for name, x in heads(2, 6, 6).items()}
    both.agree(**inputs, padding=padding, extra=floats(1, 3, 6, 6))


@pytest.mark.parametrize(("queries", "keys"), [(5, 9), (1, 9), (9, 5)])
@pytest.mark.parametrize("padding", ["", "padding"])
def test_causal_multi_head_attention_on_other_keys(pair, queries, keys, padding):
    text = f"""g (float[b,s,48] q, float[b,t,48] k, float[b,t,48] v, int32[b,t] padding) => (y) {{
        y = com.microsoft.MultiHeadAttention<num_heads=3, unidirectional=1>
            (q, k, v, "", "{padding}") }}"""
    both = pair(text)
    assert both.pieces == [1]
    inputs = {name: x.reshape(2, -1, 48) for name, x in heads(2, queries, keys).items()}
    both.agree(**inputs, padding=seen(2, keys).astype("i4"))


@pytest.mark.parametrize("padding", [*PADDINGS, np.array([6, 4, 0, 2], "i4")])
def test_attention_with_weights(pair, padding):
    text = f"""g (float[b,s,20] x, int32[{",".join("?" * padding.ndim)}] padding) => (y) {{
        y = com.microsoft.Attention<num_heads=3, qkv_hidden_sizes=[24, 24, 12]>
            (x, w, bias, padding) }}"""
    both = pair(text, w=floats(20, 60) / 4, bias=floats(60))
    assert both.pieces == [1]
    both.agree(x=floats(2, 6, 20), padding=padding)


def group_query(pair, rotary="", packed=False, pieces=1):
    inputs = "float[b,s,128] q" if packed else "float[b,s,64] q, float[b,s,32] k, float[b,s,32] v"
    text = f"""g ({inputs}, float[b,2,p,16] pk, float[b,2,p,16] pv, int32[b] last, int32 total)
        => (y, nk, nv) {{ y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2
        {rotary}>
        (q, {", " if packed else "k, v"}, pk, pv, last, total{", cos, sin" * bool(rotary)}) }}"""
    both = pair(text, cos=np.cos(floats(32, 8)), sin=np.sin(floats(32, 8)))
    assert len(both.pieces) == pieces
    return both


def step(lengths, fresh, room, packed=False):
    widths = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
    return {
        **{x: floats(len(lengths), fresh, width, seed=ord(x)) for x, width in widths.items()},
        **{x: floats(len(lengths), 2, room, 16, seed=ord(x[1])) for x in ("pk", "pv")},
        "last": np.array(lengths, "i4") - 1,
        "total": np.array(max(lengths), "i4"),
    }


@pytest.mark.parametrize("rotary", ["", ", do_rotary=1", ", do_rotary=1, rotary_interleaved=1"])
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(pair, rotary, packed):
    both = group_query(pair, rotary, packed)
    for sizes in [([7, 7], 7, 0), ([10, 10], 1, 9), ([10, 4], 1, 9), ([12], 5, 7)]:
        both.agree(**step(*sizes, packed))


@pytest.mark.parametrize("other", ["causal=0", "local_window_size=3", "smooth_softmax=1"])
def test_other_kinds_of_group_query_attention_are_left(pair, other):
    if other == "causal=0" and VERSION < (1, 30):
        pytest.skip("this ONNX Runtime has no such attribute")
    group_query(pair, f", {other}", pieces=0)


def test_the_past_and_the_present_may_be_one_buffer(pair):
    both, feed, results = group_query(pair, ", do_rotary=1"), step([10, 4], 1, 20), []
    for session in (both.plain, both.own):
        binding = session.io_binding()
        values = {x: onnxruntime.OrtValue.ortvalue_from_numpy(y.copy()) for x, y in feed.items()}
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("y")
        binding.bind_ortvalue_output("nk", values["pk"])
        binding.bind_ortvalue_output("nv", values["pv"])
        session.run_with_iobinding(binding)
        results.append(binding.copy_outputs_to_cpu())
    for expected, found in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "cause"), [(([30], 1, 9), "seqlens_k holds 29"), (([40], 1, 39), "32 positions")]
)
def test_lengths_past_a_buffer_are_refused(pair, sizes, cause):
    with pytest.raises(InvalidArgument, match=cause):
        group_query(pair, ", do_rotary=1").own.run(None, step(*sizes))
