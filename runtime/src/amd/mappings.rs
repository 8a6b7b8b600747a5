//! The ways in which HSA makes memory visible to a GPU. Each range becomes a coarse object, so
//! that memory from an allocator that is not followed is never taken for wild.

use std::cell::Cell;

use super::openmp;
use crate::allocator::quarantine::{give_up_below, take_from_vendor};
use crate::hsa::api::OUT_OF_RESOURCES;
use crate::hsa::{self, Handle, SUCCESS, Status};
use crate::interpose::{Out, interpose};
use crate::objects::{Kind, Layer, Object};
use crate::process::{with_registry, with_session};
use crate::registry::amd::Mapping;
use crate::stack::{Stack, capture_stack};

/// The call into HIP that a thread is in, as far as it matters here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Unknown,
    /// The program registers or maps the memory itself, so reports should say where.
    Requested,
    /// An exact object will cover the memory before any kernel can have its address.
    Followed,
    /// `hipDeviceReset`, which frees the program's blocks.
    Reset,
    /// `__hipUnregisterFatBinary`, for which the program needs no GPU.
    Unregister,
}

thread_local! {
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Unknown) };
}

pub(super) fn purpose() -> Purpose {
    PURPOSE.get()
}

pub(super) fn with_purpose<T>(purpose: Purpose, call: impl FnOnce() -> T) -> T {
    let outer = PURPOSE.replace(purpose);
    let result = call();
    PURPOSE.set(outer);
    result
}

/// An object for memory that HSA has just made visible.
pub(super) fn new_object(base: u64, size: u64, kind: Kind) -> Object {
    let allocated = match PURPOSE.get() {
        Purpose::Requested => capture_stack(),
        _ => Stack::default(),
    };
    Object {
        allocated,
        ..Object::new(base, size.max(1), kind)
    }
}

/// Adds a coarse object if `status` is success.
fn mapped(status: Status, base: Out<u64>, size: u64) -> Status {
    if status == SUCCESS {
        let object = new_object(base.get(), size, Kind::Coarse);
        with_session(|session| match PURPOSE.get() {
            Purpose::Followed => session.add_unpublished(object),
            _ => session.add(object),
        });
    }
    status
}

/// The quarantine must not take the memory that HIP needs for itself either.
fn with_all_memory(call: impl Fn() -> Status) -> Status {
    match call() {
        OUT_OF_RESOURCES if with_session(give_up_below) => call(),
        status => status,
    }
}

/// Comes before the real call, after which another thread may be given the same addresses.
fn unmapping(base: u64) {
    with_session(|session| session.remove_within(Layer::Coarse, base..base.saturating_add(1)));
}

fn locked(status: Status, host: u64, base: Out<u64>, size: u64) -> Status {
    if status == SUCCESS {
        let object = new_object(base.get(), size, Kind::Pinned);
        add(Mapping::Locked { host }, object);
    }
    status
}

fn add(mapping: Mapping, object: Object) {
    let id = with_session(|session| session.add(object));
    with_registry(|it| it.amd.mapped.entry(mapping).or_default().push(id));
}

fn remove(mapping: Mapping) {
    if let Some(id) = with_registry(|it| it.amd.take_mapped(mapping)) {
        with_session(|session| session.remove(id));
    }
}

/// HSA does not say when shared virtual memory is unmapped, so such a range stays legal.
fn shared_with_gpu(base: u64, size: u64) {
    with_session(|session| {
        let parts = session.objects.owners(base..base.saturating_add(size));
        if parts.iter().any(|(_, owner)| owner.is_none()) {
            session.add(Object::new(base, size, Kind::Pinned))?;
        }
        Ok(())
    });
}

interpose! {
    from hsa::LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "calls HSA")]
    fn [hsa_amd_memory_pool_allocate](pool: Handle, size: u64, flags: u32, address: Out<u64>) |call, real| {
        // SAFETY: only the size differs.
        let with_size = |size| match with_all_memory(|| unsafe { real(pool, size, flags, address) }) {
            SUCCESS => Ok(address.get()),
            status => Err(status),
        };
        openmp::allocate(pool, size, with_size).unwrap_or_else(|| mapped(with_all_memory(call), address, size))
    };

    fn [hsa_amd_memory_pool_free](address: u64) |call| {
        let reset = (PURPOSE.get() == Purpose::Reset).then(capture_stack);
        if openmp::free(address) || with_session(|session| take_from_vendor(session, address, reset)) {
            return SUCCESS;
        }
        unmapping(address);
        call()
    };

    fn [hsa_memory_allocate](region: Handle, size: u64, address: Out<u64>) |call| mapped(call(), address, size);

    fn [hsa_amd_ipc_memory_attach](handle: u64, size: u64, count: u32, agents: u64, address: Out<u64>) |call| {
        mapped(call(), address, size)
    };

    fn [hsa_amd_interop_map_buffer](
        count: u32, agents: u64, handle: i32, flags: u32, size: Out<u64>, address: Out<u64>,
        metadata_size: u64, metadata: u64,
    ) |call| mapped(call(), address, size.get());

    fn [hsa_amd_interop_map_buffer_with_size](
        count: u32, agents: u64, handle: i32, flags: u32, size_hint: u64, size: Out<u64>,
        address: Out<u64>, metadata_size: u64, metadata: u64,
    ) |call| mapped(call(), address, size.get());

    fn [hsa_memory_free, hsa_amd_ipc_memory_detach, hsa_amd_interop_unmap_buffer](address: u64) |call| {
        unmapping(address);
        call()
    };

    fn [hsa_amd_memory_lock](host: u64, size: u64, agents: u64, count: i32, address: Out<u64>) |call| {
        locked(call(), host, address, size)
    };

    fn [hsa_amd_memory_lock_to_pool](
        host: u64, size: u64, agents: u64, count: i32, pool: Handle, flags: u32, address: Out<u64>,
    ) |call| locked(call(), host, address, size);

    fn [hsa_amd_memory_unlock](host: u64) |call| {
        remove(Mapping::Locked { host });
        call()
    };

    fn [hsa_amd_svm_attributes_set](address: u64, size: u64, attributes: u64, count: usize) |call| {
        let status = call();
        // HIP's own managed blocks end with their exact objects.
        if status == SUCCESS && PURPOSE.get() != Purpose::Followed {
            shared_with_gpu(address, size);
        }
        status
    };

    /// Signal memory comes from no pool: it is the value of a signal.
    fn [hsa_amd_signal_value_pointer](signal: Handle, address: Out<u64>) |call| {
        let (status, mapping) = (call(), Mapping::Signal(signal));
        if status == SUCCESS && !with_registry(|it| it.amd.mapped.contains_key(&mapping)) {
            let value = Object::new(address.get(), size_of::<i64>() as u64, Kind::Coarse);
            add(mapping, Object { allocated: capture_stack(), ..value });
        }
        status
    };

    fn [hsa_signal_destroy](signal: Handle) |call| {
        remove(Mapping::Signal(signal));
        call()
    };
}
