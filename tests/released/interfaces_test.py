"""The released wire protocol, KServe names and Python package."""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from honed import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from tritonclient.utils import np_to_triton_dtype

import hone

GOLDEN = Path(__file__).parent / "golden"
X = np.arange(6, dtype="f4").reshape(2, 3)
SOFTMAX = dict(axis=0, beta=0.5, log=True, scale=0.25, zero_point=3)
MATMUL = dict(alpha=2.0, beta=3.0, transpose_a=True, transpose_b=True, activation="abs")
MATMUL |= dict(input_3d=True, output_depth=2, tf32=True, constant_b=True)
A, B, C = np.arange(8, dtype="f4").reshape(2, 2, 2), X.reshape(3, 2), np.float32([1, 0, -20])
PRODUCT = abs(2 * A.transpose(0, 2, 1) @ B.T + 3 * C)


def assert_kept(name, facts):
    """A line of the golden file is a subject, a colon, and facts with semicolons between."""
    lines = [line.split(": ", 1) for line in (GOLDEN / name).read_text().splitlines()]
    released = {(subject, fact) for subject, rest in lines for fact in rest.split("; ")}
    assert released and sorted(released - set(facts)) == []


def wire_facts(scope, messages, enums):
    for enum in enums:
        yield from ((f"{scope}.{enum.name}", f"{v.name} = {v.number}") for v in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name, "message"
        for field in message.field:
            kind = field.type_name or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
            if field.label == field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            elif field.proto3_optional:
                kind = f"optional {kind}"
            elif field.HasField("oneof_index"):
                kind = f"oneof {message.oneof_decl[field.oneof_index].name} {kind}"
            yield name, f"{kind} {field.name} = {field.number}"
        yield from wire_facts(name, message.nested_type, message.enum_type)


def protocol_facts(folder):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT}/proto", f"-o{folder}/set"]
    subprocess.run([*protoc, *sorted(ROOT.glob("proto/**/*.proto"))], check=True)
    for file in FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        yield from wire_facts(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for rpc in service.method:
                takes = "stream " * rpc.client_streaming + rpc.input_type
                gives = "stream " * rpc.server_streaming + rpc.output_type
                yield f"/{file.package}.{service.name}/{rpc.name}", f"{takes} -> {gives}"


def test_the_protocol_has_lost_nothing(tmp_path):
    assert_kept("protocol.txt", protocol_facts(tmp_path))


def test_every_rpc_is_served(daemon):
    lines = (GOLDEN / "protocol.txt").read_text().splitlines()
    with grpc.insecure_channel(daemon.address) as channel:
        for path in (line.split(":")[0] for line in lines if line.startswith("/")):
            call = channel.stream_stream(path)(iter([b""]), timeout=60)
            try:
                next(call, None)
            except grpc.RpcError as error:
                assert error.code().name not in ("UNIMPLEMENTED", "UNAVAILABLE"), path
            call.cancel()


@pytest.mark.parametrize(
    "model, arrays, options",
    [
        ("softmax", {"X": X.astype("i2")}, {"frac_bits": 4}),
        ("log_softmax", {"X": X.astype("u1")}, SOFTMAX),
        ("softmax", {"X": X.astype("i1")}, SOFTMAX),
        ("matmul", {"A": A, "B": B, "C": C}, MATMUL),
    ],
)
@pytest.mark.parametrize("joint", "_-")
def test_kserve_names(daemon, client, model, arrays, options, joint):
    if model == "matmul":
        expected = client.matmul(A, B, bias=C, **options)
    else:
        expected = client.softmax(arrays["X"], **options)
    how = client.last_reply
    parameters = {name.replace("_", joint): value for name, value in options.items()}
    parameters |= {"device": "cpu", "config": "", "tune": "never"}
    if model == "log_softmax":
        del parameters["log"]
    inputs = [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]
    with triton.InferenceServerClient(daemon.address) as server:
        about = server.get_model_metadata(model, "1")
        result = server.infer(model, inputs, "1", parameters=parameters)
    assert [tensor.name for tensor in about.inputs][: len(arrays)] == list(arrays)
    assert [tensor.name for tensor in about.outputs] == ["Y"]
    assert_array_equal(result.as_numpy("Y"), expected, strict=True)
    reply = result.get_response().parameters
    texts = [reply[name].string_param for name in ("device", "config", "origin")]
    assert texts == ["cpu", how.config, "default"] and reply["kernel_us"].HasField("double_param")
    if how.quantization:
        assert reply["scale"].double_param == how.quantization.scale
        assert reply["zero_point"].int64_param == how.quantization.zero_point


def signature_facts(name, function):
    """How it can be called. What **options takes is left to the programs below."""
    yield name, "callable"
    for place, p in enumerate(inspect.signature(function).parameters.values()):
        default = "" if p.default is p.empty else f"={p.default!r}"
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) and p.name != "self":
            yield name, f"#{place}{default}"
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name != "self":
            yield name, f"{p.name}{default}"
        if p.kind is p.VAR_POSITIONAL:
            yield name, f"*#{place}"


