// The module's functions that look at a caller's tensors.

#ifndef HONE_EMBED_PYTHON_TENSORS_H_
#define HONE_EMBED_PYTHON_TENSORS_H_

#include <Python.h>

namespace hone::python {

// describe(capsule) -> (address, type code, bits, shape, strides or None)
// It leaves DLPack's capsule unconsumed, so that goes on owning the tensor.
PyObject* Describe(PyObject* module, PyObject* capsule);

// fingerprint(address, rows, columns, element_bytes) -> int
// Hashes an element from each row and each column of a dense matrix on the host.
PyObject* Fingerprint(PyObject* module, PyObject* arguments);

}  // namespace hone::python

#endif  // HONE_EMBED_PYTHON_TENSORS_H_
