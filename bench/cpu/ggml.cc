// Quantised matmul through llama.cpp's ggml, with Q4_0 or Q8_0 weights. It always rounds A.

#include <ggml-alloc.h>
#include <ggml-cpu.h>

#include <cstdlib>
#include <new>
#include <vector>

#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

constexpr int64_t kBlock = 32;

// A block is an f16 scale and its codes. With 4 bits, byte i holds codes i and i + 16, plus 8.
std::vector<uint8_t> Blocks(const Job& job) {
  std::vector<uint8_t> bytes;
  for (int64_t at = 0; at < job.n * job.k; at += kBlock) {
    const ggml_fp16_t scale = ggml_fp32_to_fp16(job.Scale(at / job.k, at % job.k));
    bytes.push_back(scale & 255);
    bytes.push_back(scale >> 8);
    const int8_t* codes = job.codes() + at;
    for (int64_t i = 0; i < kBlock * job.bits / 8; ++i) {
      bytes.push_back(job.bits == 8 ? codes[i] : (codes[i] + 8) | (codes[i + 16] + 8) << 4);
    }
  }
  return bytes;
}

// As llama.cpp chooses: the first repacking type, AMX's or another, that can multiply. Or null.
ggml_backend_buffer_type_t RepackingType(ggml_tensor* product) {
  const ggml_backend_reg_t backend = ggml_backend_cpu_reg();
  const ggml_backend_dev_t device = ggml_backend_reg_dev_get(backend, 0);
  const auto types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_dev_get_extra_bufts"));
  for (ggml_backend_buffer_type_t* type = types(device); *type != nullptr; ++type) {
    product->src[0]->buffer = ggml_backend_buft_alloc_buffer(*type, 0);
    const bool can = ggml_backend_dev_supports_op(device, product);
    product->src[0]->buffer = nullptr;
    if (can) return *type;
  }
  return nullptr;
}

}  // namespace

std::string LibraryVersion() {
  const bool is_too_wide = std::getenv("HONE_HIDE_AVX512") != nullptr && ggml_cpu_has_avx512();
  return std::string(ggml_version()) + (is_too_wide ? " (not limited)" : "");
}

// The variant is the weights' type of buffer. All that is made here lasts as long as the process.
Call Prepare(const Job& job) {
  if (!job.rounds_a || job.k % kBlock != 0 || job.group % kBlock != 0) return {};
  ggml_log_set([](ggml_log_level, const char*, void*) {}, nullptr);
  const ggml_init_params room = {
      .mem_size = (job.copies + 1) * ggml_tensor_overhead() + ggml_graph_overhead(),
      .no_alloc = true};
  ggml_context *weights = ggml_init(room), *activations = ggml_init(room);
  ggml_tensor* a = ggml_new_tensor_2d(activations, GGML_TYPE_F32, job.k, job.m);
  a->data = job.inputs[0];
  ggml_cgraph* graph = ggml_new_graph(activations);
  for (int64_t copy = 0; copy < job.copies; ++copy) {
    ggml_tensor* b =
        ggml_new_tensor_2d(weights, job.bits == 4 ? GGML_TYPE_Q4_0 : GGML_TYPE_Q8_0, job.k, job.n);
    ggml_tensor* product = ggml_mul_mat(activations, b, a);
    product->data = job.output;
    ggml_build_forward_expand(graph, product);
  }

  const ggml_backend_buffer_type_t type = job.variant == "plain"
                                              ? ggml_backend_cpu_buffer_type()
                                              : RepackingType(ggml_graph_node(graph, 0));
  if (type == nullptr || ggml_backend_alloc_ctx_tensors_from_buft(weights, type) == nullptr)
    return {};
  const std::vector<uint8_t> blocks = Blocks(job);
  for (int copy = 0; copy < job.copies; ++copy) {
    ggml_backend_tensor_set(ggml_graph_node(graph, copy)->src[0], blocks.data(), 0, blocks.size());
  }

  ggml_threadpool_params threads = ggml_threadpool_params_default(job.threads);
  threads.poll = 100;
  ggml_cplan plan = ggml_graph_plan(graph, job.threads, ggml_threadpool_new(&threads));
  plan.work_data = new (std::align_val_t{64}) uint8_t[plan.work_size];
  return {[graph, plan]() mutable { ggml_graph_compute(graph, &plan); }};
}

}  // namespace hone::bench
