"""Weights as codes in panels, the layout that hone's kernels read. docs/quantized.md has it."""

import torch
import torch.nn.functional as F
from torch import Tensor

WIDTH = 16  # columns of the product, and so rows of a weight
_ROWS_AT_ONCE = 2048


def _to_panels(x: Tensor, run: int) -> Tensor:
    """From [rows, columns] to [panel, columns / run, WIDTH * run]."""
    return x.unflatten(0, (-1, WIDTH)).unflatten(2, (-1, run)).transpose(1, 2).flatten(2)


def _from_panels(x: Tensor) -> Tensor:
    return x.unflatten(2, (WIDTH, -1)).transpose(1, 2).flatten(2).flatten(0, 1)


def _encode_rows(weight: Tensor, bits: int, group: int) -> list[Tensor]:
    rows, depth = weight.shape
    top = 2**bits - 1
    real = F.pad(weight.float(), (0, -depth % group, 0, -rows % WIDTH)).unflatten(1, (-1, group))
    low, high = real.amin(2, keepdim=True).clamp(max=0), real.amax(2, keepdim=True).clamp(min=0)
    exact = ((high - low) / top).clamp(min=torch.finfo(torch.float32).tiny)
    scales = exact.to(weight.dtype)
    scales = torch.where(scales < exact, scales.nextafter(scales + torch.inf), scales)
    zeros = (-low / scales).round().clamp(0, top)
    codes = (real / scales + zeros).round().clamp(0, top).byte().flatten(1)
    codes = F.pad(codes[:, :depth], (0, -depth % 32))
    if bits == 4:
        halves = codes.unflatten(1, (-1, 2, 4))
        codes = (halves[:, :, 0] | halves[:, :, 1] << 4).flatten(1)
    return [_to_panels(codes, 4), *(_to_panels(x[..., 0], 1) for x in (scales, zeros.byte()))]


def encode(weight: Tensor, bits: int, group: int) -> list[Tensor]:
    """The codes, scales and zeros nearest to it. Each group's codes span its values and 0."""
    parts = [_encode_rows(rows, bits, group) for rows in weight.detach().split(_ROWS_AT_ONCE)]
    return [torch.cat(each).contiguous() for each in zip(*parts, strict=True)]


def decode(
    codes: Tensor, scales: Tensor, zeros: Tensor, bits: int, group: int, depth: int
) -> Tensor:
    """The weight, with its rows padded to a multiple of WIDTH."""
    codes = _from_panels(codes)
    if bits == 4:
        quads = codes.unflatten(1, (-1, 4))
        codes = torch.cat([quads & 15, quads >> 4], 2).flatten(1)
    scales, zeros = (
        _from_panels(x).repeat_interleave(group, 1)[:, :depth] for x in (scales, zeros)
    )
    return (codes[:, :depth].to(scales.dtype) - zeros) * scales
