//! How a Python program finds HIP on a machine with no ROCm.

use hipsan_host::Kind;

use crate::support::python;

const OVERFLOW: &str = "
import ctypes
hip, block = ctypes.CDLL('libamdhip64.so'), ctypes.c_void_p()
assert hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(10)) == 0
hip.hipMemset(block, 0, ctypes.c_size_t(11))
";

#[test]
fn hip_loads_after_numpy_and_calls_through_ctypes_are_checked() {
    let run = python(&[], &["-c", &format!("import numpy{OVERFLOW}")]);
    let kinds = Vec::from_iter(run.findings.iter().map(|finding| finding.kind));
    assert_eq!(kinds, [Kind::HeapBufferOverflow]);
}
