//! Gives each ggml tensor its bounds and its name.
//!
//! ggml has no hook for this, so the runtime stands in front of the function that gives a tensor its
//! address. It reads none of ggml's structures, whose layouts change. The signatures are those of
//! `ggml.h` and `ggml-backend.h`.
#![allow(unsafe_code, reason = "is called from C, and calls ggml")]

use std::ffi::{CStr, c_char, c_int};

use crate::allocator::marks;
use crate::copies;
use crate::interpose::Text;
use crate::os::exit::fail_now;
use crate::os::loader::Definition;
use crate::stack::capture_stack;

/// Pointers that are only passed on.
type Buffer = u64;
type Tensor = u64;

/// A process may hold several copies of ggml, each within another Python extension.
fn real(name: &CStr) -> Definition {
    Definition::for_caller(name, || capture_stack().addresses)
        .unwrap_or_else(|| fail_now(&format!("no library defines {}", name.to_string_lossy())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_backend_tensor_alloc(
    buffer: Buffer,
    tensor: Tensor,
    address: u64,
) -> c_int {
    type Signature = unsafe extern "C" fn(Buffer, Tensor, u64) -> c_int;
    let ggml = real(c"ggml_backend_tensor_alloc");
    // SAFETY: these are the program's own arguments, for a function of this signature.
    unsafe {
        // The call clears the tensor's padding, which may have been another's.
        mark(ggml, buffer, tensor, address);
        std::mem::transmute::<usize, Signature>(ggml.address)(buffer, tensor, address)
    }
}

/// It fills the whole buffer through a pointer that equals the first tensor's.
#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_backend_buffer_clear(buffer: Buffer, value: u8) {
    type Signature = unsafe extern "C" fn(Buffer, u8);
    let address = real(c"ggml_backend_buffer_clear").address;
    // SAFETY: these are the program's own arguments, for a function of this signature.
    copies::ignoring_marks(|| unsafe {
        std::mem::transmute::<usize, Signature>(address)(buffer, value)
    });
}

/// Does nothing with a ggml that is too old to have these functions.
///
/// # Safety
/// The buffer and the tensor are live ones of this `ggml`.
unsafe fn mark(ggml: Definition, buffer: Buffer, tensor: Tensor, address: u64) -> Option<()> {
    use std::mem::transmute;
    type Size = unsafe extern "C" fn(Buffer, Tensor) -> u64;
    type Alignment = unsafe extern "C" fn(Buffer) -> u64;
    type Name = unsafe extern "C" fn(Tensor) -> *const c_char;
    let size = ggml.sibling(c"ggml_backend_buffer_get_alloc_size")?;
    let alignment = ggml.sibling(c"ggml_backend_buffer_get_alignment")?;
    let name = ggml.sibling(c"ggml_get_name")?;
    // SAFETY: the functions have these signatures, and the name lies in the tensor.
    let (size, alignment, name) = unsafe {
        (
            transmute::<usize, Size>(size)(buffer, tensor),
            transmute::<usize, Alignment>(alignment)(buffer),
            Text::new(transmute::<usize, Name>(name)(tensor)).read(),
        )
    };
    let capacity = size.checked_next_multiple_of(alignment)?;
    marks::add_named(
        address,
        size,
        capacity,
        name.filter(|it| !it.is_empty()).map(Into::into),
    );
    Some(())
}
