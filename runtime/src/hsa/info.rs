//! The shapes in which HSA answers: a status, an attribute, a name, a list, a table of functions.
#![allow(unsafe_code, reason = "calls HSA")]

use std::ffi::c_void;

use anyhow::{Result, ensure};

use super::api::{self, Handle, SUCCESS, Status, Visitor};

pub(crate) fn check(status: Status, action: &str) -> Result<()> {
    ensure!(
        status == SUCCESS,
        "HSA could not {action} (status {status:#x})"
    );
    Ok(())
}

/// One of the `get_info` functions.
pub(super) type GetInfo = unsafe fn(Handle, u32, *mut c_void) -> Status;

/// # Safety
/// The attribute that `get` asks for is an integer no wider than `T`.
pub(super) unsafe fn attribute<T: Default>(get: impl FnOnce(*mut c_void) -> Status) -> Result<T> {
    let mut value = T::default();
    check(get((&raw mut value).cast()), "give an attribute")?;
    Ok(value)
}

/// # Safety
/// `get` takes this handle, and the attribute is a name of at most `length` bytes.
pub(super) unsafe fn name(get: GetInfo, of: Handle, which: u32, length: usize) -> Result<Vec<u8>> {
    // Some versions write a terminator after it.
    let mut name = vec![0u8; length + 1];
    // SAFETY: passed on from the caller.
    let status = unsafe { get(of, which, name.as_mut_ptr().cast()) };
    check(status, "give a name")?;
    name.truncate(name.iter().position(|&byte| byte == 0).unwrap_or(length));
    Ok(name)
}

/// Collects the handles that one of the `iterate` functions visits.
pub(super) fn handles(iterate: impl FnOnce(Visitor, *mut c_void) -> Status) -> Result<Vec<Handle>> {
    let mut handles = Vec::new();
    let status = iterate(push_handle, (&raw mut handles).cast());
    check(status, "list its objects").map(|()| handles)
}

/// # Safety
/// `handles` points to a `Vec<Handle>`.
pub(super) unsafe extern "C" fn push_handle(handle: Handle, handles: *mut c_void) -> Status {
    // SAFETY: passed on from the caller.
    unsafe { (*handles.cast::<Vec<Handle>>()).push(handle) };
    SUCCESS
}

/// The functions of an extension.
///
/// # Safety
/// This version of the extension has a table that begins as `Table`.
pub(crate) unsafe fn extension<Table: Default>(number: u16, major: u16) -> Result<Table> {
    let mut table = Table::default();
    let place = (&raw mut table).cast();
    // SAFETY: HSA writes no more than the stated size.
    let status = unsafe {
        api::hsa_system_get_major_extension_table(number, major, size_of::<Table>(), place)
    };
    check(status, "give one of its extensions").map(|()| table)
}