def package_facts():
    for name in hone.__all__:
        value = getattr(hone, name)
        if not inspect.isclass(value):
            yield from signature_facts(name, value)
            continue
        yield from ((name, f"is {base.__name__}") for base in value.__mro__[:-1])
        if issubclass(value, hone.Error):
            yield name, f"code {value.code}"
        if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                kind = inspect.formatannotation(field.type).replace("hone._records.", "")
                yield name, f"{field.name} {kind}"
        for member, content in inspect.getmembers(value):
            if isinstance(content, property):
                yield name, f"property {member}"
            elif inspect.isfunction(content) and not member.startswith("_"):
                yield from signature_facts(f"{name}.{member}", content)


def test_the_package_has_lost_nothing():
    assert_kept("python.txt", package_facts())


def test_a_program_that_runs(client):
    call = dict(device="cpu", dtype="f32", config=None, tune="never")
    y = client.matmul(A, B, bias=C, **MATMUL, **call)
    assert_array_equal(y, PRODUCT, strict=True)
    y = client.softmax(X, axis=0, beta=0.5, log=True, **call)
    assert_allclose(np.exp(y), np.exp(X / 2) / np.exp(X / 2).sum(0), rtol=1e-5)
    client.softmax(X.astype("u1"), **SOFTMAX)
    assert client.last_reply.quantization == hone.Quantization(1 / 16, 255)

    with client.upload(B, device="cpu") as b:
        kept = client.matmul(X, b, keep=True)
        assert (kept.shape, kept.dtype, kept.device) == ((2, 2), "f32", "cpu")
        assert_array_equal(np.asarray(kept.reshape(-1)), (X @ B).ravel())
        client.release(kept)
        chain = client.chain()
        chain.softmax(chain.matmul(A, b, bias=C, **MATMUL).reshape(3, 4), axis=1, beta=0)
        out = client.shared_array((3, 4))
        assert chain.run(out=out) is out and (out == 0.25).all()
    with pytest.raises(hone.InvalidArgumentError, match="inner sizes"):
        client.matmul(X, X)


def test_problem_keywords(client):
    def text(op, **options):
        return client.explain(op, device="cpu", config=None, **options).problem

    assert text("softmax", shape=(2, 3), dtype="qasymm8", **SOFTMAX) == (
        "softmax --shape 2x3 --dtype qasymm8 --axis 0 --beta 0.5 --log --scale 0.25 --zero-point 3"
    )
    assert text("softmax", shape="4", dtype="qs8", frac_bits=2) == (
        "softmax --shape 4 --dtype qs8 --frac-bits 2"
    )
    assert text("matmul", shape="2x3x4", batch=5, bias=C) == (
        "matmul --shape 2x3x4 --batch 5 --bias-shape 3"
    )
    assert text("matmul", a_shape=A.shape, b_shape=B.shape, bias_shape=3, **MATMUL) == (
        "matmul --a-shape 2x2x2 --b-shape 3x2 --bias-shape 3 --alpha 2 --beta 3 --transpose-a "
        "--transpose-b --activation abs --input-3d --output-depth 2 --tf32 --constant-b"
    )


def test_a_program_that_tunes(start):
    budget = dict(effort="rapid", trials=1, seconds=600, family="rows", search="random", seed=1)
    only = dict(device="cpu", dtype="f32")
    with hone.connect(start().address, timeout=300) as client:
        client.softmax(X, tune="never")
        misses = client.cache.misses("softmax", **only)
        assert [task.state for task in client.check_sweep(misses.sweep_file)] == ["pending"]
        swept = client.sweep(misses, shard=(0, 1), **budget)
        assert (swept.job.state, swept.tasks[0].problem) == ("done", "softmax --shape 2x3")
        assert client.watch_job(client.jobs()[0].id).tasks == swept.tasks
        assert client.cache.clear_misses() == 1

        tuned = client.tune("softmax", X, **only, **budget)
        assert client.bench("softmax", X).config == tuned.config
        [entry] = client.cache.list("softmax", shape=(2, 4), nearest=True, **only)
        assert client.cache.show(entry).entry.id == tuned.entry_id
        assert client.cache.pin("softmax", X, config=tuned.config).pinned
        assert not client.cache.unpin(entry.id).pinned
        exported = client.cache.export("softmax", **only)
        assert client.cache.prune("softmax", stale=True, **only) == 0
        assert client.cache.delete("softmax", shape=(2, 3)).id == entry.id
        assert client.cache.import_(exported).new_entries == 1
