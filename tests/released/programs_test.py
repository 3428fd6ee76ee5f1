"""The released command lines, and the cache that they wrote. README.md explains the transcripts."""

import json
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from honed import BIN

GOLDEN = Path(__file__).parent / "golden"

# Between them, every option of a problem.
PROBLEMS = [
    "softmax --shape 4x8 --dtype qasymm8 --axis 0 --beta 2 --log --scale 0.5 --zero-point 3",
    "softmax --shape 4x8 --dtype qs16 --frac-bits 9 --device cpu",
    "matmul --shape 2x3x4 --batch 5 --bias-shape 3 --alpha 2 --activation relu --constant-b --tf32",
    "matmul --a-shape 2x5x4 --b-shape 3x5 --transpose-a --transpose-b --input-3d --output-depth 2",
    "matmul a.npy b.npy --bias c.npy",
]
DAEMON_FLAGS = """
    --exit-on-device-failure --drain-seconds 1 --keepalive-seconds 60 --insecure
    --tls-cert cert.pem --tls-key key.pem --tls-client-ca cert.pem --token-file tokens
    --max-tensor-bytes 1GiB --max-rank 5 --max-resident-bytes 500MB --max-buffered-bytes 1073741824
    --max-reply-bytes 1.5GB --max-sessions 9 --max-requests 9 --max-queued-jobs 9 --max-misses 99
    --max-plans 9 --metrics 127.0.0.1:0 --log-level info --log-format text"""
CLIENT_FLAGS = "--timeout 300 --tls-ca cert.pem --tls-cert cert.pem --tls-key key.pem"
CERTIFICATE = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Commands run among copies of the golden files, with PoCL as opencl:0."""
    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd")
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "new.db"))
    monkeypatch.delenv("HONE_SERVER", raising=False)
    for name, shape in (("a", (2, 4)), ("b", (4, 3)), ("c", 3)):
        np.save(name, np.ones(shape, "f4"))


def run(command, code=0):
    program, *words = shlex.split(command)
    done = subprocess.run([BIN / program, *words], capture_output=True, text=True)
    assert done.returncode == code, f"{command}\n{done.stderr}"
    return done.stdout


def assert_holds(now, then, where):
    """`now` has all that `then` has, and perhaps more fields."""
    if isinstance(then, str) and then.startswith("<"):
        is_time = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", str(now))
        assert {"time" if is_time else type(now).__name__, str(now)} & {*then[1:-1].split("|")}, (
            f"{where} is {now!r}, not {then}"
        )
        return
    assert type(now) is type(then), where
    if isinstance(then, dict):
        for name, value in then.items():
            assert name in now, f"{where}.{name}"
            assert_holds(now[name], value, f"{where}.{name}")
    elif isinstance(then, list):
        if then[-1:] == ["..."]:
            now, then = now[: len(then) - 1], then[:-1]
        assert len(now) == len(then), where
        for i, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{i}]")
    else:
        assert now == then, where


def replay(name, flags=""):
    steps = re.findall(r"^\$ (.*?)(?:  # exit (\d))?\n(\{.*)?", Path(name).read_text(), re.M)
    assert steps
    for command, code, expected in steps:
        output = run(f"{command} {flags}", int(code or 0))
        if expected:
            assert_holds(json.loads(output), json.loads(expected), f"`{command}`")


def test_commands(start):
    subprocess.run(CERTIFICATE.split(), check=True, capture_output=True)
    Path("token").write_text("a" * 32)
    Path("tokens").write_text("tune " + "a" * 32)
    daemon = start(*DAEMON_FLAGS.split(), listen="127.0.0.1:0")
    flags = f"--server {daemon.address} --token-file token {CLIENT_FLAGS}"
    replay("commands.txt", flags)

    commands = ["explain", "configs --sample 1", "run -o y.npy --tune never", "bench"]
    commands += ["tune --trials 1", "cache show", "cache pin", "cache unpin", "cache delete"]
    for problem in PROBLEMS:
        for command in commands:
            run(f"hone {command} {problem} {flags}")


def test_other_programs():
    replay("other-programs.txt")


def entry_id(model, kind, sizes):
    value = 0xCBF29CE484222325
    for byte in f"{'x'.join(map(str, sizes))}\n{kind}\n{model}".encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


@pytest.fixture
def released(monkeypatch):
    """Gives the copies of the entries this machine's hardware models, as 0.1.0 spelt them."""
    devices = json.loads(run("hone devices --json"))["devices"]
    if "avx2" not in devices[0]["features"]:
        pytest.skip("the released winners need AVX2")
    models = {device["model"].split("|")[0]: device["model"] for device in devices}
    names = {}
    for entry in json.loads(Path("export.json").read_text())["entries"]:
        old, *key = entry["model"], entry["kind"], entry["sizes"]
        names[old] = "|".join(models[old.split("|")[0]].split("|")[:5])
        names[entry_id(old, *key)] = entry_id(names[old], *key)
    with closing(sqlite3.connect("cache.db")) as cache, cache:
        for old, new in names.items():
            cache.execute("UPDATE entries SET id = ? WHERE id = ?", (new, old))
            for table in ("kinds", "peaks", "misses", "jobs", "tasks"):
                cache.execute(f"UPDATE {table} SET model = ? WHERE model = ?", (new, old))
            for file in map(Path, ("export.json", "entries.txt", "history.txt")):
                file.write_text(file.read_text().replace(old, new))
    monkeypatch.setenv("HONE_CACHE", "cache.db")


@pytest.mark.parametrize("source", ["cache.db", "export.json"])
def test_entries_are_listed_and_served(released, source):
    if source == "export.json":
        Path("cache.db").unlink()
        run("hone cache import export.json")
    exported = json.loads(run("hone cache export"))
    assert_holds(exported, json.loads(Path("export.json").read_text()), "the export")
    replay("entries.txt")


def test_an_entry_that_is_tuned_again_can_be_unpinned_and_deleted(released):
    problem = "softmax --shape 3x40 --device cpu"
    tuned = json.loads(run(f"hone tune {problem} --trials 1 --json"))
    assert tuned["pinned_config"]
    run(f"hone cache unpin {tuned['entry_id']}")
    assert json.loads(run(f"hone explain {problem} --json"))["origin"] == "ORIGIN_TUNED"
    run(f"hone cache delete {problem}")
    assert json.loads(run(f"hone explain {problem} --json"))["origin"] == "ORIGIN_DEFAULT"


def test_trials_jobs_and_misses_are_listed(released):
    replay("history.txt")


def test_launches_are_emitted(released):
    launches = [json.loads(line) for line in Path("launches.jsonl").read_text().splitlines()]
    assert launches
    for launch in launches:
        run(f"hone cache show {launch['problem']} --device opencl:0 --emit emitted")
        assert json.loads(Path("emitted/launch.json").read_text()) == launch
        source = Path("emitted", launch["source"]).read_text()
        assert all(step["kernel"] in source for step in launch["launches"])
