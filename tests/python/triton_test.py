"""The Open Inference Protocol, through NVIDIA's client."""

import subprocess

import grpc
import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc as triton
from honed import BIN
from numpy.testing import assert_array_equal
from reference import assert_close, integers, noise, softmax
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

X = noise(3, 4)


@pytest.fixture
def server(daemon):
    with triton.InferenceServerClient(daemon.address) as server:
        yield server


@pytest.fixture
def stub(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


def inputs(**arrays):
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


def test_health_and_metadata(server):
    assert server.is_server_live() and server.is_server_ready()
    about = server.get_server_metadata()
    assert about.name == "hone"
    assert about.version in subprocess.check_output([BIN / "honed", "--version"], text=True).split()
    for model, names in (("softmax", "X"), ("log_softmax", "X"), ("matmul", "ABC")):
        assert server.is_model_ready(model) and server.is_model_ready(model, "1")
        about = server.get_model_metadata(model)
        assert [tensor.name for tensor in (*about.inputs, *about.outputs)] == [*names, "Y"]
    assert not server.is_model_ready("conv") and not server.is_model_ready("matmul", "2")
    with pytest.raises(InferenceServerException, match="NOT_FOUND.*conv"):
        server.get_model_metadata("conv")


@pytest.mark.parametrize("model", ["softmax", "log_softmax"])
@pytest.mark.parametrize(
    "dtype, rounding", [(np.float32, 0), (np.float16, 2**-11), (ml_dtypes.bfloat16, 2**-8)]
)
def test_softmax(server, model, dtype, rounding):
    x = noise(3, 5, 7).astype(dtype)
    y = server.infer(model, inputs(X=x), parameters={"axis": 1, "beta": 0.5}).as_numpy("Y")
    assert y.dtype == dtype
    assert_close(y.astype(float), softmax(x, 1, 0.5, model == "log_softmax"), rounding)


@pytest.mark.parametrize(
    "parameters",
    [
        {"transpose_b": True, "alpha": 2, "activation": "relu", "device": "cpu", "tune": "never"},
        {"transpose-b": "true", "alpha": "2.0", "activation": "relu"},
    ],
)
def test_matmul(server, parameters):
    a, b, c = integers(2, 3, 5), integers(4, 5), integers(4)
    y = server.infer("matmul", inputs(C=c, B=b, A=a), parameters=parameters).as_numpy("Y")
    assert_array_equal(y, np.maximum(2 * a @ b.T + c, 0), strict=True)


def test_quantised_matmul(server):
    a, b, scales = np.uint8([[1, 2, 200]]), np.int8([[1, -2], [3, 4], [5, 6]]), np.float32([2, 0.5])
    given = inputs(**{"A": a, "B": b, "b-scales": scales, "C": scales})
    y = server.infer("matmul", given, parameters={"scale": 1.0}).as_numpy("Y")
    assert_array_equal(y, (a.astype("f4") @ b + 1) * scales, strict=True)


def test_empty_and_large_tensors(server):
    for a, b in (((3, 0), (0, 2)), ((0, 3), (3, 2)), ((3,), (3,)), ((1200, 1000), (1000, 1000))):
        a, b = integers(*a), integers(*b)
        assert_array_equal(server.infer("matmul", inputs(A=a, B=b)).as_numpy("Y"), a @ b)


def test_the_reply_says_how_it_ran_and_tritons_own_parameters_pass(server, client):
    config = client.explain("softmax", X).config
    own = {"priority": 1, "timeout": 10**6, "sequence_id": 7, "request_id": "mine"}
    outputs = [triton.InferRequestedOutput("Y")]
    result = server.infer(
        "softmax", inputs(X=X), "1", outputs, parameters={"config": config}, **own
    )
    reply = result.get_response()
    assert (reply.model_name, reply.model_version, reply.id) == ("softmax", "1", "mine")
    texts = [reply.parameters[name].string_param for name in ("device", "config", "origin")]
    assert texts == ["cpu", config, "forced"] and reply.parameters["kernel_us"].double_param > 0
    # KServe's own protocol has no double_param.
    kernel_us = float(reply.parameters["kernel_us_text"].string_param)
    assert kernel_us == pytest.approx(reply.parameters["kernel_us"].double_param)


@pytest.mark.parametrize(
    "dtype, field, options",
    [
        (np.float32, "fp32_contents", {}),
        (np.uint8, "uint_contents", {"scale": 0.1}),
        (np.int8, "int_contents", {"scale": 0.1, "zero_point": -3}),
        (np.int8, "int_contents", {"frac_bits": 4}),
        (np.int16, "int_contents", {"frac_bits": 8}),
    ],
)
def test_raw_and_typed_contents_match_hones_own_call(server, stub, client, dtype, field, options):
    x = (integers(3, 6) * 9).astype(int).astype(dtype)
    expected = client.softmax(x, **options)
    result = server.infer("softmax", inputs(X=x), parameters=options)
    assert_array_equal(result.as_numpy("Y"), expected, strict=True)
    if quantization := client.last_reply.quantization:
        parameters = result.get_response().parameters
        assert parameters["scale"].double_param == quantization.scale
        assert parameters["zero_point"].int64_param == quantization.zero_point

    tensor = {"name": "X", "datatype": np_to_triton_dtype(x.dtype), "shape": x.shape}
    request = service_pb2.ModelInferRequest(
        model_name="softmax",
        inputs=[tensor | {"contents": {field: x.ravel().tolist()}}],
        parameters={name: {"string_param": str(value)} for name, value in options.items()},
    )
    assert stub.ModelInfer(request).raw_output_contents == [expected.tobytes()]


@pytest.mark.parametrize(
    "model, tensors, keywords, words",
    [
        ("conv", inputs(X=X), {}, "NOT_FOUND.*conv"),
        ("softmax", inputs(X=X), {"model_version": "2"}, "NOT_FOUND.*'2'"),
        ("softmax", inputs(X=X), {"parameters": {"device": "opencl:9"}}, "NOT_FOUND.*opencl:9"),
        ("softmax", inputs(X=X), {"parameters": {"alpha": 2}}, "no parameter 'alpha'.*axis"),
        ("softmax", inputs(X=X), {"parameters": {"axis": 0.5}}, "axis is '0.5'"),
        ("softmax", inputs(X=X), {"parameters": {"tune": "soon"}}, "never, background or now"),
        ("softmax", inputs(X=X), {"parameters": {"frac-bits": 1, "frac_bits": 2}}, "twice"),
        ("log_softmax", inputs(X=X), {"parameters": {"log": False}}, "log is false"),
        ("softmax", inputs(X=X), {"outputs": [triton.InferRequestedOutput("Z")]}, "output 'Z'"),
        ("softmax", inputs(X=X), {"outputs": [triton.InferRequestedOutput("Y", 2)]}, "classif"),
        ("softmax", inputs(X=X.astype(float)), {}, "FP64"),
        ("softmax", inputs(X=X.astype(np.int8)), {}, "scale"),
        ("softmax", inputs(A=X), {}, "no input 'A'"),
        ("softmax", inputs(X=X) * 2, {}, "X is given twice"),
        ("softmax", [], {}, "needs the input X"),
        ("softmax", [inputs(X=X)[0].set_shape([3, 5])], {}, "60 bytes, but 48"),
        ("softmax", [inputs(X=X)[0].set_shape([-1, 4])], {}, "negative"),
        ("softmax", [inputs(X=X)[0].set_shared_memory("r", 48)], {}, "shared_memory"),
        ("matmul", inputs(A=X, C=X), {}, "needs the input B"),
        ("matmul", inputs(A=X, B=X), {}, "inner sizes differ"),
        ("matmul", inputs(A=X, B=X.astype(np.float16)), {}, "B is FP16 and A is FP32"),
        ("matmul", [*inputs(A=X), triton.InferInput("B", [4], "FP32")], {}, "2 inputs and 1"),
    ],
)
def test_a_bad_request_names_its_fault(server, model, tensors, keywords, words):
    with pytest.raises(InferenceServerException, match=words) as raised:
        server.infer(model, tensors, **keywords)
    assert "NOT_FOUND" in words or "INVALID_ARGUMENT" in raised.value.status()


@pytest.mark.parametrize(
    "datatype, contents, raw, words",
    [
        ("UINT8", {"uint_contents": [256]}, [], "holds 256"),
        ("FP32", {"fp64_contents": [1]}, [], "go in fp32_contents"),
        ("FP16", {"fp32_contents": [1]}, [], "go in raw_input_contents"),
        ("FP32", {"fp32_contents": [1]}, [bytes(4)], "both"),
    ],
)
def test_bad_contents(stub, datatype, contents, raw, words):
    tensor = {"name": "X", "datatype": datatype, "shape": [1], "contents": contents}
    with pytest.raises(grpc.RpcError, match=words):
        stub.ModelInfer(
            service_pb2.ModelInferRequest(
                model_name="softmax", inputs=[tensor], raw_input_contents=raw
            )
        )


def test_roles(start, tmp_path):
    (tmp_path / "tokens").write_text(f"query {'q' * 32}\nexecute {'e' * 32}\n")
    query, execute = ({"authorization": f"Bearer {letter * 32}"} for letter in "qe")
    address = start("--token-file", tmp_path / "tokens", listen="127.0.0.1:0").address
    with triton.InferenceServerClient(address) as server:
        with pytest.raises(InferenceServerException, match="UNAUTHENTICATED"):
            server.get_server_metadata()
        assert server.is_model_ready("softmax", headers=query)
        for headers, tune in ((query, "never"), (execute, "now")):
            with pytest.raises(InferenceServerException, match="PERMISSION_DENIED"):
                server.infer("softmax", inputs(X=X), headers=headers, parameters={"tune": tune})
        assert_close(
            server.infer("softmax", inputs(X=X), headers=execute).as_numpy("Y"), softmax(X)
        )
