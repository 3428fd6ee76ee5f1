"""hone-onnx, on small models and on a public one."""

# ruff: noqa: F811

import csv
import io
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from honed import BIN
from onnx_models import convert, model_of  # noqa: F401

from hone._onnx.command import run


def test_every_combination_of_sizes_with_duplicates_merged(convert):
    model = model_of(
        """g (float[batch, seq, 4] x) => (float[?] y) {
            a = MatMul(x, w)
            b = MatMul(a, w)
            y = Softmax(w)
        }""",
        w=(4, 4),
    )
    problems, _ = convert(model, "--dim", "batch=1,8", "--dim=seq=3", "--dim=seq=5")
    shapes = ("1x3x4", "1x5x4", "8x3x4", "8x5x4")
    assert sorted(problems) == [
        *(f"matmul --a-shape {shape} --b-shape 4x4 --constant-b" for shape in shapes),
        "softmax --shape 4x4",
    ]
    problems, notes = convert(model, "--dim", "batch=1", "--dtype", "bf16")
    assert problems == ["softmax --shape 4x4 --dtype bf16"]
    assert "skipped MatMul a and 1 more" in notes and "--dim seq=N" in notes
    assert "leave open batch, seq" in convert(model, "--dim", "bach=1")[1]


@pytest.mark.parametrize(
    "opset, node, problem",
    [
        (13, "Softmax", "2x3x4x5"),
        (13, "Softmax<axis=1>", "2x3x4x5 --axis 1"),
        (13, "LogSoftmax<axis=-2>", "2x3x4x5 --axis 2 --log"),
        (11, "Softmax", "2x60"),
        (12, "LogSoftmax<axis=-2>", "6x20 --log"),
        (11, "Softmax<axis=3>", "2x3x4x5"),
    ],
)
def test_softmax_follows_its_opset(convert, opset, node, problem):
    model = model_of(f"g (float[2, 3, 4, 5] x) => (float[?] y) {{ y = {node}(x) }}", opset)
    assert convert(model)[0] == [f"softmax --shape {problem}"]


def test_gemm_and_weights_behind_other_nodes(convert):
    model = model_of(
        """g (float16[?, 2] x, float16[3, 5] z, float[3, 5] w) => (float16[?] y) {
            t = Transpose(w)
            h = Cast<to=10>(t)
            i = Identity(h)
            a = Gemm<transA=1, alpha=0.1>(x, i, "")
            r = RandomNormalLike(i)
            s = Constant<value=float16 {0}>()
            b = Gemm<transB=1, beta=2.0>(a, r, s)
            y = MatMul(i, z)
        }""",
        w=(3, 5),
    )
    assert convert(model, "--dim", "x[0]=5")[0] == [
        "matmul --shape 2x3x5 --dtype f16 --alpha 0.1 --transpose-a --constant-b",
        "matmul --shape 2x5x3 --dtype f16 --bias-shape scalar --beta 2 --transpose-b",
        "matmul --shape 5x5x3 --dtype f16",
    ]


def test_shapes_that_the_model_computes(convert):
    model = model_of(
        """g (float[batch, 6, 8] x) => (float[1, 1] y)
        <int64[1] first = {0}, int64[1] two = {2}, int64[1] rest = {-1}, float[1, 1] r> {
            s = Shape(x)
            n = Gather(s, first)
            width = Shape<start=-1>(x)
            half = Div(width, two)
            target = Concat<axis=0>(n, rest, half)
            r = Reshape(x, target)
            y = Softmax(r)
        }"""
    )
    assert convert(model, "--dim", "batch=3")[0] == ["softmax --shape 3x12x4"]


def test_functions(convert):
    model = model_of(
        """g (float[2, 3] x) => (float[?] y) {
            a = local.Layer<along=0>(x, w)
            y = local.Layer(a, v)
        }
        <domain: "local", opset_import: ["": 18]>
        Layer <along> (input, weight, bias) => (output) {
            product = Gemm(input, weight, bias)
            output = Softmax<axis: int = @along>(product)
        }""",
        w=(3, 4),
        v=(4, 5),
    )
    assert convert(model)[0] == [
        "matmul --shape 2x4x3 --constant-b",
        "softmax --shape 2x4 --axis 0",
        "matmul --shape 2x5x4 --constant-b",
        "softmax --shape 2x5",
    ]


