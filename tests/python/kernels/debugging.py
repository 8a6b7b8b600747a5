import numpy as np
import triton
import triton.language as tl

from hipsan import arrays


@triton.jit(debug=True)
def show(x):
    values = tl.load(x + tl.arange(0, 4))
    tl.device_print("value", values)
    tl.device_assert(values < 50, "too large")  # <- assert


x = arrays.to_device(np.array([41, 42, 43, 44], np.int32))
show[(1,)](x)  # <- launch
x.numpy()
print("ok")
