//! HIP's linear and two-dimensional copies and fills.

use crate::allocator::Status;
use crate::copies::{copy, copy_rows};
use crate::interpose::{exports, imports};

/// Each function is exported, checks what its line says, and then calls HIP's own.
macro_rules! checked {
    ($($name:ident($($argument:ident: $ty:ty),*) => $check:ident($($range:expr),*);)*) => {
        mod real {
            use super::{Status, imports};
            imports! { from super::super::hip::LIBRARIES; $(fn $name($($argument: $ty),*) -> Status;)* }
        }
        exports! {$(
            fn $name($($argument: $ty),*) -> Status {
                $check($($range,)* || real::$name($($argument),*))
            }
        )*}
    };
}

checked! {
    hipMemcpy(to: u64, from: u64, size: u64, kind: u32) => copy(to, Some(from), size);
    hipMemcpyAsync(to: u64, from: u64, size: u64, kind: u32, stream: u64) => copy(to, Some(from), size);
    hipMemcpyWithStream(to: u64, from: u64, size: u64, kind: u32, stream: u64) => copy(to, Some(from), size);
    hipMemcpyHtoD(to: u64, from: u64, size: u64) => copy(to, Some(from), size);
    hipMemcpyDtoH(to: u64, from: u64, size: u64) => copy(to, Some(from), size);
    hipMemcpyDtoD(to: u64, from: u64, size: u64) => copy(to, Some(from), size);
    hipMemcpyHtoDAsync(to: u64, from: u64, size: u64, stream: u64) => copy(to, Some(from), size);
    hipMemcpyDtoHAsync(to: u64, from: u64, size: u64, stream: u64) => copy(to, Some(from), size);
    hipMemcpyDtoDAsync(to: u64, from: u64, size: u64, stream: u64) => copy(to, Some(from), size);
    hipMemset(to: u64, value: i32, size: u64) => copy(to, None, size);
    hipMemsetAsync(to: u64, value: i32, size: u64, stream: u64) => copy(to, None, size);
    hipMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32)
        => copy_rows((to, to_pitch), Some((from, from_pitch)), [width, rows]);
    hipMemcpy2DAsync(
        to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: u32, stream: u64
    ) => copy_rows((to, to_pitch), Some((from, from_pitch)), [width, rows]);
    hipMemset2D(to: u64, pitch: u64, value: i32, width: u64, rows: u64)
        => copy_rows((to, pitch), None, [width, rows]);
    hipMemset2DAsync(to: u64, pitch: u64, value: i32, width: u64, rows: u64, stream: u64)
        => copy_rows((to, pitch), None, [width, rows]);
}