def test_nodes_may_come_in_any_order(convert):
    model = model_of(
        """g (float[2, 3] x, bool given) => (y) {
            y = Softmax(b)
            b = If<
                then_branch = t () => (q) { q = Relu(p) p = MatMul(a, v) },
                else_branch = e () => (r) { r = MatMul(a, v) }>(given)
            a = local.Layer(x, w)
        }
        <domain: "local", opset_import: ["": 18]>
        Layer (input, weight) => (output) { output = Relu(p) p = MatMul(input, weight) }""",
        w=(3, 4),
        v=(4, 5),
    )
    assert convert(model)[0] == [
        "matmul --shape 2x4x3 --constant-b",
        "matmul --shape 2x5x4 --constant-b",
        "softmax --shape 2x5",
    ]


@pytest.mark.parametrize(
    "nodes, cycle",
    [
        ("y = Softmax(a) a = Relu(b) b = Abs(a)", "Relu a > Abs b > Relu a"),
        ("y = Softmax(y)", "Softmax y > Softmax y"),
        ("y = If<then_branch = t () => (y) {}, else_branch = e () => (x) {}>(x)", "If y > If y"),
    ],
)
def test_a_cycle_is_refused(convert, nodes, cycle):
    problems, notes = convert(model_of(f"g (float[2] x) => (y) {{ {nodes} }}"))
    assert problems == [] and f"its nodes form a cycle: {cycle}" in notes


def nested_functions(count, body, last="y = Softmax(x)"):
    """Each has this body, in which NEXT is the next function."""
    bodies = [body.replace("NEXT", f"local.F{i + 1}") for i in range(count)] + [last]
    return model_of(
        "g (float[2] x) => (y) { y = local.F0(x) }"
        + "".join(
            f'<domain: "local", opset_import: ["": 18]> F{i} (x) => (y) {{ {text} }}'
            for i, text in enumerate(bodies)
        )
    )


def test_functions_that_expand_too_far_are_refused(convert):
    twice = "a = NEXT(x) y = NEXT(a)"
    branch = "() => (b) { b = NEXT(x) }"
    branches = f"y = If<then_branch = t {branch}, else_branch = e {branch}>(x)"
    assert convert(nested_functions(4, twice))[0] == ["softmax --shape 2"]
    for body in (twice, branches):
        assert "its functions expand to more than" in convert(nested_functions(24, body))[1]
    assert "nested too deeply" in convert(nested_functions(2000, "y = NEXT(x)"))[1]
    notes = convert(nested_functions(1, "y = NEXT(x)", last="y = local.F0(x)"))[1]
    assert "its functions form a cycle: F0 > F1 > F0" in notes


def test_loops_that_multiply_the_work_are_refused(convert, monkeypatch):
    monkeypatch.setattr("hone._onnx.structure.MOST_ADDED_NODES", 100)
    nodes = ""
    for i in range(12):
        grow = f"more{i} = Concat<axis=0>(s{i}, x)"
        body = f"b (i, go, s{i}) => (go, more{i}) {{ {grow} {nodes} }}"
        nodes = f'y{i} = Loop<body = {body}>("", "", x)'
    assert "take more than" in convert(model_of(f"g (float[2] x) => (y11) {{ {nodes} }}"))[1]


