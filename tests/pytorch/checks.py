import torch

import hone


def error(y, exact):
    return float((y.double() - exact).norm() / exact.norm())


def assert_as_exact(y, theirs, exact):
    """Within twice PyTorch's own distance from a float64 run."""
    assert (y.shape, y.dtype, y.device) == (theirs.shape, theirs.dtype, theirs.device)
    assert error(y, exact) <= 2 * max(error(theirs, exact), torch.finfo(y.dtype).eps / 4)


def runners():
    return [row.runner for row in hone.torch.report()]


def reasons():
    return " ".join(row.reason for row in hone.torch.report())


def problems():
    """Those that hone has run."""
    return [row.problem for row in hone.torch.report() if row.runner == "hone" and row.calls]
