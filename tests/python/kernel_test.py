"""Users' own kernels, through the command line, a daemon and Python."""

import contextlib
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest
import tritonclient.grpc as triton
from honed import BIN, ROOT
from own_kernels import write_axpy

import hone

X = np.arange(100, dtype=np.float32)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One cache of compiled programs for all these tests."""
    return tmp_path_factory.mktemp("programs")


@pytest.fixture(autouse=True)
def _surroundings(monkeypatch, tmp_path, programs):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache.db"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(programs))
    monkeypatch.setenv("POCL_CACHE_DIR", str(programs / "pocl"))


def command(*words, code=0):
    done = subprocess.run(["hone", *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr if code else json.loads(done.stdout)


def test_each_fault_costs_one_trial_and_is_grouped(tmp_path):
    spec = write_axpy(tmp_path, ways=range(8))
    tuned = command("tune", "kernel", spec, "--effort", "exhaustive")
    assert (tuned["trials"], tuned["failures"]) == (8, 6)
    assert tuned["config"][-1] in "01" and tuned["checked_against"] == "the default config"
    reasons = {group["config"][-1]: group["reason"] for group in tuned["failure_groups"]}
    assert "100 of the 100 elements of y differ" in reasons["2"]
    assert "wrote past the end of y" in reasons["3"]
    assert reasons["4"].startswith(("crashed", "failed to run"))
    assert "wrote to x, which is ReadOnly" in reasons["5"]
    assert "axpy.cl:12" in reasons["6"] and "no such way" in reasons["6"]
    assert reasons["7"].startswith("hung")
    command("run", "kernel", spec, "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 1 + 2 * X)


def test_the_default_is_the_nearest_config_that_runs(tmp_path):
    spec = write_axpy(tmp_path, ways=(6, 3, 2, 1))
    assert command("run", "kernel", spec, "-o", "y.npy")["config"].endswith("way=2")
    assert command("tune", "kernel", spec)["default_config"].endswith("way=2")

    np.save("want.npy", (1 + 2 * X).astype(np.float64))
    tuned = command("tune", "kernel", spec, "--expect", "y=want.npy")
    assert tuned["config"].endswith("way=1") and tuned["checked_against"] == "--expect"


def test_a_default_that_was_found_wrong_judges_no_more(start, tmp_path):
    spec = write_axpy(tmp_path, ways=(2, 0, 1))
    np.save("want.npy", 1 + 2 * X)
    server = ["--server", start("--accept-kernel-source", opencl=True).address]
    assert command("tune", "kernel", spec, *server)["failures"] == 2
    assert command("run", "kernel", spec, "-o", "y.npy", *server)["config"].endswith("way=2")
    assert command("tune", "kernel", spec, "--expect", "y=want.npy", *server)["failures"] == 1
    command("cache", "export", "-o", "export.json", *server)
    command("cache", "import", "export.json")
    for place in (server, []):
        assert command("run", "kernel", spec, "-o", "y.npy", *place)["origin"] == "ORIGIN_TUNED"
        np.testing.assert_array_equal(np.load("y.npy"), 1 + 2 * X)
    assert command("tune", "kernel", spec, *server)["config"][-1] in "01"
    assert command("tune", "kernel", spec, "--force", *server)["config"][-1] in "01"

    # The same holds if the trials that overturned the first failures were noisy.
    export = json.loads(Path("export.json").read_text())
    for trial in export["entries"][0]["trials"]:
        trial["noisy"] = trial["outcome"] == "ok"
    Path("export.json").write_text(json.dumps(export))
    command("cache", "import", "export.json", "--cache", "noisy.db")
    assert command("tune", "kernel", spec, "--cache", "noisy.db")["config"][-1] in "01"


def test_the_usual_slips_are_named(tmp_path):
    spec = write_axpy(tmp_path, KernelName="axpi")
    assert "no kernel named axpi; it has 'axpy'" in command("tune", "kernel", spec, code=1)
    spec.write_text(write_axpy(tmp_path).read_text().replace("int32", "int64"))
    assert "n does not have the type that axpy takes" in command("tune", "kernel", spec, code=1)
    write_axpy(tmp_path, compilerOptions=[])
    assert "must be spelt CompilerOptions" in command("tune", "kernel", spec, code=2)


def test_an_include_through_a_macro_is_refused(tmp_path):
    spec = write_axpy(tmp_path)
    source = tmp_path / "axpy.cl"
    source.write_text(
        source.read_text().replace('include "step.h"', 'define H "step.h"\n#include H')
    )
    assert "name it here with no macro" in command("tune", "kernel", spec, code=1)


def test_expecting_one_output_leaves_the_others_checked(tmp_path):
    spec = write_axpy(tmp_path, ways=(0, 5))
    spec.write_text(spec.read_text().replace("ReadOnly", "ReadWrite"))
    np.save("want.npy", 1 + 2 * X)
    tuned = command("tune", "kernel", spec, "--expect", "y=want.npy")
    assert tuned["checked_against"] == "--expect for y, the default config for x"
    assert tuned["failures"] == 1


def test_a_pin_that_an_edit_made_wrong_is_not_emitted(tmp_path):
    spec = write_axpy(tmp_path)
    command("cache", "pin", "kernel", spec, "--config", "axpy:items=16,way=1")
    command("cache", "show", "kernel", spec, "--emit", "before")
    (tmp_path / "step.h").write_text("#define STEP(a, x) ((a) * (x) + way)\n")
    assert "wrong result" in command("cache", "show", "kernel", spec, "--emit", "after", code=1)
    write_axpy(tmp_path, items=(8,))
    assert "items" in command("cache", "show", "kernel", spec, "--emit", "after", code=2)
    assert not Path("after").exists()


def test_references_hold_for_the_files_own_inputs(tmp_path):
    (1 + 2 * X).tofile("y.bin")
    reference = {"Name": "r", "TargetName": "y", "FillType": "BinaryRaw", "DataSource": "y.bin"}
    spec = write_axpy(tmp_path, ways=(2, 1), ReferenceArguments=[reference])
    tuned = command("tune", "kernel", spec)
    assert tuned["config"].endswith("way=1") and tuned["checked_against"] == "ReferenceArguments"
    assert command("tune", "kernel", spec, "--size", 50)["checked_against"] == "the default config"


def test_if_no_config_runs_the_error_says_why_and_nothing_is_kept(tmp_path):
    spec = write_axpy(tmp_path)
    assert "wrote past the end of y" in command("tune", "kernel", spec, "--arg", "n=110", code=1)
    np.save("wrong.npy", X)
    assert "should be 0" in command("tune", "kernel", spec, "--expect", "y=wrong.npy", code=1)
    assert command("tune", "kernel", spec)["failures"] == 0

    (tmp_path / "step.h").write_text("\nnonsense\n")
    assert command("explain", "kernel", spec)["origin"] == "ORIGIN_STALE"
    assert "step.h:2" in command("tune", "kernel", spec, code=1)
    assert "step.h:2" in command("run", "kernel", spec, "-o", "y.npy", code=1)


def test_bad_options_are_refused(tmp_path):
    spec = write_axpy(tmp_path)
    np.save("short.npy", X[:7])
    for words, cause in (
        (["--arg", "b=1"], "--arg gives 'b', but the arguments are y, x, a, n"),
        (["--arg", "n=1.5"], "1.5 is no value of int32"),
        (["--arg", "a=1", "--arg", "a=2"], "gives a twice"),
        (["--arg", "x=short.npy"], "x: it has 100 elements, and its file has 7"),
        (["--expect", "x=short.npy"], "the kernel does not write"),
        (["--size", "4x4"], "as many as in the file's 100"),
        (["--device", "cpu"], "it is in OpenCL"),
    ):
        assert cause in command("explain", "kernel", spec, *words, code=2)
    assert "no file gone.json" in command("tune", "kernel", "gone.json", code=2)
    (tmp_path / "axpy.cl").unlink()
    assert "KernelFile: there is no file" in command("tune", "kernel", spec, code=2)


def test_the_files_budget_holds_unless_an_option_gives_one(tmp_path):
    for kind, value in (("ConfigurationCount", 2), ("ConfigurationFraction", 0.5)):
        budget = {"Budget": [{"Type": kind, "BudgetValue": value}]}
        spec = write_axpy(tmp_path, items=(16, 32), top=budget)
        assert command("tune", "kernel", spec, "--force")["trials"] == 2
    assert command("tune", "kernel", spec, "--force", "--effort", "normal")["trials"] == 4
    (tmp_path / "s.csv").write_text("op,spec\nkernel,axpy.json\n")
    assert command("sweep", "s.csv", "--force")["tasks"][0]["trials"] == 2


def test_shards_merge_into_a_cache_that_needs_no_source(tmp_path):
    spec = write_axpy(tmp_path / "my kernels")
    sweep = spec.with_name("sizes.csv")
    sweep.write_text('op,spec,size,arg\nkernel,axpy.json,100,\nkernel,axpy.json,48,"a=3, n=48"\n')
    for shard in "01":
        assert len(command("sweep", sweep, "--shard", f"{shard}/2", "--cache", shard)["tasks"]) == 1
        command("cache", "export", "-o", f"{shard}.json", "--cache", shard)
    command("cache", "import", "0.json", "1.json")
    command("sweep", sweep, "--check")
    assert command("explain", "kernel", spec, "--size", 48)["origin"] == "ORIGIN_TUNED"

    entry = command("cache", "list", "kernel")["entries"][0]
    assert not entry["stale"] and command("cache", "prune")["pruned"] == 0
    command("cache", "pin", entry["id"], "--config", "axpy:items=16,way=1")
    command("cache", "show", entry["id"], "--emit", "out")
    macros = "#define kernel_tuner 1\n#define items 16\n#define way 1\n"
    assert (tmp_path / "out/axpy.h").read_text().endswith(macros)
    command("cache", "export", "--format", "t4", "-o", "t4.json")
    results = json.loads((tmp_path / "t4.json").read_text())["results"]
    assert {result["configuration"]["way"] for result in results} == {0, 1}
    command("report", "-o", "report.html")
    assert "axpy.json --size 48" in (tmp_path / "report.html").read_text()


def test_misses_make_a_sweep(tmp_path):
    spec = write_axpy(tmp_path)
    command("run", "kernel", spec, "--size", 20, "-o", "y.npy")
    command("cache", "misses", "-o", "misses.csv")
    assert command("sweep", "misses.csv")["tasks"][0]["state"] == "TASK_STATE_TUNED"


def test_a_server_runs_its_own_kernels_and_outlives_their_faults(start, tmp_path):
    spec = write_axpy(tmp_path / "kernels")
    daemon = start("--kernels", spec.parent, opencl=True)
    assert "takes no source" in daemon.hone("tune", "kernel", spec).stderr
    assert "those are axpy" in daemon.hone("tune", "kernel", "other").stderr
    with hone.connect(daemon.address) as client:
        client.tune("kernel", "axpy", arg={"x": X * 2})
        kept = client.upload(X * 3, device="opencl:0")
        for fault in (-3, -4):
            with pytest.raises(hone.Error, match="failed in this call"):
                client.run("kernel", "axpy", arg={"x": np.full(100, fault)})
        y = client.run("kernel", "axpy", arg={"x": kept, "a": 0.5}, keep=True)
        assert client.last_reply.origin == "tuned"
        np.testing.assert_array_equal(y.download(), 1 + 1.5 * X)
        np.testing.assert_array_equal(client.run("kernel", "axpy", arg={"a": 0.5}), 1 + X / 2)

    np.save("start.npy", X.reshape(10, 10).astype(np.int64))
    assert (
        daemon.hone("run", "kernel", "axpy", "--arg", "y=start.npy", "-o", "y.npy").returncode == 0
    )
    np.testing.assert_array_equal(np.load("y.npy"), 3 * X)

    with triton.InferenceServerClient(daemon.address) as client:
        assert [x.name for x in client.get_model_metadata("axpy").inputs] == ["y", "x"]
        x = triton.InferInput("x", [100], "FP32").set_data_from_numpy(X + 1)
        reply = client.infer("axpy", [x], parameters={"arg": "a=4"})
        np.testing.assert_array_equal(reply.as_numpy("y"), 5 + 4 * X)


def test_a_call_outlives_a_worker_that_an_earlier_one_damaged(start, tmp_path):
    daemon = start("--kernels", write_axpy(tmp_path / "kernels").parent, opencl=True)
    with hone.connect(daemon.address) as client:
        client.run("kernel", "axpy", tune="never")
        lists = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
        workers = [int(pid) for file in lists for pid in file.read_text().split()]
        assert workers
        # Each stays stopped until the call has reached it, and then dies.
        for pid, number in itertools.product(workers, (signal.SIGSTOP, signal.SIGPROF)):
            os.kill(pid, number)
        with ThreadPoolExecutor() as pool:
            call = pool.submit(client.run, "kernel", "axpy", tune="never")
            wait([call], timeout=0.3)
            for pid in workers:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
        np.testing.assert_array_equal(call.result(), 1 + 2 * X)


def test_only_the_role_tune_sends_or_runs_source(start, tmp_path):
    spec = write_axpy(tmp_path)
    for role in ("execute", "tune"):
        (tmp_path / role).write_text(role * 8)
    (tmp_path / "tokens").write_text(f"execute {'execute' * 8}\ntune {'tune' * 8}\n")
    daemon = start("--accept-kernel-source", "--token-file", tmp_path / "tokens", opencl=True)
    with hone.connect(daemon.address, token_file="tune") as client:
        assert client.tune("kernel", spec).trials == 2
        sent = client.explain("kernel", spec).problem.split()[-1]
    # The command line and Python make the same stamp of a kernel.
    assert "tuned" in daemon.hone("explain", "kernel", spec, "--token-file", "tune").stdout
    with hone.connect(daemon.address, token_file="execute") as client:
        for call in (client.run, client.bench):
            for problem in ({"spec": spec}, {"spec": "axpy", "source": sent}):
                with pytest.raises(hone.Error, match="role"):
                    call("kernel", **problem)


def test_an_engine_in_the_process_gives_each_output(tmp_path):
    arguments = [
        {"Type": "double2", "MemoryType": "Vector", "Size": 4, "Output": 1},
        {"Type": "uint32", "MemoryType": "Vector", "Size": 4, "AccessType": "WriteOnly"},
        {"Type": "int32", "MemoryType": "Vector", "Size": 4},
        {"Type": "int64", "MemoryType": "Local", "Size": "items"},
        {"Type": "int64", "MemoryType": "Scalar", "FillValue": 2**60 + 1},
    ]
    spec = write_axpy(tmp_path, items=(2, 4), ProblemSize=4, Arguments=arguments)
    (tmp_path / "axpy.cl").write_text("""
        __kernel void axpy(__global double2* pairs, __global uint* low, __global int* scratch,
                           __local long* shared, long big) {
          const int i = get_global_id(0);
          shared[get_local_id(0)] = big + i;
          scratch[i] = items;
          pairs[i] *= 2;
          low[i] = shared[get_local_id(0)];
        }""")
    with hone.local(opencl=True) as engine:
        assert engine.tune("kernel", spec).failures == 0
        pairs, low = engine.run("kernel", spec, arg={0: np.arange(8) + 1e-12})
    np.testing.assert_array_equal(pairs, 2 * (np.arange(8) + 1e-12))
    assert low.dtype == np.uint32 and list(low) == [1, 2, 3, 4]
    command("run", "kernel", spec, "-o", "both")
    assert sorted(file.name for file in (tmp_path / "both").iterdir()) == ["arg0.npy", "arg1.npy"]


@pytest.mark.full
def test_the_tutorial_runs(tmp_path):
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    text, names = (ROOT / "docs/kernel-tutorial.md").read_text(), {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            subprocess.run(["bash", "-ec", block], check=True)
        else:
            exec(block, names)
    np.testing.assert_allclose(np.load("out.npy"), names["answer"].ravel(), rtol=1e-5)
    assert "#define tile_y" in (tmp_path / "winner/convolution.h").read_text()
    assert [x.get("__error__") for x in names["results"]] == [None] * 3


def test_the_tutorials_kernel_is_a_convolution():
    random = np.random.default_rng(1)
    image, weights = random.random((31, 80), np.float32), random.random((11, 11), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(image, weights.shape)
    problem = {
        "size": "70x21",
        "arg": {"in": image, "filter": weights},
        "expect": {"out": np.einsum("yxij,ij->yx", windows, weights)},
    }
    with hone.local(opencl=True) as engine:
        for config in ("convolution", "convolution:use_local=1,tile_x=2,tile_y=4"):
            spec = ROOT / "docs/examples/convolution.json"
            assert engine.bench("kernel", spec, config=config, **problem).kernel_us > 0


ADD = """
__kernel void add(__global float* c, __global const float* a, int n) {
  for (int i = get_global_id(0) * tile; i < (get_global_id(0) + 1) * tile && i < n; ++i)
    c[i] += a[i] * (T)rate;
}"""


def tune_add(**options):
    parameters = {
        "block_size_x": [8, 16],
        "tile": np.array([1, 2]),
        "T": ["float"],
        "rate": [1.0, 0.5],
    }
    arguments = [np.ones_like(X), X, np.int32(X.size)]
    options = {"grid_div_x": ["block_size_x", "tile"], "quiet": True, **options}
    return hone.tune_kernel("add", ADD, X.size, arguments, parameters, **options)


def test_tune_kernel_gives_results_as_kernel_tuner_does(capsys):
    results, environment = tune_add(
        restrictions=[
            "tile == 1 or rate == 1",
            lambda block_size_x, tile: block_size_x * tile < 32,
        ],
        answer=[1 + X, None, None],
        metrics={"GB/s": lambda p: 8e-6 * X.size / p["time"]},
        quiet=False,
    )
    assert len(results) == 5 and capsys.readouterr().out.count("block_size_x=") == 6
    assert all(("__error__" in x) == (x["rate"] == 0.5) for x in results)
    best = environment["best_config"]
    assert best == min(results, key=lambda x: x["time"]) and best["GB/s"] > 0
    assert (best["T"], type(best["tile"]), type(best["rate"])) == ("float", int, float)
    assert environment["device_name"]
    assert environment["hone"]["checked_against"] == "ReferenceArguments for arg0, nothing for arg1"


def test_tune_kernel_takes_functions_budgets_and_a_cache():
    options = {
        "restrictions": lambda p: p["rate"] == 1 and p["tile"] < p["block_size_x"] // 4,
        "grid_div_x": lambda p: p["block_size_x"] * p["tile"],
    }
    first, _ = tune_add(**options, cache="any.json")
    assert {(x["block_size_x"], x["tile"]) for x in first} == {(8, 1), (16, 1), (16, 2)}
    again, environment = tune_add(**options, cache="any.json")
    assert environment["hone"]["trials"] == 0 and [x["time"] for x in again] == [
        x["time"] for x in first
    ]
    limited, _ = tune_add(**options, strategy="pso", strategy_options={"max_fevals": 2})
    assert len(limited) == 2
    with pytest.raises(hone.InvalidArgumentError, match="verify="):
        tune_add(verify=np.allclose)


def test_tune_kernel_adds_defines_to_a_file_with_a_byte_order_mark():
    Path("add.cl").write_text(ADD, encoding="utf-8-sig")
    arguments, defines = [np.ones_like(X), X, np.int32(X.size)], {"T": "float", "rate": 1}
    results, _ = hone.tune_kernel(
        "add",
        "add.cl",
        X.size,
        arguments,
        {"tile": [1]},
        answer=[1 + X, None, None],
        defines=defines,
    )
    assert "__error__" not in results[0]


def test_tune_kernel_can_leave_outputs_unchecked_and_follows_the_objective():
    source = "__kernel void mark(__global int* y) { y[0] = BX * BY * SCALE; }"
    call = ("mark", source, 1, [np.zeros(1, np.int32)], {"BX": [2, 1]})
    options = {"block_size_names": ["BX", "BY"], "defines": {"SCALE": "3"}, "quiet": True}
    results, _ = hone.tune_kernel(*call, **options)
    assert ["__error__" in x for x in results] == [False, True]

    metrics = dict.fromkeys(("energy", "GB/s", "mine"), lambda p: p["BX"])
    options |= {"answer": [None], "metrics": metrics}
    for objective, best in (("energy", 1), ("GB/s", 2)):
        _, environment = hone.tune_kernel(*call, **options, objective=objective)
        assert json.loads(json.dumps(environment))["best_config"]["BX"] == best
    with pytest.raises(hone.InvalidArgumentError, match="give objective_higher_is_better"):
        hone.tune_kernel(*call, **options, objective="mine")
    with pytest.raises(hone.InvalidArgumentError, match="would change the parameter BX"):
        hone.tune_kernel(*call, defines={"BX": "BX*2"})
