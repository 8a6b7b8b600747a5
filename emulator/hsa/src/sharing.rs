//! Memory that can lie at several addresses, or in several processes: IPC and virtual memory.
//!
//! Each piece is an in-memory file. Another process opens it through `/proc`.

#![allow(unsafe_code, reason = "maps files at chosen addresses")]

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

use hipsan_machine::PAGE_SIZE;

use crate::device::{ADDRESS_SPACE, Pool};
use crate::status::{Outcome, Status};
use crate::{failure, lock, memory};

const ACCESS_NONE: u32 = 0;
/// What new physical memory holds. As with other device memory, it is not zero.
const FRESH_PAGE: [u8; PAGE_SIZE as usize] = [0xbe; _];
/// Only this much of it is filled, so that a large buffer costs nothing until it is used.
const FRESH_BYTES: u64 = 2 << 20;
const WAIT_FOR_KERNELS: Duration = Duration::from_secs(60);

/// `hsa_amd_ipc_memory_t`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct IpcHandle {
    process: u32,
    descriptor: i32,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
    size: u64,
    unused: u64,
}

struct Physical {
    file: File,
    /// Addresses that nothing else has. HIP files the handle among its pointers.
    handle: Range<u64>,
    /// The pool that counts it as used. Imported memory is counted by its own process.
    pool: Option<Pool>,
}

struct Mapping {
    end: u64,
    access: u32,
    _memory: Arc<Physical>,
}

/// Each by its first address.
struct State {
    exported: BTreeMap<u64, (File, IpcHandle)>,
    attached: BTreeMap<u64, u64>,
    physical: BTreeMap<u64, Arc<Physical>>,
    reserved: BTreeMap<u64, u64>,
    mapped: BTreeMap<u64, Mapping>,
}

static STATE: Mutex<State> = Mutex::new(State {
    exported: BTreeMap::new(),
    attached: BTreeMap::new(),
    physical: BTreeMap::new(),
    reserved: BTreeMap::new(),
    mapped: BTreeMap::new(),
});

static MOVING: RwLock<()> = RwLock::new(());

/// Held while a kernel or a copy runs. Exporting an allocation moves its contents into a file, and
/// what was written meanwhile would be lost.
pub(crate) fn keep_in_place() -> RwLockReadGuard<'static, ()> {
    MOVING.read().unwrap_or_else(PoisonError::into_inner)
}

fn new_file(size: u64) -> Outcome<File> {
    // SAFETY: the name is a C string.
    let descriptor =
        unsafe { libc::memfd_create(c"hipsan-device-memory".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(Status::OUT_OF_RESOURCES);
    }
    // SAFETY: the descriptor is open and has no other owner.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(size).map_err(|_| Status::OUT_OF_RESOURCES)?;
    Ok(file)
}

/// Maps the file from an offset on, or else pages that cannot be touched.
///
/// # Safety
/// With `MAP_FIXED`, the pages must be the caller's to replace.
unsafe fn map_pages(
    address: u64,
    size: u64,
    flags: i32,
    file: Option<(&File, u64)>,
) -> Outcome<u64> {
    let (protection, kind, descriptor, offset) = match file {
        Some((file, offset)) => (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            offset,
        ),
        None => (
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
            -1,
            0,
        ),
    };
    // SAFETY: the caller's promise.
    let mapped = unsafe {
        libc::mmap(
            address as *mut _,
            size as usize,
            protection,
            kind | flags,
            descriptor,
            offset as i64,
        )
    };
    (mapped != libc::MAP_FAILED)
        .then_some(mapped as u64)
        .ok_or(Status::OUT_OF_RESOURCES)
}

/// Takes unused addresses, at `hint` if it can.
fn take_addresses(hint: u64, size: u64, file: Option<(&File, u64)>) -> Outcome<u64> {
    // SAFETY: without `MAP_FIXED`, nothing is replaced.
    unsafe { map_pages(hint, size, 0, file) }
}

/// # Safety
/// The addresses came from [`take_addresses`], and nothing uses them any more.
unsafe fn give_back(range: Range<u64>) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(range.start as *mut _, (range.end - range.start) as usize) };
}

pub(crate) fn is_exported(address: u64) -> bool {
    memory::block_at(address)
        .is_some_and(|block| lock(&STATE).exported.contains_key(&block.range.start))
}

