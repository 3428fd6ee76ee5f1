"""What a session with hone's provider takes, and how hone-onnx --tune settles that."""

# ruff: noqa: F811

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from honed import BIN, ROOT
from ort_sessions import (  # noqa: F401
    LIBRARY,
    VERSION,
    environment,
    floats,
    model_with,
    needs_provider,
    pair,
    quiet,
)

import hone
from hone._onnx import timing, tuning
from hone._onnx.command import run

pytestmark = needs_provider

TEXT = """g (float[rows,64] x) => (float[rows,40] y)
    { p = MatMul(x, w) h = Add(p, bias) r = Relu(h) y = Softmax(r) }"""
WEIGHTS = {"w": floats(64, 40) / 8, "bias": floats(40)}


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "<b>é.onnx"
    onnx.save(model_with(TEXT, **WEIGHTS), path, save_as_external_data=True)
    return path


@pytest.fixture
def tune(model, capsys, monkeypatch):
    """Runs the command with made-up speedups: the product's at each size, then the softmax's."""

    def tune(product, softmax, *words, whole=2):
        speedups = iter([product, softmax])
        monkeypatch.setattr(
            timing, "replaced_nodes", lambda *_: [(0.25, 0.25 / x) for x in next(speedups)]
        )
        monkeypatch.setattr(timing, "whole_runs", lambda *_: (40, 40 / whole))
        assert run([str(model), "--tune", "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return tune


def calls(model, rows=3, options=None):
    """The operators that hone runs in a new session, whose output is checked."""
    trace, feed = model.with_name("trace"), {"x": floats(rows, 64)}
    trace.write_text("")
    found = hone.ort.session(model, options, trace=trace).run(None, feed)
    expected = onnxruntime.InferenceSession(model).run(None, feed)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    return re.findall(r"^call\t.*\t(\w+) --", trace.read_text(), re.MULTILINE)


def test_an_empty_cache_takes_nothing_and_says_how_to_tune(model, capfd):
    assert calls(model) == []
    assert f"hone-onnx {model} --dim" in capfd.readouterr().err
    assert not model.with_name("cache.db").exists()


def test_a_damaged_cache_takes_nothing_and_is_named(model, capfd):
    model.with_name("cache.db").write_text("not a cache" * 100)
    assert calls(model) == []
    assert "cache.db" in capfd.readouterr().err


def test_the_command_tunes_checks_and_prints(model, capsys):
    assert run([str(model), "--dim", "rows=3..4", "--tune"]) == 0
    text = capsys.readouterr().out
    assert re.findall(r"^rows=(\d): \S+ ms before, \S+ ms after", text, re.MULTILINE) == ["3", "4"]
    rows = re.findall(r"% +1 +\S+ +\S+ +(hone|onnxruntime) +(matmul|softmax)", text)
    assert len(rows) == 4
    assert set(calls(model)) == {op for runner, op in rows if runner == "hone"}
    assert re.search(r"^before_ms \S+\nafter_ms \S+\nnodes_taken \d\n\Z", text, re.MULTILINE)


def test_a_pattern_is_taken_only_if_it_wins_at_every_tuned_size(model, tune):
    result = tune([1.5, 1.1], [3, 0.9], "--dim", "rows=1,8")
    assert (result["before_ms"], result["after_ms"]) == (0.08, 0.04)
    assert result["nodes_taken"] > 0
    assert [(x["runner"], x["count"], x["share"]) for x in result["runs"][0]["problems"]] == [
        ("hone", 1, 0.25),
        ("onnxruntime", 1, 0.25),
    ]
    for rows in (1, 8, 300):
        assert calls(model, rows) == ["matmul"]
    options = quiet()
    options.intra_op_num_threads = 1
    assert calls(model, options=options) == [] or len(os.sched_getaffinity(0)) == 1

    # A later tuning adds to the sizes, and replaces the times of those that it repeats.
    tune([0.9], [2], "--dim", "rows=8")
    assert calls(model) == ["softmax"]


def test_nothing_is_taken_if_the_whole_model_is_slower(model, tune):
    assert tune([2], [2], "--dim", "rows=1", whole=0.9)["nodes_taken"] == 0
    assert calls(model) == []

    # These two runs have the same problems.
    onnx.save(model_with(TEXT.replace(" x)", " x, float[n] unused)"), **WEIGHTS), model)
    assert tune([2, 3], [2, 3], "--dim", "rows=1", "--dim", "n=1,2", whole=0.9)["nodes_taken"] == 0


def test_nothing_is_taken_if_the_outputs_differ(model, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "_MOST_DIFFERENCE", -1)
    assert run([str(model), "--tune", "--dim", "rows=1"]) == 1
    assert "the output y differs" in capsys.readouterr().err
    assert calls(model) == []


def test_the_report_shows_the_model(model, tune):
    tune([2], [0.5], "--dim", "rows=1")
    subprocess.run([BIN / "hone", "report", "-o", model.with_name("report.html")], check=True)
    html = model.with_name("report.html").read_text()
    assert "/&lt;b&gt;é.onnx rows=1</h2>" in html
    assert re.search(r"<td>matmul [^\n]*<td>25.0%[^\n]*<td>hone\n", html)
    assert re.search(r"<td>softmax [^\n]*<td>ONNX Runtime [\d.]+\n", html)


def test_the_sweep_file_has_the_providers_problems(pair, tmp_path, capsys, client):
    text = """g (float[rows,64] x, float[2,rows,8] a, float[2,8,5] b) => (y, z)
        { p = Gemm<transB=1>(x, w, bias) y = LogSoftmax(p) z = MatMul(a, b) }"""
    weights = {"w": floats(40, 64), "bias": floats(40)}
    onnx.save(model_with(text, **weights), tmp_path / "model.onnx")
    assert run([str(tmp_path / "model.onnx"), "--dim", "rows=6"]) == 0
    written = {task.problem for task in client.check_sweep(capsys.readouterr().out)}
    both = pair(text, **weights)
    both.agree(x=floats(6, 64), a=floats(2, 6, 8), b=floats(2, 8, 5))
    assert set(both.problems) == written


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give --dim 'rows=N'"),
        (["--dim", "columns=1"], "the inputs leave open rows"),
        (["--input", "z=z.npy"], "with a NAME among x"),
        (["--input", "x=absent.npy"], "cannot read absent.npy"),
        (["--input", "x=x.npy", "--dim", "rows=2,64"], "x has rows=2, and --dim says 64"),
        (["--dim", f"rows={10**14}"], "would not fit in memory"),
        (["-o", "rows.csv"], "neither -o nor --dtype"),
    ],
)
def test_bad_input_is_named(model, capsys, monkeypatch, words, cause):
    monkeypatch.chdir(model.parent)
    np.save("x.npy", floats(2, 64))
    assert run([str(model), "--tune", *words]) == 2
    assert cause in capsys.readouterr().err