def test_control_characters_in_names_are_escaped(convert):
    model = model_of("g (float[N, 2] x) => (y) { y = Softmax(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a\x1b[2J\x9b"
    assert "a\\x1b[2J\\x9b" in convert(model)[1]


def test_branches(convert):
    branches = """If<
        then_branch = t () => (float[?, ?] p) { p = MatMul(x, w) },
        else_branch = e () => (float[?, ?] q) { q = MatMul(x, v) }>"""
    text = f"""g (float[2, 3] x, bool given) => (float[?] y) <bool fixed = {{0}}> {{
        a = {branches}(CONDITION)
        y = Softmax(a)
    }}"""
    first, second = (f"matmul --shape 2x{n}x3 --constant-b" for n in (4, 5))
    problems, notes = convert(model_of(text.replace("CONDITION", "given"), w=(3, 4), v=(3, 5)))
    assert problems == [first, second] and "give different shapes" in notes
    problems, _ = convert(model_of(text.replace("CONDITION", "fixed"), w=(3, 4), v=(3, 5)))
    assert problems == [second, "softmax --shape 2x5"]


def test_loops(convert):
    model = model_of(
        """g (float[2, 3] x, float[7, 2, 6] series) => (float[?] y) <int64 trips = {4}> {
            last, grown, all = Loop<body = b (i, go, same, growing) => (on, next, more, each) {
                on = Identity(go)
                next = MatMul(same, w)
                more = Concat<axis=0>(growing, same)
                each = Identity(next)
                unknown = LogSoftmax(growing)
            }>(trips, "", x, x)
            y = Softmax(all)
            scanned = Scan<num_scan_inputs=1, body = s (item) => (out) {
                out = MatMul(w, v)
                unused = Softmax(item)
            }>(series)
            z = Softmax(scanned)
        }""",
        w=(3, 3),
        v=(3, 1),
    )
    problems, notes = convert(model)
    assert problems == [
        "matmul --shape 2x3x3 --constant-b",
        "softmax --shape 4x2x3",
        "matmul --shape 3x1x3 --constant-b",
        "softmax --shape 2x6",
        "softmax --shape 7x3x1",
    ]
    assert "Loop last > LogSoftmax unknown" in notes and "from one iteration" in notes


def test_a_loop_whose_condition_stays_true_runs_to_its_count(convert):
    text = """g (float[2] x, bool given) => (y) <int64 trips = {4}, bool yes = {1}> {
        all = Loop<body = b (i, go) => (on, each) { on = And(go, MORE) each = Relu(x) }>(trips, yes)
        y = Softmax(all)
    }"""
    assert convert(model_of(text.replace("MORE", "yes")))[0] == ["softmax --shape 4x2"]
    assert "repeats is decided as it runs" in convert(model_of(text.replace("MORE", "given")))[1]


def test_a_shape_that_follows_the_counter_is_not_blamed_on_the_data(convert):
    text = """g (int64 trips) => (y) <int64 one = {1}> {
        y = Loop<body = b (i, go) => (go, each) {
            steps = Range(one, i, one) real = Cast<to=1>(steps) each = Softmax(real)
        }>(trips, "")
    }"""
    assert "depends on the iteration of Loop y" in convert(model_of(text))[1]


def test_loops_over_sequences(convert):
    model = model_of(
        """g (float[5, 2, 3] x, seq(float[n, 3]) given) => (y) {
            parts = SplitToSequence<keepdims=0>(x)
            count = SequenceLength(parts)
            none = SequenceEmpty()
            kept, all, stacked = Loop<body = b (i, go, items, done) => (go, items, more, product) {
                item = SequenceAt(items, i)
                product = MatMul(item, w)
                more = SequenceInsert(done, product)
            }>(count, "", parts, none)
            joined = ConcatFromSequence<axis=0>(all)
            y = Softmax(joined)
            z = Softmax(stacked)
            mapped = SequenceMap<body = m (each) => (out) { out = MatMul(each, w) }>(given)
        }""",
        w=(3, 4),
    )
    assert "give --dim n=N" in convert(model)[1]
    problems, notes = convert(model, "--dim", "n=7")
    assert problems == [f"matmul --shape {m}x4x3 --constant-b" for m in (2, 7)]
    reason = "an input's shape is unknown: the contents of a sequence are not followed through"
    assert notes.splitlines()[:-1] == [
        f"skipped Softmax y: {reason} SequenceEmpty none",
        f"skipped Softmax z: {reason} SequenceLength count",
    ]


def test_a_sequence_whose_shapes_change_in_a_loop_gives_no_row(convert):
    model = model_of(
        """g (float[2, 3] x, int64 trips) => (y) {
            first = SequenceConstruct(x)
            y = Loop<body = b (i, go, items) => (go, more) {
                item = SequenceAt(items, i)
                product = MatMul(item, w)
                more = SequenceConstruct(product)
            }>(trips, "", first)
        }""",
        w=(3, 4),
    )
    problems, notes = convert(model)
    assert problems == [] and "from one iteration" in notes


@pytest.mark.parametrize(
    "inputs, nodes, reason",
    [
        ("double[2, 2] x", "y = MatMul(x, x)", "no kernels for DOUBLE"),
        ("float[2, 3] x", "y = MatMul(x, x)", "does not fit"),
        ("float[2, 3] x", "y = com.microsoft.FusedMatMul(x, x)", "does not fit"),
        ("float[n] x", "g = com.microsoft.Gelu(x) y = Softmax(g)", "give --dim n=N"),
        ("float[2, 2] x, float[3] c", "y = Gemm(x, x, c)", "broadcast"),
        ("float[1, 1, 1, 1, 1, 1, 2] x", "y = Softmax(x)", "rank 7"),
        ("float[0, 2] x", "y = Softmax(x)", "empty"),
        ("float[2] x", "n = NonZero(x) f = Cast<to=1>(n) y = Softmax(f)", "NonZero n depends"),
        ("float[2] x", "c = other.Custom(x) y = Softmax(c)", "Custom c is not one"),
        ("float[2, 2] x", 'y = Einsum<equation="ij,jk">(x, x)', "Einsum is not"),
        ("float[2, 2] x", "y = other.MatMul(x, x)", "other.MatMul is not"),
    ],
)
def test_what_is_skipped_is_listed(convert, inputs, nodes, reason):
    problems, notes = convert(model_of(f"g ({inputs}) => (float[] y) {{ {nodes} }}"))
    assert problems == [] and notes.startswith("skipped ") and reason in notes


def test_a_declared_shape_bridges_an_unknown_operator(convert):
    text = "g (float[n] x) => (y) <float[n, 2] c> { c = other.Custom(x) y = Softmax(c) }"
    assert convert(model_of(text), "--dim", "n=3")[0] == ["softmax --shape 3x2"]


@pytest.mark.parametrize(
    "nodes",
    [
        "c = other.Custom(x) y = Softmax(c)",
        "c = Compress<axis=0>(x, keep) y = Softmax(c)",
        "s = SequenceConstruct(x, x) c = ConcatFromSequence<axis=0>(s) y = Softmax(c)",
        """y = If<then_branch = t () => (p) <float[unk__368, 2] d> {
                d = other.F(x) p = Softmax(d)
            }, else_branch = e () => (x) {}>(keep)""",
    ],
)
def test_a_size_that_the_model_names_inside_is_asked_for(convert, nodes):
    inside = "" if "If" in nodes else "<float[unk__368, 2] c>"
    model = model_of(f"g (float[9, 2] x, bool[9] keep) => (y) {inside} {{ {nodes} }}")
    assert "give --dim unk__368=N" in convert(model)[1]
    assert convert(model, "--dim", "unk__368=3")[0] == ["softmax --shape 3x2"]


def test_external_data_is_not_needed_and_labels_stay_text(tmp_path, client):
    model = model_of("g (float[2, 30] x) => (y) { y = MatMul(x, w) }", w=(30, 40))
    model.graph.node[0].name = '=1+1,"é";=2\r\n' + "ü" * 500
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    program = Path(sys.executable).with_name("hone-onnx")
    subprocess.run([program, "model.onnx", "-o", "model.csv"], cwd=tmp_path, check=True)
    [task] = client.check_sweep(tmp_path / "model.csv")
    assert task.problem == "matmul --shape 2x40x30 --constant-b"
    assert task.name.startswith('MatMul =1+1,"é" =2  üü')


@pytest.mark.parametrize("content", [None, b"", b"op,shape\nsoftmax,3\n"])
def test_a_file_that_is_no_model_is_named(tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "bad.onnx").write_bytes(content)
    assert run([str(tmp_path / "bad.onnx"), "-o", str(tmp_path / "out.csv")]) == 2
    assert "bad.onnx" in capsys.readouterr().err and not (tmp_path / "out.csv").exists()


def problems_of_a_run(path, batch, tokens):
    model = onnx.load(path)
    weights = {tensor.name for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type in ("MatMul", "Softmax")]
    names = list({name for node in nodes for name in node.input})
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {given.name: np.ones((batch, tokens), np.int64) for given in session.get_inputs()}
    arrays = dict(zip(names, session.run(names, feed), strict=True))
    return {
        (
            *("x".join(map(str, arrays[name].shape)) for name in node.input),
            node.input[-1] in weights,
        )
        for node in nodes
    }


@pytest.mark.full
def test_a_bert_model_gives_the_shapes_of_a_real_run(capsys, daemon, tmp_path):
    path = BIN.parent / "all-MiniLM-L6-v2.onnx"
    if not path.exists():
        url = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"
        shutil.move(urllib.request.urlretrieve(url, tmp_path / path.name)[0], path)
    assert run([str(path), "--dim", "batch_size=1,8", "--dim", "sequence_length=37"]) == 0
    text, notes = capsys.readouterr()
    assert "skipped" not in notes
    found = {
        (*filter(None, (row["shape"], row["a-shape"], row["b-shape"])), bool(row["constant-b"]))
        for row in csv.DictReader(io.StringIO(text))
        if row["op"] != "attention"
    }
    assert found == problems_of_a_run(path, 1, 37) | problems_of_a_run(path, 8, 37)
    assert text.count("8x12x37x32," * 3 + "8x1x1x37") == 1
    (tmp_path / "model.csv").write_text(text)
    assert "14 of 14 rows" in daemon.hone("sweep", tmp_path / "model.csv", "--check").stderr
