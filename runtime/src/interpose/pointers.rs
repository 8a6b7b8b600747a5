//! The pointers among the arguments of an interposed call.
//!
//! Each is null, or what the vendor's header demands for the length of the call. Safe code can make
//! one only from a reference, so following one is safe. They need not be aligned.
#![allow(unsafe_code, reason = "follows the program's pointers")]

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

/// A `const T*`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct In<'call, T>(*const T, PhantomData<&'call T>);

/// A `T*`, at which the vendor or we leave a result.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Out<'call, T>(*mut T, PhantomData<&'call mut T>);

/// A C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Text<'call>(*const c_char, PhantomData<&'call CStr>);

impl<'call, T: Copy> In<'call, T> {
    #[cfg(any(feature = "cuda", test))]
    pub(crate) const NULL: Self = Self(std::ptr::null(), PhantomData);

    /// Null if there is no element.
    pub(crate) fn array(elements: &'call [T]) -> Self {
        let start = elements
            .first()
            .map_or(std::ptr::null(), |_| elements.as_ptr());
        Self(start, PhantomData)
    }

    /// `None` for null.
    pub(crate) fn read(self) -> Option<T> {
        // SAFETY: it points to a `T`.
        (!self.0.is_null()).then(|| unsafe { self.0.read_unaligned() })
    }

    /// The array that it starts, or none for null.
    ///
    /// # Safety
    /// The call says that the array has `count` elements.
    pub(crate) unsafe fn read_all(self, count: usize) -> Vec<T> {
        let count = if self.0.is_null() { 0 } else { count };
        // SAFETY: passed on from the caller.
        let read = |index| unsafe { self.0.add(index).read_unaligned() };
        (0..count).map(read).collect()
    }

    /// # Safety
    /// It points to a `U`.
    pub(crate) unsafe fn cast<U>(self) -> In<'call, U> {
        In(self.0.cast(), PhantomData)
    }
}

impl<T: Copy> Out<'_, T> {
    pub(crate) fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// `None` for null.
    pub(crate) fn read(self) -> Option<T> {
        In(self.0, PhantomData).read()
    }

    /// For after a success. Null gives the default.
    pub(crate) fn get(self) -> T
    where
        T: Default,
    {
        self.read().unwrap_or_default()
    }

    /// Does nothing for null.
    pub(crate) fn set(self, value: T) {
        if !self.is_null() {
            // SAFETY: it points to room for a `T`.
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

impl<'call> Text<'call> {
    /// # Safety
    /// The pointer is null, or to a C string that outlives the result.
    pub(crate) unsafe fn new(pointer: *const c_char) -> Self {
        Self(pointer, PhantomData)
    }

    /// `None` for null.
    pub(crate) fn bytes(self) -> Option<&'call [u8]> {
        // SAFETY: it points to a C string.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// `None` for null.
    pub(crate) fn read(self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }
}

impl<'call> From<&'call CStr> for Text<'call> {
    fn from(text: &'call CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}

impl<'call, T> From<&'call T> for In<'call, T> {
    fn from(value: &'call T) -> Self {
        Self(value, PhantomData)
    }
}

impl<'call, T> From<&'call mut T> for Out<'call, T> {
    fn from(place: &'call mut T) -> Self {
        Self(place, PhantomData)
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::{null, null_mut};

    use super::*;

    #[test]
    fn null_is_never_followed_and_an_odd_address_is() {
        let nowhere = Out::<u64>(null_mut(), PhantomData);
        nowhere.set(1);
        assert_eq!((nowhere.read(), nowhere.get()), (None, 0));
        assert_eq!(Text(null(), PhantomData).read(), None);
        // SAFETY: null has no elements.
        assert!(unsafe { In::<u8>::NULL.read_all(3) }.is_empty());

        let mut bytes = [0u8; 5];
        let odd = Out::<u32>(bytes[1..].as_mut_ptr().cast(), PhantomData);
        odd.set(u32::from_ne_bytes([1, 2, 3, 4]));
        assert_eq!(bytes, [0, 1, 2, 3, 4]);
    }
}