pub(crate) fn export(address: u64) -> Outcome<IpcHandle> {
    let is_allocation =
        |block: &memory::Block| block.range.start == address && block.pool.is_some();
    let block = memory::block_at(address).filter(is_allocation);
    let range = block.ok_or(Status::INVALID_ARGUMENT)?.range;
    if let Some((_, handle)) = lock(&STATE).exported.get(&address) {
        return Ok(*handle);
    }
    let size = (range.end - range.start).next_multiple_of(PAGE_SIZE);
    let file = new_file(size)?;
    let start = Instant::now();
    // Waiting in line would keep back new kernels, which a running one may be waiting for.
    let _moving = loop {
        match MOVING.try_write() {
            Ok(guard) => break guard,
            Err(_) if start.elapsed() < WAIT_FOR_KERNELS => {
                std::thread::sleep(Duration::from_micros(200))
            }
            Err(_) => {
                failure::print_error(
                    &"the emulator cannot export memory while a kernel runs; use a GPU",
                );
                return Err(Status::ERROR);
            }
        }
    };
    let mut state = lock(&STATE);
    if let Some((_, handle)) = state.exported.get(&address) {
        return Ok(*handle);
    }
    // SAFETY: the pages are those of a live allocation, and keep their contents.
    unsafe {
        let contents = std::slice::from_raw_parts(address as *const u8, size as usize);
        file.write_all_at(contents, 0)
            .map_err(|_| Status::OUT_OF_RESOURCES)?;
        map_pages(address, size, libc::MAP_FIXED, Some((&file, 0)))?;
    }
    let handle = IpcHandle {
        process: std::process::id(),
        descriptor: file.as_raw_fd(),
        inode: file.metadata().map_err(|_| Status::ERROR)?.ino(),
        size,
        unused: 0,
    };
    state.exported.insert(address, (file, handle));
    Ok(handle)
}

/// The allocation at `address` is being freed. Those who have attached it keep it.
pub(crate) fn withdraw(address: u64) {
    lock(&STATE).exported.remove(&address);
}

pub(crate) fn attach(handle: IpcHandle) -> Outcome<u64> {
    let IpcHandle {
        process,
        descriptor,
        inode,
        size,
        ..
    } = handle;
    let path = format!("/proc/{process}/fd/{descriptor}");
    let is_same = |found: std::fs::Metadata| (found.ino(), found.len()) == (inode, size);
    if !std::fs::metadata(&path).is_ok_and(is_same) {
        return Err(Status::INVALID_ARGUMENT);
    }
    let file = File::options().read(true).write(true).open(path);
    let file = file.map_err(|_| Status::INVALID_ARGUMENT)?;
    let address = take_addresses(0, size, Some((&file, 0)))?;
    // SAFETY: the pages stay until `detach`, before which HSA has the program wait for its kernels.
    unsafe { ADDRESS_SPACE.pin(address..address + size) };
    lock(&STATE).attached.insert(address, address + size);
    Ok(address)
}

pub(crate) fn detach(address: u64) -> Outcome {
    let end = lock(&STATE).attached.remove(&address);
    let range = address..end.ok_or(Status::INVALID_ARGUMENT)?;
    ADDRESS_SPACE.unpin(range.clone());
    // SAFETY: `attach` took them, and the device can no longer reach them.
    unsafe { give_back(range) };
    Ok(())
}

fn whole_pages(address: u64, size: u64) -> Outcome<Range<u64>> {
    let is_whole = size != 0 && (address | size).is_multiple_of(PAGE_SIZE);
    let end = address.checked_add(size).filter(|_| is_whole);
    Ok(address..end.ok_or(Status::INVALID_ARGUMENT)?)
}

impl Physical {
    fn register(file: File, size: u64, pool: Option<Pool>) -> Outcome<u64> {
        let handle = take_addresses(0, size, None)?;
        let mut memory = Self {
            file,
            handle: handle..handle + size,
            pool: None,
        };
        if let Some(pool) = pool {
            memory::charge(pool, size)?;
            memory.pool = Some(pool);
        }
        lock(&STATE).physical.insert(handle, Arc::new(memory));
        Ok(handle)
    }

    fn size(&self) -> u64 {
        self.handle.end - self.handle.start
    }
}

impl Drop for Physical {
    fn drop(&mut self) {
        if let Some(pool) = self.pool {
            memory::refund(pool, self.size());
        }
        // SAFETY: `register` took them, and they cannot be touched.
        unsafe { give_back(self.handle.clone()) };
    }
}

pub(crate) fn create(pool: Pool, size: u64) -> Outcome<u64> {
    let file = new_file(whole_pages(0, size)?.end)?;
    for offset in (0..size.min(FRESH_BYTES)).step_by(FRESH_PAGE.len()) {
        file.write_all_at(&FRESH_PAGE, offset)
            .map_err(|_| Status::OUT_OF_RESOURCES)?;
    }
    Physical::register(file, size, Some(pool))
}

/// The memory lasts until its last mapping is gone too.
pub(crate) fn release(handle: u64) -> Outcome {
    let memory = lock(&STATE).physical.remove(&handle);
    memory.map(drop).ok_or(Status::INVALID_ALLOCATION)
}

/// A descriptor for the program to pass on and close.
pub(crate) fn share(handle: u64) -> Outcome<i32> {
    let state = lock(&STATE);
    let memory = state
        .physical
        .get(&handle)
        .ok_or(Status::INVALID_ALLOCATION)?;
    let file = memory
        .file
        .try_clone()
        .map_err(|_| Status::OUT_OF_RESOURCES)?;
    Ok(file.into_raw_fd())
}

