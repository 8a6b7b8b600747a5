//! The exported C functions of `hsa.h`, `hsa_ext_amd.h` and `hsa_ven_amd_loader.h`.
//!
//! Their callers promise what those headers ask: that pointers are valid and handles are ours.
//! The argument types here carry that promise, so that most function bodies need no `unsafe`.

#![allow(unsafe_code, reason = "this is the C interface")]

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::client;
use crate::platform::{Platform, Starter};
use crate::signals::Signal;
use crate::status::{Outcome, Status};
use crate::topology::{Agent, AgentHandle};

/// Defines exported functions that return a status. Their bodies give an [`Outcome`].
macro_rules! export {
    ($(fn $name:ident($($argument:tt: $type:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> $crate::status::Status {
            $crate::api::guarded(|| $body)
        }
    )*};
}

mod agent;
mod copy;
mod executable;
mod extensions;
mod memory;
mod queue;
mod sharing;
mod signal;
mod system;
mod unsupported;

#[cfg(not(test))]
fn starter() -> &'static Starter {
    static STARTER: std::sync::LazyLock<Starter> =
        std::sync::LazyLock::new(|| Starter::new(Box::new(|name| std::env::var_os(name))));
    &STARTER
}

/// Each test has its own.
#[cfg(test)]
fn starter() -> &'static Starter {
    crate::tests::starter()
}

fn platform() -> &'static Platform {
    starter().start(0)
}

fn guarded(body: impl FnOnce() -> Outcome) -> Status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(outcome) => outcome.err().unwrap_or(Status::SUCCESS),
        Err(_) => {
            client::internal_error();
            Status::ERROR
        }
    }
}

/// Where the caller wants a result. For an attribute, the attribute decides its type.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Out(*mut c_void);

impl Out {
    fn put<T: Copy>(self, value: T) -> Outcome {
        self.put_all(&[value])
    }

    fn put_all<T: Copy>(self, values: &[T]) -> Outcome {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller provides room for the type that the header documents.
        unsafe {
            self.0
                .cast::<u8>()
                .copy_from(values.as_ptr().cast(), size_of_val(values))
        };
        Ok(())
    }

    fn put_if_wanted<T: Copy>(self, value: T) -> Outcome {
        if self.0.is_null() {
            Ok(())
        } else {
            self.put(value)
        }
    }

    /// Fills a `char[size]`.
    fn put_text(self, text: &str, size: usize) -> Outcome {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(size, 0);
        self.put_all(&bytes)
    }
}

/// A C string argument.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn read(self) -> Outcome<String> {
        if self.0.is_null() {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller passes a C string.
        Ok(unsafe { CStr::from_ptr(self.0) }
            .to_string_lossy()
            .into_owned())
    }
}

/// An array argument, whose length is another.
#[repr(transparent)]
struct List<T>(*const T);

impl<T: Copy> List<T> {
    /// As in ROCr, the pointer must be null exactly when the list is empty.
    fn read(self, count: usize) -> Outcome<Vec<T>> {
        if self.0.is_null() != (count == 0) {
            return Err(Status::INVALID_ARGUMENT);
        }
        // SAFETY: the caller passes `count` of them.
        Ok((0..count)
            .map(|index| unsafe { *self.0.add(index) })
            .collect())
    }
}

impl List<AgentHandle> {
    /// No agents stand for all.
    fn agents(self, count: u32) -> Outcome<Vec<Agent>> {
        let topology = platform().topology;
        match &self.read(count as usize)?[..] {
            [] => Ok(topology.agents().collect()),
            handles => handles.iter().map(|&it| topology.agent(it)).collect(),
        }
    }
}

/// `hsa_signal_t`.
type SignalHandle = Option<&'static Signal>;

/// The caller's own pointer, which we only hand back to its callback.
type UserData = usize;

type Visitor = Option<extern "C" fn(u64, UserData) -> Status>;

/// Calls `visitor` with each handle until it returns something other than success.
fn visit(handles: impl IntoIterator<Item = u64>, visitor: Visitor, data: UserData) -> Outcome {
    let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
    handles
        .into_iter()
        .try_for_each(|handle| visitor(handle, data).into_outcome())
}
