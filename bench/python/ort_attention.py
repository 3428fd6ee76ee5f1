"""ONNX Runtime's three operators for attention on the CPU, each with its operands bound."""

import importlib
from collections.abc import Callable
from typing import Any

torch: Any = importlib.import_module("torch")
helper: Any = importlib.import_module("onnx.helper")
runtime: Any = importlib.import_module("onnxruntime")

FLOAT, INT32 = 1, 6


def bind(request: dict[str, Any], q: Any, k: Any, v: Any) -> Callable[..., Any]:
    """The function gives batch x heads x queries x depth. Changes of layout are not timed."""
    op, causal = request["way"], int(request["causal"])
    (batch, heads, queries, _), (_, key_heads, keys, depth) = q.shape, v.shape

    def heads_last(x: Any) -> Any:
        return x.transpose(1, 2).flatten(2).contiguous()

    inputs, attributes = {"q": q, "k": k, "v": v}, {"is_causal": causal}
    outputs = {"y": torch.empty(batch, heads, queries, depth)}
    if op != "Attention":
        inputs["q"], outputs["y"] = heads_last(q), heads_last(outputs["y"])
    if op == "MultiHeadAttention":
        inputs |= {name: inputs[name].repeat_interleave(heads // key_heads, 1) for name in "kv"}
        attributes = {"num_heads": heads, "unidirectional": causal}
    if op == "GroupQueryAttention":
        # It appends the new keys to the cache, in place.
        inputs |= {name: heads_last(inputs[name][:, :, -queries:]) for name in "kv"}
        inputs |= {"past_k": k, "past_v": v, "last": torch.full([batch], keys - 1).int()}
        inputs["total"] = torch.tensor(keys).int()
        outputs |= {"present_k": k, "present_v": v}
        attributes = {"num_heads": heads, "kv_num_heads": key_heads}

    def facts(x: Any) -> tuple[int, list[int]]:
        return FLOAT if x.is_floating_point() else INT32, list(x.shape)

    domain = "" if op == "Attention" else "com.microsoft"
    node = helper.make_node(
        op, inputs, outputs, domain=domain, scale=request["scale"], **attributes
    )
    ports = (
        [helper.make_tensor_value_info(name, *facts(x)) for name, x in each.items()]
        for each in (inputs, outputs)
    )
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph([node], op, *ports), opset_imports=opsets, ir_version=11
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for tensors, attach in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
        for name, x in tensors.items():
            attach(name, "cpu", 0, *facts(x), x.data_ptr())

    def attend(out: Any, keep: Any = inputs) -> Any:
        session.run_with_iobinding(binding)
        y = outputs["y"]
        return y if op == "Attention" else y.view(batch, queries, heads, depth).transpose(1, 2)

    return attend
