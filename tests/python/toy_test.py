"""Every layer serves tests/toy/stock.cc, an operator that none of them has heard of."""

import json
import subprocess

import numpy as np
import pytest
import tritonclient.grpc as triton
from honed import BIN, resident_bytes, wait_until
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import hone

TOY = BIN.parent / "toy"
PRICES = np.array([1.5, 2, -3, 0.25], "f4")
COUNTS = np.array([2, 70_000, 5, 0], "i4")
FEES = np.array([1, 0, 0.5, 2], "f4")
LIMITS = np.array([9, 3, 5, 9], "i4")
HELD = np.minimum(COUNTS, LIMITS)
SHAPES = "stock --prices-shape 5000 --counts-shape 5000"


@pytest.fixture
def toy(start):
    return start(programs=TOY, opencl=True)


@pytest.fixture
def client(toy):
    with hone.connect(toy.address) as client:
        yield client


def ask(toy, words):
    """The ordinary `hone` learns the operator from the daemon."""
    done = toy.hone(*words.split(), "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_results(results, worth, held):
    assert [np.asarray(result).dtype.name for result in results] == [worth.dtype.name, "int32"]
    np.testing.assert_array_equal(results[0], worth)
    np.testing.assert_array_equal(results[1], held)


def test_it_is_listed_and_has_help(toy, client):
    stock = ask(toy, "operators")["operators"][-1]
    assert [x["name"] for x in stock["operands"]] == ["prices", "counts", "fees", "limits"]
    assert {"rate", "limits-dtype", "constant-prices"} <= {x["name"] for x in stock["attributes"]}
    assert client.operators()[-1].results == ("worth", "held")
    text = subprocess.run([TOY / "hone", "run", "--help"], capture_output=True, text=True).stdout
    for line in ("--limits FILE.npy", "Multiplies the prices (default 1)", "stock prices.npy"):
        assert line in text


def test_it_is_tuned_and_its_second_result_is_checked(toy):
    tuned = ask(toy, f"tune {SHAPES} --limits-shape 5000 --effort exhaustive")
    assert tuned["device"] == "cpu"
    assert "flaw=0" in tuned["config"]
    shown = ask(toy, f"cache show {tuned['entry_id']}")
    assert shown["entry"]["problem"] == f"{SHAPES} --limits-shape 5000"
    for trial in shown["trials"]:
        assert (trial["outcome"] == "TRIAL_OUTCOME_WRONG") == ("flaw=1" in trial["config"])
    assert tuned["failures"] == tuned["trials"] // 2 > 0
    assert ask(toy, f"explain {SHAPES} --limits-shape 5000 --rate 2")["origin"] == "ORIGIN_TUNED"
    for other in ("--prices-strides 2", "--limits-dtype bool"):
        explained = ask(toy, f"explain {SHAPES} --limits-shape 5000 {other}")
        assert explained["origin"] == "ORIGIN_DEFAULT"


def test_it_is_swept_exported_and_reported(toy, client, start, tmp_path):
    (tmp_path / "rows.csv").write_text(
        "op;shape;Prices Shape;counts_shape;prices-strides;rate;dtype;log\n"
        "stock;;300;300;;0,5;f16;false\n"
        "stock;;200;200;3;;;\n"
        "softmax;4x8;;;;;;true\n"
    )
    tasks = ask(toy, f"sweep {tmp_path}/rows.csv --trials 3 --device cpu")["tasks"]
    assert [task["state"] for task in tasks] == ["TASK_STATE_TUNED"] * 3
    problem = "stock --prices-shape 300 --counts-shape 300 --dtype f16 --rate 0.5"
    assert tasks[0]["problem"] == problem
    assert problem in client.cache.report("stock")
    assert "softmax" not in client.cache.report("stock")
    with hone.connect(start(programs=TOY).address) as other:
        assert other.cache.import_(client.cache.export("stock")).new_entries == 2
        served = other.explain("stock", prices_shape=300, counts_shape=300, dtype="f16")
        assert (served.origin, served.config) == ("tuned", tasks[0]["config"])


def test_it_runs_on_files(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = {
        "p": PRICES.astype("f8"),
        "c": COUNTS.astype("i8"),
        "f": FEES,
        "l": LIMITS,
        "b": HELD > 2,
    }
    for name, array in arrays.items():
        np.save(name, array)
    for options, fees, held in [
        ("--fees f.npy --limits l.npy", FEES, HELD),
        ("--limits=l.npy", 0, HELD),
        ("--limits b.npy", 0, np.minimum(COUNTS, HELD > 2)),
    ]:
        ask(toy, f"run stock p.npy --rate -2 c.npy {options} -o out")
        results = np.load("out/worth.npy"), np.load("out/held.npy")
        assert_results(results, (-2 * PRICES * held + fees).astype("f4"), held)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("run stock p.npy p.npy -o out", "p.npy holds float32, and dtype i32 needs int32"),
        ("run stock p.npy big.npy -o out", "big.npy"),
        ("run stock p.npy -o out", "2 .npy files, not 1"),
        (f"tune {SHAPES} --device opencl:0", "no family of stock runs this problem on opencl:0"),
        (f"tune {SHAPES} --limits-dtype bool", "needs a limits-shape"),
        (f"tune {SHAPES} --axis 1", "stock has no option"),
        (f"tune {SHAPES} --rate dear", "--rate: 'dear' is not a number"),
        (f"tune {SHAPES} --prices-strides 1x1", "--prices-strides is 1x1"),
        (f"tune {SHAPES} --limits-shape 5000 --limits-dtype f16", "must be i32 or bool"),
    ],
)
def test_its_refusals_name_the_cause(toy, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    np.save("p", PRICES)
    np.save("big", COUNTS.astype("i8") << 32)
    done = toy.hone(*words.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_python_calls_it(client):
    results = client.run("stock", PRICES, COUNTS, fees=FEES, limits=LIMITS, rate=2)
    assert_results(results, (2 * PRICES * HELD + FEES).astype("f4"), HELD)
    results = client.run("stock", PRICES.astype("f2"), [2, 7, 5, 0], limits=LIMITS)
    assert_results(results, (PRICES * HELD).astype("f2"), HELD)
    assert len(client.configs("stock", PRICES, COUNTS)) >= 4
    with pytest.raises(TypeError, match="'axis'"):
        client.run("stock", PRICES, COUNTS, axis=1)
    with pytest.raises(hone.InvalidArgumentError, match="beyond i32"):
        client.run("stock", PRICES, COUNTS.astype("i8") << 32)


def test_its_results_stay_on_the_device_and_feed_later_steps(client):
    prices, counts = (
        client.upload(PRICES, device="cpu"),
        client.upload(COUNTS, device="cpu", dtype="i32"),
    )
    worth, held = client.run("stock", prices, counts, limits=LIMITS, keep=True)
    assert_results(client.run("stock", worth, held), (PRICES * HELD * HELD).astype("f4"), HELD)
    chain = client.chain()
    first_worth, first_held = chain.add("stock", prices, counts, limits=LIMITS)
    chain.add("stock", prices, first_held, fees=first_worth)
    assert_results(chain.run(), (2 * PRICES * HELD).astype("f4"), HELD)


def test_large_results_are_streamed(client):
    counts = np.arange(1_500_000, dtype="i4")
    assert_results(
        client.run("stock", np.ones(counts.shape, "f4"), counts), counts.astype("f4"), counts
    )
    wait_until(lambda: resident_bytes(client) == 0)


def test_kserve_serves_it(toy):
    def inputs(**arrays):
        return [
            triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
            for name, x in arrays.items()
        ]

    with triton.InferenceServerClient(toy.address) as server:
        about = server.get_model_metadata("stock")
        assert [output.datatype for output in about.outputs] == ["FP32", "INT32"]
        assert [x.datatype for x in about.inputs] == ["FP32", "INT32", "FP32", "INT32"]
        given = inputs(limits=LIMITS, counts=COUNTS, prices=PRICES)
        reply = server.infer("stock", given, parameters={"rate": 3})
        results = reply.as_numpy("worth"), reply.as_numpy("held")
        assert_results(results, (3 * PRICES * HELD).astype("f4"), HELD)
        one = server.infer("stock", given, outputs=[triton.InferRequestedOutput("held")])
        assert [output.name for output in one.get_response().outputs] == ["held"]
        with pytest.raises(InferenceServerException, match="counts is INT16, but it must be INT32"):
            server.infer("stock", inputs(prices=PRICES, counts=HELD.astype("i2")))
