// Matmul through CBLAS: MKL's if HONE_MKL is defined, else OpenBLAS's.

#ifdef HONE_MKL
#include <mkl_cblas.h>
#include <mkl_service.h>
#else
#include <cblas.h>

// Older versions lack this.
extern "C" [[gnu::weak]] void cblas_sgemm_batch_strided(CBLAS_ORDER, CBLAS_TRANSPOSE,
                                                        CBLAS_TRANSPOSE, blasint, blasint, blasint,
                                                        float, const float*, blasint, blasint,
                                                        const float*, blasint, blasint, float,
                                                        float*, blasint, blasint, blasint);
#endif

#include <sstream>

#include "bench/cpu/library.h"

namespace hone::bench {
namespace {

CBLAS_TRANSPOSE Transposed(bool is) { return is ? CblasTrans : CblasNoTrans; }
int64_t StrideOfA(const Job& job) { return job.transpose_a ? job.m : job.k; }
int64_t StrideOfB(const Job& job) { return job.transpose_b ? job.k : job.n; }

// `gemm` has the signature of cblas_sgemm, with inputs of type T.
template <class T, class Gemm>
Call EachProduct(const Job& job, Gemm gemm) {
  return {[job, gemm] {
            for (int64_t i = 0; i < job.batch; ++i) {
              gemm(CblasRowMajor, Transposed(job.transpose_a), Transposed(job.transpose_b), job.m,
                   job.n, job.k, 1, static_cast<const T*>(job.inputs[0]) + i * job.m * job.k,
                   StrideOfA(job), static_cast<const T*>(job.inputs[1]) + i * job.k * job.n,
                   StrideOfB(job), 0, static_cast<float*>(job.output) + i * job.m * job.n, job.n);
            }
          },
          true};
}

Call Gemv(const Job& job) {
  const bool matrix_is_b = job.m == 1;
  const bool along_k = matrix_is_b ? job.transpose_b : !job.transpose_a;
  const int64_t outputs = job.m * job.n;
  const int64_t rows = along_k ? outputs : job.k;
  const int64_t columns = along_k ? job.k : outputs;
  return {[=] {
    cblas_sgemv(CblasRowMajor, Transposed(!along_k), rows, columns, 1,
                static_cast<const float*>(job.inputs[matrix_is_b]), columns,
                static_cast<const float*>(job.inputs[!matrix_is_b]), 1, 0,
                static_cast<float*>(job.output), 1);
  }};
}

Call Batched(const Job& job) {
#ifndef HONE_MKL
  if (cblas_sgemm_batch_strided == nullptr) return {};
#endif
  return {[job] {
    cblas_sgemm_batch_strided(
        CblasRowMajor, Transposed(job.transpose_a), Transposed(job.transpose_b), job.m, job.n,
        job.k, 1, static_cast<const float*>(job.inputs[0]), StrideOfA(job), job.m * job.k,
        static_cast<const float*>(job.inputs[1]), StrideOfB(job), job.k * job.n, 0,
        static_cast<float*>(job.output), job.n, job.m * job.n, job.batch);
  }};
}

}  // namespace

std::string LibraryVersion() {
#ifdef HONE_MKL
  MKLVersion version;
  mkl_get_version(&version);
  return std::to_string(version.MajorVersion) + "." + std::to_string(version.UpdateVersion);
#else
  std::string name, version;
  std::istringstream(openblas_get_config()) >> name >> version;
  return version + " (" + openblas_get_corename() + ")";
#endif
}

// The variant "special" is the routine that is made for a vector or a batch.
Call Prepare(const Job& job) {
  if (job.is_softmax || job.bits != 0) return {};
  if (job.variant == "special") {
    if (job.element != Element::kF32) return {};
    if (job.batch > 1) return Batched(job);
    return job.m == 1 || job.n == 1 ? Gemv(job) : Call();
  }
#ifdef HONE_MKL
  if (job.element == Element::kBf16) return EachProduct<MKL_BF16>(job, cblas_gemm_bf16bf16f32);
  if (job.element == Element::kF16) return EachProduct<MKL_F16>(job, cblas_gemm_f16f16f32);
#endif
  return job.element == Element::kF32 ? EachProduct<float>(job, cblas_sgemm) : Call();
}

}  // namespace hone::bench
