//! The C library's calls that hand a buffer to the system.
//!
//! There a protected page gives no fault that could be handled. The call fails. So a buffer in watched
//! memory is opened for the length of the call, and is judged here.
#![allow(unsafe_code, reason = "stands in front of the C library")]

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use libc::{iovec, msghdr};

use super::host::{self, HAS_HOST_MEMORY};
use crate::interpose::{address_of, named};
use crate::os::loader::NextDefinition;
use crate::os::signals::keeping_errno;
use crate::process::{peek_at_registry, with_session_if_free};
use crate::registry::Registry;
use crate::stack::capture_stack;
use crate::watched_pages::HostRace;

const LIBRARIES: &[&std::ffi::CStr] = &[c"libc.so.6"];
/// Linux refuses more.
const MAX_PARTS: usize = 1024;

#[derive(Clone, Copy)]
enum Buffer {
    One(u64, usize),
    Parts(*const iovec, usize),
    Message(*const msghdr),
}

impl Buffer {
    /// Allocates nothing, since any signal handler may get here.
    ///
    /// # Safety
    /// A pointer is null, or is what its call demands for as long as the result lives.
    unsafe fn parts(self) -> impl Iterator<Item = Range<u64>> {
        // SAFETY: passed on from the caller.
        let (one, parts) = unsafe {
            let list = |first: *const iovec, count| match !first.is_null() && count <= MAX_PARTS {
                true => std::slice::from_raw_parts(first, count),
                false => &[],
            };
            match self {
                Self::One(start, length) => (Some((start, length)), &[][..]),
                Self::Parts(first, count) => (None, list(first, count)),
                Self::Message(it) => (
                    None,
                    it.as_ref()
                        .map_or(&[][..], |it| list(it.msg_iov, it.msg_iovlen)),
                ),
            }
        };
        let all = one
            .into_iter()
            .chain(parts.iter().map(|it| (it.iov_base as u64, it.iov_len)));
        all.map(|(start, length)| start..start.saturating_add(length as u64))
    }
}

fn is_hosts(bytes: Range<u64>) -> bool {
    let overlaps = |registry: &Registry| {
        let below = registry.amd.host_memory.range(..bytes.end).next_back();
        below.is_some_and(|(_, &end)| bytes.start < end)
    };
    peek_at_registry(overlaps) == Some(true)
}

/// `call` gives its result, which counts units of `unit` bytes.
#[cold]
fn lending(
    parts: Vec<Range<u64>>,
    writes: bool,
    unit: usize,
    call: impl FnOnce() -> isize,
) -> isize {
    let lend = |bytes: &Range<u64>| {
        with_session_if_free(|session| {
            let met = session.ordering.against_host(bytes.clone(), writes);
            host::lend(session, bytes);
            // What is not protected may have been handed over in a way that was not seen.
            met.filter(|_| session.watched.is_device_idle)
        })
    };
    let lent = Vec::from_iter(parts.iter().map(lend));
    let result = call();
    let mut used = (result.max(0) as u64).saturating_mul(unit as u64);
    keeping_errno(|| {
        for (bytes, met) in parts.iter().zip(lent) {
            let met = met
                .flatten()
                .filter(|(_, address)| address - bytes.start < used);
            let race = met.map(|(access, address)| HostRace {
                access,
                address,
                writes,
                stack: Some(capture_stack()),
            });
            with_session_if_free(|session| host::take_back(session, bytes, race));
            used = used.saturating_sub(bytes.end - bytes.start);
        }
    });
    result
}

/// Each line has functions of one signature, whether they write the buffer, and what their result counts.
macro_rules! lend_to {
    ($([$($name:ident),+] $parameters:tt $writes:literal $buffer:expr, $unit:expr;)*) => {
        /// Call it at the start, since a signal handler may be the first to need one.
        pub(crate) fn look_up_system_calls() {
            $($($name::NEXT.find(LIBRARIES);)+)*
        }
        $($(lend_to!(@one $name $parameters $writes $buffer, $unit);)+)*
    };
    (@one $name:ident ($($argument:ident: $ty:ty),*) $writes:literal $buffer:expr, $unit:expr) => {
        mod $name {
            use super::*;

            pub(super) static NEXT: NextDefinition = named(concat!(stringify!($name), "\0"));

            // A thread may be cancelled in these, which unwinds.
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $ty),*) -> isize {
                type Signature = unsafe extern "C-unwind" fn($($ty),*) -> isize;
                // SAFETY: the signature is the C library's, and the arguments are the program's own.
                unsafe {
                    let real = std::mem::transmute::<usize, Signature>(address_of(&NEXT, LIBRARIES));
                    if !HAS_HOST_MEMORY.load(SeqCst) || !$buffer.parts().any(is_hosts) {
                        return real($($argument),*);
                    }
                    lending($buffer.parts().collect(), $writes, $unit, || real($($argument),*))
                }
            }
        }
    };
}

lend_to! {
    [read](file: c_int, to: u64, size: usize) true Buffer::One(to, size), 1;
    [write](file: c_int, from: u64, size: usize) false Buffer::One(from, size), 1;
    [pread, pread64, __read_chk](file: c_int, to: u64, size: usize, more: u64) true Buffer::One(to, size), 1;
    [__pread_chk, __pread64_chk](file: c_int, to: u64, size: usize, offset: u64, room: usize) true Buffer::One(to, size), 1;
    [pwrite, pwrite64](file: c_int, from: u64, size: usize, offset: u64) false Buffer::One(from, size), 1;
    [readv](file: c_int, to: *const iovec, count: c_int) true Buffer::Parts(to, count as usize), 1;
    [writev](file: c_int, from: *const iovec, count: c_int) false Buffer::Parts(from, count as usize), 1;
    [preadv, preadv64](file: c_int, to: *const iovec, count: c_int, offset: u64) true Buffer::Parts(to, count as usize), 1;
    [pwritev, pwritev64](file: c_int, from: *const iovec, count: c_int, offset: u64) false Buffer::Parts(from, count as usize), 1;
    [recv](socket: c_int, to: u64, size: usize, flags: c_int) true Buffer::One(to, size), 1;
    [send](socket: c_int, from: u64, size: usize, flags: c_int) false Buffer::One(from, size), 1;
    [recvfrom](socket: c_int, to: u64, size: usize, flags: c_int, peer: u64, length: u64) true Buffer::One(to, size), 1;
    [sendto](socket: c_int, from: u64, size: usize, flags: c_int, peer: u64, length: u32) false Buffer::One(from, size), 1;
    [recvmsg](socket: c_int, message: *const msghdr, flags: c_int) true Buffer::Message(message), 1;
    [sendmsg](socket: c_int, message: *const msghdr, flags: c_int) false Buffer::Message(message), 1;
    [fread, fread_unlocked](to: u64, size: usize, count: usize, file: u64) true Buffer::One(to, size.saturating_mul(count)), size;
    [__fread_chk](to: u64, room: usize, size: usize, count: usize, file: u64) true Buffer::One(to, size.saturating_mul(count)), size;
    [fwrite, fwrite_unlocked](from: u64, size: usize, count: usize, file: u64) false Buffer::One(from, size.saturating_mul(count)), size;
}
