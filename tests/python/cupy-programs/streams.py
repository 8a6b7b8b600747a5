"""Reads an array on one stream while another fills it. The free between them orders nothing."""

import cupy as cp

first, second = (cp.cuda.Stream(non_blocking=True) for _ in range(2))
values, doubled = cp.zeros(100, "f"), cp.zeros(100, "f")
cp.cuda.Device().synchronize()
with first:
    values.fill(1)
    cp.empty(10, "f")
with second:
    cp.add(values, values, out=doubled)
cp.cuda.Device().synchronize()
