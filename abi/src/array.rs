//! How the emulator's HSA extensions pass a slice.

/// In host memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Array {
    pub address: u64,
    pub length: u64,
}

impl Array {
    pub fn of<T>(elements: &[T]) -> Self {
        Self {
            address: elements.as_ptr() as u64,
            length: elements.len() as u64,
        }
    }
}