def test_runs_of_many_sizes_may_overlap(pair):
    both = pair(TEXT, **WEIGHTS)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: both.agree(x=floats(rows % 50 * 7, 64)), range(400)))
    assert len(set(both.problems)) == 2 * 49


def test_the_branches_of_an_if_are_taken(pair):
    text = """g (float[rows,64] x, bool c) => (y) { y = If(c) <
        then_branch = a () => (float[rows,40] p) { p = MatMul(x, w) },
        else_branch = b () => (float[rows,40] s) { q = MatMul(x, w) s = Softmax(q) }> }"""
    both = pair(text, w=WEIGHTS["w"])
    assert both.pieces == [1, 1, 1] if VERSION >= (1, 24, 4) else both.pieces in ([1], [1, 1])
    for condition in (True, False):
        both.agree(x=floats(3, 64), c=np.array(condition))


def test_options_may_serve_several_sessions(model):
    options = quiet()
    session = hone.ort.session(model, options, trial="all")
    assert session.get_providers() == [hone.ort.PROVIDER, "CPUExecutionProvider"]
    assert calls(model, options=options) == []


def test_a_node_whose_result_is_unused_is_left(pair):
    both = pair("g (float[rows,64] x) => (y) { p = MatMul(x, w) y = Softmax(x) }", w=WEIGHTS["w"])
    assert both.pieces == [1]
    both.agree(x=floats(2, 64))


def test_a_session_is_silent_and_loads_no_grpc(model):
    script = "import sys, hone; hone.ort.session(sys.argv[1], trial='all'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, model], check=True, capture_output=True)
    assert done.stderr == b""
    assert b"grpc" not in done.stdout.split()


def test_a_c_program_loads_it(model, tmp_path):
    settings = (BIN.parent / "CMakeCache.txt").read_text()
    headers = re.search("HONE_ONNXRUNTIME_HEADERS:PATH=(.*)", settings)[1]
    [runtime] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(runtime)
    source, program = ROOT / "docs/examples/onnx_session.c", tmp_path / "program"
    link = [runtime, f"-Wl,-rpath,{tmp_path}", "-o", program]
    subprocess.run(["cc", "-Wall", "-Werror", "-isystem", headers, source, *link], check=True)
    done = subprocess.run([program, LIBRARY, model], check=True, capture_output=True, text=True)
    assert "hone takes no node of this model" in done.stderr
