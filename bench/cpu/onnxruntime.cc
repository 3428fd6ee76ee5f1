// Softmax and matmul through ONNX Runtime, as a model with its input and output bound.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "bench/cpu/hide_avx512.h"
#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

struct Runner {
  Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session{nullptr};
  Ort::IoBinding binding{nullptr};
  Ort::RunOptions options;
};

const bool kIsaAsAsked = std::getenv("HONE_HIDE_AVX512") == nullptr || HideAvx512();

using Shape = std::vector<int64_t>;
using Attributes = std::vector<std::pair<const char*, int64_t>>;

constexpr int64_t kOpset = 13;
constexpr char kMicrosoft[] = "com.microsoft";

// One of the model's inputs, "x" and "w", or its output "y".
struct Port {
  ONNXTensorElementDataType type;
  Shape shape;
};

ONNXTensorElementDataType TypeOf(Element element) {
  return element == Element::kF32   ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
         : element == Element::kF16 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16
                                    : ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
}

// Returns `name`.
template <class T>
std::string AddConstant(Ort::Graph& graph, const std::string& name, const T* values,
                        const Shape& shape = {}) {
  Ort::Value tensor =
      Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
  std::copy_n(values, tensor.GetTensorTypeAndShapeInfo().GetElementCount(),
              tensor.GetTensorMutableData<T>());
  graph.AddInitializer(name, tensor, false);
  return name;
}

void AddNode(Ort::Graph& graph, const char* op, const char* domain,
             const std::vector<std::string>& inputs, const std::string& output,
             const Attributes& integers = {}) {
  std::vector<Ort::OpAttr> attributes;
  for (const auto& [name, value] : integers)
    attributes.emplace_back(name, &value, 1, ORT_OP_ATTR_INT);
  Ort::Node node(op, domain, output, inputs, {output}, attributes);
  graph.AddNode(node);
}

void AddSoftmax(const Job& job, Ort::Graph& graph) {
  if (job.element != Element::kU8) {
    return AddNode(graph, job.log ? "LogSoftmax" : "Softmax", "", {"x"}, "y", {{"axis", 1}});
  }
  constexpr float kOutputScale = 1.0f / 256;
  constexpr uint8_t kZero = 0;
  AddConstant(graph, "x_scale", &job.input_scale);
  AddConstant(graph, "y_scale", &kOutputScale);
  AddConstant(graph, "zero", &kZero);
  AddNode(graph, "QLinearSoftmax", kMicrosoft, {"x", "x_scale", "zero", "y_scale", "zero"}, "y",
          {{"axis", 1}, {"opset", kOpset}});
}

// Each copy of B has a node, and a session runs them all, although only the first gives "y".
std::string OutputOf(int64_t copy) { return copy == 0 ? "y" : "y" + std::to_string(copy); }

// A session keeps equal packed weights once, so each copy after the first gets codes of its own.
template <class Code>
const Code* Marked(std::vector<Code>& codes, int64_t copy) {
  if (copy > 0) ++codes[copy % codes.size()];
  return codes.data();
}

void AddMatMulNBits(const Job& job, Ort::Graph& graph) {
  // A block is a power of two up to 256, so a group may be several.
  const int64_t block = std::min<int64_t>(job.group & -job.group, 256);
  const int64_t blocks = (job.k - 1) / block + 1, block_bytes = block * job.bits / 8;
  std::vector<uint8_t> codes(job.n * blocks * block_bytes);
  std::vector<float> scales;
  for (int64_t j = 0; j < job.n; ++j) {
    for (int64_t l = 0; l < job.k; ++l) {
      const int64_t bit = (j * blocks * block + l) * job.bits;
      codes[bit / 8] |= (job.codes()[j * job.k + l] + (1 << (job.bits - 1))) << bit % 8;
      if (l % block == 0) scales.push_back(job.Scale(j, l));
    }
  }
  for (int64_t copy = 0; copy < job.copies; ++copy) {
    const std::string y = OutputOf(copy);
    AddNode(graph, "MatMulNBits", kMicrosoft,
            {"x", AddConstant(graph, y + "_b", Marked(codes, copy), {job.n, blocks, block_bytes}),
             AddConstant(graph, y + "_scales", scales.data(), {job.n, blocks})},
            y,
            {{"K", job.k},
             {"N", job.n},
             {"bits", job.bits},
             {"block_size", block},
             {"accuracy_level", job.variant == "rounding" ? 4 : 0}});
  }
}

