"""Problems, tuning, sweeps, jobs and the cache."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from reference import noise

import hone
from hone._protocol import message_class

SWEEP = "op,shape,name\nsoftmax,2x16,first\nsoftmax,3x32,second\n"


@pytest.fixture
def tuner(start):
    with hone.connect(start().address) as client:
        yield client


@pytest.mark.parametrize(
    "op, options",
    [
        ("softmax", {"shape": "4x5x6", "axis": 1, "beta": 0.5, "log": True, "dtype": "bf16"}),
        ("softmax", {"shape": "7", "dtype": "qasymm8", "scale": 0.25, "zero_point": 3}),
        ("matmul", {"shape": "2x3x4", "batch": 5, "transpose_a": True, "bias_shape": "scalar"}),
        ("matmul", {"shape": "2x3x4", "transpose_b": True, "constant_b": True, "tf32": True}),
        ("matmul", {"a_shape": "2x3x5x7", "b_shape": "7x4", "input_3d": True, "output_depth": 3}),
    ],
)
def test_keywords_are_the_command_lines_flags(client, daemon, op, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = json.loads(daemon.hone("explain", op, *flags, "--json").stdout)
    found = client.explain(op, **options)
    assert (found.problem, found.config) == (expected["problem"], expected["config"])
    assert found.output_shape == tuple(expected["output_shape"])


def test_operands_state_the_problem_that_serving_them_poses(client):
    a, b = np.zeros((2, 4), np.float16), client.upload(np.zeros((4, 3), np.float16))
    assert (
        client.explain("matmul", a, b, bias=np.zeros(3)).problem
        == "matmul --shape 2x3x4 --dtype f16 --bias-shape 3 --constant-b"
    )


@pytest.mark.parametrize(
    "op, options, words",
    [
        ("conv", {}, "conv"),
        ("softmax", {}, "needs a shape"),
        ("softmax", {"shape": (2, -1)}, r"\(2, -1\)"),
        ("matmul", {"shape": (2, 3)}, "MxNxK"),
        ("matmul", {"a_shape": (2, 3)}, "b_shape"),
        ("softmax", {"shape": 4, "effort": "great"}, "rapid, normal, exhaustive"),
    ],
)
def test_a_bad_problem_names_its_fault(client, op, options, words):
    with pytest.raises(hone.InvalidArgumentError, match=words):
        client.tune(op, **options)


@pytest.mark.parametrize(
    "name", ["Device", "Entry", "Job", "Miss", "Task", "Trial", "TuneProgress", "TuneResult"]
)
def test_a_record_has_every_field_of_its_message(name):
    fields = {field.name for field in dataclasses.fields(getattr(hone, name))}
    assert fields == set(message_class(name).DESCRIPTOR.fields_by_name)


def test_a_tuned_config_serves_and_can_be_managed(tuner, start, tmp_path):
    x, seen = noise(4, 64), []
    result = tuner.tune("softmax", x, trials=3, family="rows", seed=1, progress=seen.append)
    assert result.trials == 3 and seen[-1].trials == 3
    tuner.softmax(x)
    assert (tuner.last_reply.origin, tuner.last_reply.config) == ("tuned", result.config)
    assert tuner.bench("softmax", shape=x.shape).config == result.config

    cache = tuner.cache
    [entry] = cache.list("softmax", dtype=np.float32, device="cpu")
    assert entry.id == result.entry_id and cache.list("matmul") == []
    assert abs(datetime.now(UTC) - entry.tuned_at) < timedelta(minutes=10)
    assert cache.list("softmax", shape=(5, 60), nearest=True) == [entry]
    assert {trial.outcome for trial in cache.show("softmax", x).trials} == {"ok"}
    assert cache.pin(entry, config=result.default_config).config == result.default_config
    assert not cache.unpin(entry.id).pinned

    (tmp_path / "tuned.json").write_bytes(cache.export())
    with hone.connect(start().address) as other:
        assert other.cache.import_(cache.export(), dry_run=True).new_entries == 1
        assert other.cache.import_(tmp_path / "tuned.json").new_entries == 1
        assert other.explain("softmax", x).origin == "tuned"

    assert cache.prune(older_than=1e-9, dry_run=True) == 1
    assert cache.delete(entry).id == entry.id
    with pytest.raises(hone.NotFoundError, match=entry.id):
        cache.show(entry)


def test_an_exception_in_progress_stops_the_tuning(tuner):
    with pytest.raises(ZeroDivisionError):
        tuner.tune("matmul", shape=(32, 32, 32), effort="exhaustive", progress=lambda _: 1 / 0)
    assert tuner.tune("softmax", shape=8, trials=1).trials == 1


def test_misses_are_a_sweep(tuner):
    for _ in range(2):
        tuner.softmax(noise(2, 16), log=True, tune="never")
    [miss] = misses = tuner.cache.misses()
    assert (miss.problem, miss.requests) == ("softmax --shape 2x16 --log", 2)
    assert [task.state for task in tuner.sweep(misses, trials=1).tasks] == ["tuned"]
    assert tuner.cache.misses() == [] and len(tuner.cache.misses(all=True)) == 1
    assert tuner.cache.clear_misses() == 1


def test_sweeps_and_pages(tuner, tmp_path, monkeypatch):
    path, seen = tmp_path / "shapes.csv", []
    path.write_text(SWEEP)
    first = tuner.sweep(path, trials=1, shard=(0, 2), progress=seen.append)
    assert first.job.state == "done" and len(first.tasks) == 1 and seen[-1] == first.job
    assert [task.state for task in tuner.check_sweep(SWEEP)].count("pending") == 1
    job = tuner.sweep(str(path), trials=1, detach=True).job
    assert [task.name for task in tuner.watch_job(job.id).tasks] == ["first", "second"]
    assert [job.kind for job in tuner.jobs()] == ["sweep", "sweep"]
    monkeypatch.setattr(hone._cache, "_LARGEST_PAGE", 1)
    assert len(tuner.cache.list()) == 2 and len(tuner.cache.list(limit=1)) == 1
    with pytest.raises(hone.InvalidArgumentError, match="line 2"):
        tuner.sweep(b"op,shape\nsoftmax,wide\n")
    with pytest.raises(hone.InvalidArgumentError, match="absent.csv"):
        tuner.sweep(tmp_path / "absent.csv")


def test_a_cancelled_job_is_an_error(tuner):
    job = tuner.sweep("op,shape\nmatmul,256x256x256\n", effort="exhaustive", detach=True).job
    assert tuner.cancel_job(job.id).state == "cancelled"
    with pytest.raises(hone.JobError, match="was cancelled") as raised:
        tuner.watch_job(job.id)
    assert len(raised.value.details.tasks) == 1
