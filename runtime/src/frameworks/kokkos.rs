//! Makes this library a Kokkos tool. It gives each View its bounds and its label, and each launch the
//! label of its `parallel_for`.
//!
//! Kokkos loads one tool. `hipsan run` names this library if the user has named none. Otherwise
//! Kokkos asks `dlsym` for the other tool's callbacks, and is given ours, which call those in turn.
//! The signatures are those of `Kokkos_Profiling_C_Interface.h`.
#![allow(unsafe_code, reason = "is called from C, and calls the user's tool")]

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::allocator::marks;
use crate::interpose::{Out, Text};
use crate::objects::{Layer, Object};
use crate::process::with_started_session;
use crate::stack::regions;

/// Kokkos rounds the bytes of a View up to a multiple of this.
const ROUNDING: u64 = 8;
const ZEROING: [&str; 2] = ["Kokkos::View::initialization [", "] via memset"];

#[repr(C)]
#[derive(Clone, Copy)]
struct SpaceHandle([u8; 64]);

struct Callback {
    name: &'static str,
    ours: fn() -> usize,
    /// That of the user's tool, or zero.
    theirs: AtomicUsize,
}

/// Exports each function, which runs its body and then the user's function of the same name.
macro_rules! callbacks {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) $body:block)*) => {
        static CALLBACKS: [Callback; [$(stringify!($name)),*].len()] = [$(Callback {
            name: stringify!($name),
            ours: || $name as *const () as usize,
            theirs: AtomicUsize::new(0),
        }),*];
        $(
            #[unsafe(no_mangle)]
            extern "C" fn $name($($argument: $ty),*) {
                $body
                let callback = callback_named(stringify!($name).as_bytes());
                if let Some(theirs @ 1..) = callback.map(|it| it.theirs.load(Relaxed)) {
                    // SAFETY: Kokkos would have called it with this signature and these arguments.
                    unsafe { std::mem::transmute::<usize, extern "C" fn($($ty),*)>(theirs)($($argument),*) }
                }
            }
        )*
    };
}

callbacks! {
    fn kokkosp_allocate_data(space: SpaceHandle, label: Text, start: u64, size: u64) { allocated(label, start, size); }
    fn kokkosp_begin_parallel_for(label: Text, device: u32, id: u64) { begin(label); }
    fn kokkosp_begin_parallel_reduce(label: Text, device: u32, id: u64) { begin(label); }
    fn kokkosp_begin_parallel_scan(label: Text, device: u32, id: u64) { begin(label); }
    fn kokkosp_end_parallel_for(id: u64) { regions::leave(); }
    fn kokkosp_end_parallel_reduce(id: u64) { regions::leave(); }
    fn kokkosp_end_parallel_scan(id: u64) { regions::leave(); }
}

/// Otherwise Kokkos would wait for the device around each launch. The user's tool has the say if there is one.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, requires_fences: Out<bool>) {
    requires_fences.set(false);
}

fn callback_named(name: &[u8]) -> Option<&'static Callback> {
    CALLBACKS.iter().find(|it| it.name.as_bytes() == name)
}

/// What `dlsym` is to give for a name that starts with `kokkosp_`, where it has `found` this in `library`.
pub(crate) fn stand_in_for(library: usize, name: &CStr, found: usize) -> usize {
    // A tool may load another in turn, and must be given that one's own functions.
    static FIRST_TOOL: AtomicUsize = AtomicUsize::new(0);
    let earlier = FIRST_TOOL.compare_exchange(0, library, Relaxed, Relaxed);
    let is_first_tool = earlier.err().is_none_or(|first| first == library);
    match callback_named(name.to_bytes()).filter(|_| is_first_tool) {
        Some(callback) if !crate::os::loader::is_own(found) => {
            callback.theirs.store(found, Relaxed);
            (callback.ours)()
        }
        _ => found,
    }
}

/// `start` is that of the allocation, and `size` leaves out the header that a View has there.
fn allocated(label: Text, start: u64, size: u64) {
    let whole = with_started_session(|session| {
        let found = session.objects.at(Layer::Exact, start);
        Ok(found.and_then(|(_, it)| (it.base == start).then_some(it.size)))
    });
    let Some(header) = whole.flatten().and_then(|whole| whole.checked_sub(size)) else {
        return;
    };
    let name = label.read().filter(|it| !it.is_empty()).map(Into::into);
    marks::set_name(start, name.clone());
    if header > 0 {
        marks::add_named(start + header, size, size, name);
    }
}

fn begin(label: Text) {
    regions::enter(label.read().unwrap_or_default().into());
}

/// Call it for each fill. The one that zeroes a new View is all that tells of its size before rounding.
pub(crate) fn note_fill(start: u64, size: u64) {
    let is_zeroing = |label: &str| label.starts_with(ZEROING[0]) && label.ends_with(ZEROING[1]);
    if !regions::innermost().as_deref().is_some_and(is_zeroing) {
        return;
    }
    with_started_session(|session| match session.objects.at(Layer::Marked, start) {
        Some((id, view))
            if view.base == start && size < view.size && view.size - size < ROUNDING =>
        {
            let exact = Object {
                size,
                red_zone: view.red_zone + view.size - size,
                ..view.clone()
            };
            session.replace(vec![id], vec![exact])
        }
        _ => Ok(()),
    });
}
