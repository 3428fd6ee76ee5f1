"""T1 files for tests of users' kernels."""

import json
from pathlib import Path

# y += a * x. Each `way` after 1 is a fault, and x[0] can ask for one in a call.
SOURCE = """
#include "step.h"
__kernel void axpy(__global float* y, __global const float* x, float a, int n) {
  const int i = get_global_id(0);
  if (i >= n) return;
  y[i] += STEP(a, x[i]);
  if (way == 2) y[i] += 1;
  if (way == 3 || x[0] == -3) y[n] = 0;
  if (way == 4 || x[0] == -4) y[1L << 44] = 0;
  if (way == 5) ((__global float*)x)[i] = -1;
#if way == 6
#error no such way
#endif
  if (way == 7) for (;;) *(volatile __global float*)y += 1;
}
"""


def write_axpy(folder: Path, ways=(0, 1), items=(16,), top=None, **fields) -> Path:
    vector = {"Type": "float", "MemoryType": "Vector", "Size": "ProblemSize[0]"}
    kernel = {
        "Language": "OpenCL",
        "KernelName": "axpy",
        "KernelFile": "axpy.cl",
        "ProblemSize": [100],
        "GlobalSize": {"X": "ProblemSize[0]"},
        "LocalSize": {"X": "items"},
        "Arguments": [
            {**vector, "Name": "y", "AccessType": "ReadWrite", "FillValue": 1},
            {
                **vector,
                "Name": "x",
                "AccessType": "ReadOnly",
                "FillType": "Generator",
                "DataSource": "i",
            },
            {"Name": "a", "Type": "float", "MemoryType": "Scalar", "FillValue": 2},
            {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": "ProblemSize[0]"},
        ],
    }
    parameters = [
        {"Name": name, "Type": "int", "Values": str(list(values))}
        for name, values in (("items", items), ("way", ways))
    ]
    spec = {"ConfigurationSpace": {"TuningParameters": parameters}, **(top or {})}
    folder.mkdir(exist_ok=True)
    (folder / "axpy.json").write_text(json.dumps({**spec, "KernelSpecification": kernel | fields}))
    (folder / "axpy.cl").write_text(SOURCE)
    (folder / "step.h").write_text("#define STEP(a, x) ((a) * (x))\n")
    return folder / "axpy.json"
