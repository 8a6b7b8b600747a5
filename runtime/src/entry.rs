//! The entry points that are no vendor's: the library's constructor, the C library's sudden exits,
//! and the functions of `hipsan.h`.
#![allow(unsafe_code, reason = "is called from C")]

use std::ffi::{OsStr, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::allocator::marks;
#[cfg(not(feature = "cuda"))]
use crate::amd::Hip as Gpu;
use crate::interpose::Text;
#[cfg(feature = "cuda")]
use crate::nvidia::Cuda as Gpu;
use crate::objects::Layer;
use crate::os::exit::Exit;
use crate::os::loader;
use crate::os::python_path;
use crate::process::{self, before_sudden_exit};
use crate::stack::python;
use crate::testing;
use crate::vendor::Stream;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        Exit::look_up_all();
        #[cfg(not(feature = "cuda"))]
        crate::amd::look_up_system_calls();
        // SAFETY: the loader gives the process's own symbols.
        unsafe { python::look_for_interpreter(loader::global_symbol) };
        process::install_handlers();
        python_path::restore();
    }
    start
};

// These run no exit handler. Python's `multiprocessing`, for one, ends its workers so.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    Exit::Immediate.with(before_sudden_exit(status))
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    Exit::Immediate.with(before_sudden_exit(status))
}

#[unsafe(no_mangle)]
extern "C" fn quick_exit(status: c_int) -> ! {
    Exit::Quick.with(before_sudden_exit(status))
}

/// For the Python package, which calls it last thing before the interpreter ends.
#[unsafe(no_mangle)]
extern "C" fn hipsan_python_is_ending() {
    python::stop_reading();
}

/// For the Python package too.
#[unsafe(no_mangle)]
extern "C" fn hipsan_python_is_freed(address: u64) -> c_int {
    process::with_session(|session| {
        let block = session.objects.at(Layer::Exact, address);
        Ok(block.is_some_and(|(_, block)| block.is_freed()).into())
    })
}

/// For the Python package too, before it has a pool give a block back to HIP.
#[cfg(not(feature = "cuda"))]
#[unsafe(no_mangle)]
extern "C" fn hipsan_python_will_free(address: u64) {
    crate::amd::expect_own_free(address);
}

// The addresses that these are given are only compared, and never followed.
#[unsafe(no_mangle)]
extern "C" fn hipsan_set_name(address: u64, name: Text) {
    marks::set_name(address, name.read().map(Into::into));
}

#[unsafe(no_mangle)]
extern "C" fn hipsan_mark_allocated(base: u64, size: u64, capacity: u64) {
    marks::allocated(base, size, capacity);
}

#[unsafe(no_mangle)]
extern "C" fn hipsan_mark_freed(address: u64, stream: Stream) {
    marks::freed::<Gpu>(address, stream);
}

#[unsafe(no_mangle)]
extern "C" fn hipsan_finding_count() -> u64 {
    testing::finding_count()
}

#[unsafe(no_mangle)]
extern "C" fn hipsan_set_label(label: Text) {
    testing::set_label(label.read());
}

#[unsafe(no_mangle)]
extern "C" fn hipsan_settle(milliseconds: c_uint) -> c_int {
    testing::settle(Duration::from_millis(milliseconds.into())).into()
}

/// For the Python package alone.
#[unsafe(no_mangle)]
extern "C" fn hipsan_unmark(start: u64, size: u64) {
    marks::remove(start..start.saturating_add(size));
}

/// For the Python package alone; see [`hipsan_host::TestContext::transcript`].
#[unsafe(no_mangle)]
extern "C" fn hipsan_set_transcript(path: Text) {
    testing::set_transcript(path.bytes().map(|path| OsStr::from_bytes(path).into()));
}
