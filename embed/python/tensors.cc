#include "embed/python/tensors.h"

#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <numeric>

namespace hone::python {
namespace {

PyObject* TupleOf(const int64_t* values, int count) {
  if (!values && count > 0) Py_RETURN_NONE;
  PyObject* tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; ++i)
    PyTuple_SetItem(tuple, i, PyLong_FromLongLong(values[i]));
  return tuple;
}

// Along the longer side it takes each place in turn. Along the other it leaps by the golden ratio,
// which reaches every place too, and spreads the samples evenly over the matrix.
template <typename Element>
uint64_t HashSamples(uintptr_t address, int64_t rows, int64_t columns) {
  const auto* matrix = reinterpret_cast<const char*>(address);
  const int64_t shorter = std::min(rows, columns);
  auto leap = static_cast<int64_t>(shorter / std::numbers::phi);
  while (std::gcd(leap, shorter) != 1) ++leap;
  uint64_t hash = 0;
  for (int64_t i = 0, j = 0; i < std::max(rows, columns); ++i) {
    Element element;
    const int64_t at = rows < columns ? j * columns + i : i * columns + j;
    std::memcpy(&element, matrix + at * sizeof element, sizeof element);
    hash = hash * 0x100000001b3 + element;
    if ((j += leap) >= shorter) j -= shorter;
  }
  return hash;
}

}  // namespace

PyObject* Describe(PyObject* /*module*/, PyObject* capsule) {
  const auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  if (!managed) return nullptr;
  const DLTensor& tensor = managed->dl_tensor;
  return Py_BuildValue("KiiNN", reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset,
                       tensor.dtype.code, tensor.dtype.bits * tensor.dtype.lanes,
                       TupleOf(tensor.shape, tensor.ndim), TupleOf(tensor.strides, tensor.ndim));
}

PyObject* Fingerprint(PyObject* /*module*/, PyObject* arguments) {
  Py_ssize_t address = 0, rows = 0, columns = 0, bytes = 0;
  if (!PyArg_ParseTuple(arguments, "nnnn", &address, &rows, &columns, &bytes)) return nullptr;
  const auto hash = bytes == 4 ? HashSamples<uint32_t> : HashSamples<uint16_t>;
  return PyLong_FromUnsignedLongLong(hash(address, rows, columns));
}

}  // namespace hone::python