template <class Code>
void AddIntegerMatMul(const Job& job, Ort::Graph& graph, Code zero) {
  std::vector<Code> codes(job.k * job.n);
  for (int64_t j = 0; j < job.n; ++j) {
    for (int64_t l = 0; l < job.k; ++l) codes[l * job.n + j] = job.codes()[j * job.k + l] + zero;
  }
  const uint8_t x_zero = job.input_zero;
  AddConstant(graph, "zero", &zero);
  AddConstant(graph, "x_zero", &x_zero);
  AddConstant(graph, "x_scale", &job.input_scale);
  AddConstant(graph, "scales", static_cast<const float*>(job.inputs[2]), {job.n});
  for (int64_t copy = 0; copy < job.copies; ++copy) {
    const std::string y = OutputOf(copy);
    const std::string b = AddConstant(graph, y + "_b", Marked(codes, copy), {job.k, job.n});
    if (job.rounds_a) {
      AddNode(graph, "DynamicQuantizeMatMul", kMicrosoft, {"x", b, "scales", "zero"}, y);
    } else {
      AddNode(graph, "MatMulIntegerToFloat", kMicrosoft,
              {"x", b, "x_scale", "scales", "x_zero", "zero"}, y);
    }
  }
}

// False if the variant does not apply.
bool AddMatmul(const Job& job, Ort::Graph& graph) {
  const bool is_float = job.element == Element::kF32;
  if (job.variant == "plain" ? is_float : job.variant == "rounding" && job.rounds_a) {
    AddMatMulNBits(job, graph);
    return true;
  }
  if (job.bits != 8 || job.groups > 1 || (is_float && !job.rounds_a)) return false;
  if (job.variant == "signed") AddIntegerMatMul<int8_t>(job, graph, 0);
  if (job.variant == "unsigned") AddIntegerMatMul<uint8_t>(job, graph, 128);
  return job.variant.ends_with("signed");
}

// Returns the model's inputs.
std::vector<Port> AddFloatMatmul(const Job& job, Ort::Graph& graph) {
  const auto port = [&](int64_t rows, int64_t columns, bool transposed) {
    Shape shape = {transposed ? columns : rows, transposed ? rows : columns};
    if (job.batch > 1) shape.insert(shape.begin(), job.batch);
    return Port{TypeOf(job.element), shape};
  };
  const Port x = port(job.m, job.k, job.transpose_a), w = port(job.k, job.n, job.transpose_b);
  const auto* b = static_cast<const float*>(job.inputs[1]);
  AddNode(graph, "FusedMatMul", kMicrosoft,
          {"x", job.constant_b ? AddConstant(graph, "b", b, w.shape) : "w"}, "y",
          {{"transA", job.transpose_a}, {"transB", job.transpose_b}});
  return job.constant_b ? std::vector{x} : std::vector{x, w};
}

Ort::ValueInfo Declare(const char* name, const Port& port) {
  const Ort::TensorTypeAndShapeInfo tensor(port.type, port.shape);
  return Ort::ValueInfo(name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
}

Call Bind(const Job& job, Ort::Graph& graph, const std::vector<Port>& given, const Port& y) {
  constexpr const char* kInputNames[] = {"x", "w"};
  std::vector<Ort::ValueInfo> inputs, outputs;
  for (size_t i = 0; i < given.size(); ++i) inputs.push_back(Declare(kInputNames[i], given[i]));
  outputs.push_back(Declare("y", y));
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Model model({{"", kOpset}, {kMicrosoft, 1}});
  model.AddGraph(graph);

  const auto runner = std::make_shared<Runner>();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(job.threads);
  // No copy's node may be merged or dropped. Constants are packed all the same.
  if (job.copies > 1) options.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  runner->session = Ort::Session(runner->environment, model, options);
  runner->binding = Ort::IoBinding(runner->session);
  const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  const auto view = [&](void* data, int64_t bytes, const Port& port) {
    return Ort::Value::CreateTensor(host, data, bytes, port.shape.data(), port.shape.size(),
                                    port.type);
  };
  for (size_t i = 0; i < given.size(); ++i)
    runner->binding.BindInput(kInputNames[i], view(job.inputs[i], job.input_bytes[i], given[i]));
  runner->binding.BindOutput("y", view(job.output, job.output_bytes, y));
  return {[runner] { runner->session.Run(runner->options, runner->binding); }};
}

}  // namespace

std::string LibraryVersion() {
  return Ort::GetVersionString() + (kIsaAsAsked ? "" : " (not limited)");
}

// A quantised matmul's variants are MatMulNBits, "plain" or "rounding" A, and an integer product
// with "signed" or "unsigned" codes. Without VNNI, the signed one saturates.
Call Prepare(const Job& job) {
  Ort::Graph graph;
  if (job.bits != 0 && AddMatmul(job, graph)) {
    return Bind(job, graph, {{TypeOf(job.element), {job.m, job.k}}},
                {TypeOf(Element::kF32), {job.m, job.n}});
  }
  if (!job.is_softmax && job.bits == 0 && job.element == Element::kF32 && job.variant == "plain") {
    const Shape result = job.batch > 1 ? Shape{job.batch, job.m, job.n} : Shape{job.m, job.n};
    return Bind(job, graph, AddFloatMatmul(job, graph), {TypeOf(job.element), result});
  }
  if (!job.is_softmax || job.element == Element::kBf16 || job.variant != "plain") return {};
  Port port = {TypeOf(job.element), {job.outer, job.width}};
  if (job.inner > 1) port.shape.push_back(job.inner);
  AddSoftmax(job, graph);
  return Bind(job, graph, {port}, port);
}

}  // namespace hone::bench
