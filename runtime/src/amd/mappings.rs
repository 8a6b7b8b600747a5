//! The ways in which HSA makes memory visible to a GPU. Each range becomes a coarse object, so
//! that memory from an allocator that is not followed is never taken for wild.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use super::hsa::{self, Handle, SUCCESS, Status};
use crate::allocator::quarantine::{give_up_below, take_from_vendor};
use crate::interpose::exports;
use crate::objects::{Kind, Layer, Object, ObjectId};
use crate::process::{lock, with_session};
use crate::stack::{Stack, capture_stack};

/// By host address, which need not be the one that the GPU uses. A range can be locked many times.
static LOCKED: Mutex<BTreeMap<u64, Vec<ObjectId>>> = Mutex::new(BTreeMap::new());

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
}

thread_local! {
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Unknown) };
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

/// Adds a coarse object if `status` is success. `range` gives its base and size.
fn mapped(status: Status, range: impl FnOnce() -> (u64, u64)) -> Status {
    if status == SUCCESS {
        let (base, size) = range();
        let object = new_object(base, size, Kind::Coarse);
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
        hsa::OUT_OF_RESOURCES if with_session(give_up_below) => call(),
        status => status,
    }
}

/// Comes before the real call, after which another thread may be given the same addresses.
fn unmapping(base: u64) {
    with_session(|session| session.remove_within(Layer::Coarse, base..base.saturating_add(1)));
}

fn locked(status: Status, host: u64, size: u64, base: impl FnOnce() -> u64) -> Status {
    if status == SUCCESS {
        let object = new_object(base(), size, Kind::Pinned);
        let id = with_session(|session| session.add(object));
        lock(&LOCKED).entry(host).or_default().push(id);
    }
    status
}

fn unlocking(host: u64) {
    let mut locked = lock(&LOCKED);
    let id = locked.get_mut(&host).and_then(Vec::pop);
    if locked.get(&host).is_some_and(Vec::is_empty) {
        locked.remove(&host);
    }
    drop(locked);
    if let Some(id) = id {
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

exports! {
    fn hsa_amd_memory_pool_allocate(pool: Handle, size: u64, flags: u32, address: *mut u64) -> Status {
        let call = || hsa::hsa_amd_memory_pool_allocate(pool, size, flags, address);
        mapped(with_all_memory(call), || (*address, size))
    }

    fn hsa_amd_memory_pool_free(address: u64) -> Status {
        let reset = (PURPOSE.get() == Purpose::Reset).then(capture_stack);
        if with_session(|session| take_from_vendor(session, address, reset)) {
            return SUCCESS;
        }
        unmapping(address);
        hsa::hsa_amd_memory_pool_free(address)
    }

    fn hsa_memory_allocate(region: Handle, size: u64, address: *mut u64) -> Status {
        mapped(hsa::hsa_memory_allocate(region, size, address), || (*address, size))
    }

    fn hsa_memory_free(address: u64) -> Status {
        unmapping(address);
        hsa::hsa_memory_free(address)
    }

    fn hsa_amd_memory_lock(host: u64, size: u64, agents: u64, count: i32, address: *mut u64) -> Status {
        locked(hsa::hsa_amd_memory_lock(host, size, agents, count, address), host, size, || *address)
    }

    fn hsa_amd_memory_lock_to_pool(
        host: u64, size: u64, agents: u64, count: i32, pool: Handle, flags: u32, address: *mut u64,
    ) -> Status {
        let status = hsa::hsa_amd_memory_lock_to_pool(host, size, agents, count, pool, flags, address);
        locked(status, host, size, || *address)
    }

    fn hsa_amd_memory_unlock(host: u64) -> Status {
        unlocking(host);
        hsa::hsa_amd_memory_unlock(host)
    }

    fn hsa_amd_ipc_memory_attach(handle: u64, size: u64, count: u32, agents: u64, address: *mut u64) -> Status {
        mapped(hsa::hsa_amd_ipc_memory_attach(handle, size, count, agents, address), || (*address, size))
    }

    fn hsa_amd_ipc_memory_detach(address: u64) -> Status {
        unmapping(address);
        hsa::hsa_amd_ipc_memory_detach(address)
    }

    fn hsa_amd_interop_map_buffer(
        count: u32, agents: u64, handle: i32, flags: u32, size: *mut u64, address: *mut u64,
        metadata_size: u64, metadata: u64,
    ) -> Status {
        let status = hsa::hsa_amd_interop_map_buffer(
            count, agents, handle, flags, size, address, metadata_size, metadata,
        );
        mapped(status, || (*address, *size))
    }

    fn hsa_amd_interop_map_buffer_with_size(
        count: u32, agents: u64, handle: i32, flags: u32, size_hint: u64, size: *mut u64,
        address: *mut u64, metadata_size: u64, metadata: u64,
    ) -> Status {
        let status = hsa::hsa_amd_interop_map_buffer_with_size(
            count, agents, handle, flags, size_hint, size, address, metadata_size, metadata,
        );
        mapped(status, || (*address, *size))
    }

    fn hsa_amd_interop_unmap_buffer(address: u64) -> Status {
        unmapping(address);
        hsa::hsa_amd_interop_unmap_buffer(address)
    }

    fn hsa_amd_svm_attributes_set(address: u64, size: u64, attributes: u64, count: usize) -> Status {
        let status = hsa::hsa_amd_svm_attributes_set(address, size, attributes, count);
        // HIP's own managed blocks end with their exact objects.
        if status == SUCCESS && PURPOSE.get() != Purpose::Followed {
            shared_with_gpu(address, size);
        }
        status
    }
}