pub(crate) fn import(descriptor: BorrowedFd<'_>) -> Outcome<u64> {
    let file = File::from(
        descriptor
            .try_clone_to_owned()
            .map_err(|_| Status::INVALID_ARGUMENT)?,
    );
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    Physical::register(file, whole_pages(0, size)?.end, None)
}

pub(crate) fn reserve(hint: u64, size: u64, alignment: u64) -> Outcome<u64> {
    let alignment = alignment.max(PAGE_SIZE);
    let roomy = whole_pages(alignment, size)?.end - PAGE_SIZE;
    let start = take_addresses(hint, roomy, None)?;
    let address = start.next_multiple_of(alignment);
    for spare in [start..address, address + size..start + roomy] {
        // SAFETY: they were just taken, and nobody is told of them.
        unsafe { give_back(spare) };
    }
    lock(&STATE).reserved.insert(address, address + size);
    Ok(address)
}

pub(crate) fn unreserve(address: u64, size: u64) -> Outcome {
    let (range, mut state) = (whole_pages(address, size)?, lock(&STATE));
    if state.reserved.get(&address) != Some(&range.end) || state.is_partly_mapped(&range) {
        return Err(Status::INVALID_ALLOCATION);
    }
    state.reserved.remove(&address);
    // SAFETY: `reserve` took them, and nothing is mapped there.
    unsafe { give_back(range) };
    Ok(())
}

impl State {
    fn is_partly_mapped(&self, range: &Range<u64>) -> bool {
        let last = self.mapped.range(..range.end).next_back();
        last.is_some_and(|(_, mapping)| mapping.end > range.start)
    }

    /// The starts of the mappings that make up `range` exactly.
    fn tiling(&self, range: Range<u64>) -> Outcome<Vec<u64>> {
        let (mut starts, mut next) = (Vec::new(), range.start);
        while next < range.end {
            starts.push(next);
            next = self
                .mapped
                .get(&next)
                .ok_or(Status::INVALID_ALLOCATION)?
                .end;
        }
        (next == range.end)
            .then_some(starts)
            .ok_or(Status::INVALID_ARGUMENT)
    }

    fn set_access(&mut self, start: u64, access: u32) {
        let Some(mapping) = self.mapped.get_mut(&start) else {
            return;
        };
        match (std::mem::replace(&mut mapping.access, access), access) {
            // SAFETY: the pages stay until `unmap`, before which HIP waits for its kernels.
            (ACCESS_NONE, 1..) => unsafe { ADDRESS_SPACE.pin(start..mapping.end) },
            (1.., ACCESS_NONE) => ADDRESS_SPACE.unpin(start..mapping.end),
            _ => {}
        }
    }
}

/// As on a GPU, kernels fault on the mapping until [`set_access`] lets them in.
pub(crate) fn map(address: u64, size: u64, offset: u64, handle: u64) -> Outcome {
    let (range, mut state) = (whole_pages(address, size)?, lock(&STATE));
    let memory = state
        .physical
        .get(&handle)
        .ok_or(Status::INVALID_ARGUMENT)?
        .clone();
    let reservation = state.reserved.range(..=address).next_back();
    if reservation.is_none_or(|(_, &end)| end < range.end)
        || state.is_partly_mapped(&range)
        || whole_pages(offset, size)?.end > memory.size()
    {
        return Err(Status::INVALID_ARGUMENT);
    }
    // SAFETY: the pages are reserved, and not in use.
    unsafe { map_pages(address, size, libc::MAP_FIXED, Some((&memory.file, offset))) }?;
    let mapping = Mapping {
        end: range.end,
        access: ACCESS_NONE,
        _memory: memory,
    };
    state.mapped.insert(address, mapping);
    Ok(())
}

pub(crate) fn unmap(address: u64, size: u64) -> Outcome {
    let mut state = lock(&STATE);
    for start in state.tiling(whole_pages(address, size)?)? {
        state.set_access(start, ACCESS_NONE);
        state.mapped.remove(&start);
    }
    // SAFETY: the pages were those mappings', and go back to their reservation.
    unsafe { map_pages(address, size, libc::MAP_FIXED, None) }.map(drop)
}

/// All GPUs share one address space, so access for one is access for all.
pub(crate) fn set_access(address: u64, size: u64, access: u32) -> Outcome {
    let mut state = lock(&STATE);
    for start in state.tiling(whole_pages(address, size)?)? {
        state.set_access(start, access);
    }
    Ok(())
}

pub(crate) fn access(address: u64) -> Outcome<u32> {
    let state = lock(&STATE);
    let below = state.mapped.range(..=address).next_back();
    let mapping = below.filter(|(_, mapping)| mapping.end > address);
    Ok(mapping.ok_or(Status::INVALID_ALLOCATION)?.1.access)
}
