//! The functions of libomptarget that the program calls, as `omptarget.h` declares them.

use std::ffi::CStr;

use hipsan_host::Space;

use super::clauses::{Item, Sections};
use super::{Wanted, during, with_call};
use crate::allocator::free_offloaded;
use crate::copies::{self, Span};
use crate::interpose::{In, Text, imports, interpose};
use crate::process::with_session;
use crate::vendor::SUCCESS;

pub(super) const LIBRARIES: &[&CStr] = &[
    c"libomptarget.so.22.1",
    c"libomptarget.so",
    c"libomp.so.5",
    c"libomp.so",
];
const DEFAULT_DEVICE: i64 = -1;
const FAILURE: i32 = -1;

imports! {
    from LIBRARIES;
    fn omp_get_num_devices() -> i32;
    fn omp_get_default_device() -> i32;
    fn omp_target_is_present(host: u64, device: i32) -> i32;
}

/// `ident_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct Directive<'call> {
    flags: [i32; 4],
    /// `;FILE;FUNCTION;LINE;COLUMN;;`
    place: Text<'call>,
}

/// The start of `KernelArgsTy`. Each array has an element for each item of the clauses, or is null.
#[repr(C)]
#[derive(Clone, Copy)]
struct Clauses<'call> {
    version: u32,
    count: u32,
    bases: u64,
    starts: In<'call, u64>,
    sizes: In<'call, u64>,
    kinds: In<'call, u64>,
    names: In<'call, Text<'call>>,
    mappers: In<'call, u64>,
}

interpose! {
    from LIBRARIES, giving i32;

    /// After a failure the program runs the region on the host.
    fn [__tgt_target_kernel](
        directive: In<Directive>, device: i64, teams: i32, threads: i32, region: u64, clauses: In<Clauses>,
    ) |call| {
        let status = mapping(device, clauses.read(), call);
        if status != SUCCESS && !names_host(device) {
            fell_back(directive.read().and_then(|it| it.place.read()));
        }
        status
    };

    fn [omp_target_memcpy](to: u64, from: u64, size: u64, to_offset: u64, from_offset: u64, to_device: i32, from_device: i32) |call| {
        checked(&linear([to, to_offset], [from, from_offset], size), call)
    };

    fn [omp_target_memcpy_async](
        to: u64, from: u64, size: u64, to_offset: u64, from_offset: u64, to_device: i32, from_device: i32,
        count: i32, dependences: u64,
    ) |call| checked(&linear([to, to_offset], [from, from_offset], size), call);
}

interpose! {
    from LIBRARIES, giving ();

    fn [__tgt_target_data_begin_mapper](
        directive: u64, device: i64, count: u32, bases: u64, starts: In<u64>, sizes: In<u64>, kinds: In<u64>,
        names: In<Text>, mappers: In<u64>,
    ) |call| mapping(device, Some(Clauses { version: 0, count, bases, starts, sizes, kinds, names, mappers }), call);

    fn [__tgt_target_data_begin_nowait_mapper](
        directive: u64, device: i64, count: u32, bases: u64, starts: In<u64>, sizes: In<u64>, kinds: In<u64>,
        names: In<Text>, mappers: In<u64>, dependences: i32, list: u64, unaliased: i32, unaliased_list: u64,
    ) |call| mapping(device, Some(Clauses { version: 0, count, bases, starts, sizes, kinds, names, mappers }), call);

    fn [__tgt_push_mapper_component](mapper: u64, base: u64, start: u64, size: u64, kind: u64, name: Text) |call| {
        with_call(|current| {
            if let Wanted::Sections(sections, device) = &mut current.as_mut()?.wanted {
                let item = item(start, size, kind, name.read());
                sections.put_first(Sections::new([item].into_iter(), |at| is_present(at, *device)));
            }
            Some(())
        });
        call()
    };

    fn [omp_target_free, llvm_omp_target_free_device, llvm_omp_target_free_host, llvm_omp_target_free_shared](address: u64, device: i32) |call| {
        match gpu(device.into()) {
            Some(_) => free_offloaded(address, call),
            None => call(),
        }
    };
}

interpose! {
    from LIBRARIES, giving u64;

    fn [omp_target_alloc, llvm_omp_target_alloc_device](size: u64, device: i32) |call| during(Wanted::Block(Space::Device, size), call);

    fn [llvm_omp_target_alloc_host](size: u64, device: i32) |call| during(Wanted::Block(Space::Pinned, size), call);

    fn [llvm_omp_target_alloc_shared](size: u64, device: i32) |call| during(Wanted::Block(Space::Managed, size), call);

    fn [omp_target_memset](to: u64, value: i32, size: u64, device: i32) |call| {
        checked(&[Span::write(to, size)], || { call(); SUCCESS });
        to
    };
}

fn linear([to, to_offset]: [u64; 2], [from, from_offset]: [u64; 2], size: u64) -> [Span; 2] {
    [
        Span::read(from, size).skip(from_offset, 1),
        Span::write(to, size).skip(to_offset, 1),
    ]
}

fn checked(spans: &[Span], call: impl FnOnce() -> i32) -> i32 {
    match copies::checked(spans, || false, call) {
        SUCCESS => SUCCESS,
        _ => FAILURE,
    }
}

fn item(start: u64, size: u64, kind: u64, name: Option<String>) -> Item {
    Item {
        host: start..start.saturating_add(size),
        kind,
        name: Item::name_in(&name.unwrap_or_default()).into(),
    }
}

#[allow(unsafe_code, reason = "reads the program's arrays")]
fn mapping<T>(device: i64, clauses: Option<Clauses<'_>>, call: impl FnOnce() -> T) -> T {
    let Some((device, clauses)) = gpu(device).zip(clauses) else {
        return call();
    };
    let count = clauses.count as usize;
    // SAFETY: each array has this many elements.
    let ([starts, sizes, kinds, mappers], names) = unsafe {
        let numbers = [
            clauses.starts,
            clauses.sizes,
            clauses.kinds,
            clauses.mappers,
        ];
        (
            numbers.map(|it| it.read_all(count)),
            clauses.names.read_all(count),
        )
    };
    let items = (starts.into_iter().zip(sizes).zip(kinds).enumerate())
        .filter(|(index, _)| mappers.get(*index).is_none_or(|&mapper| mapper == 0))
        .map(|(index, ((start, size), kind))| {
            item(start, size, kind, names.get(index).and_then(|it| it.read()))
        });
    let sections = Sections::new(items, |at| is_present(at, device));
    let result = during(Wanted::Sections(sections, device), call);
    // The call has waited for its kernel, and the program should not get past that kernel's errors.
    with_session(|session| session.drain(false));
    result
}

/// The number of the device, if it is a GPU.
#[allow(unsafe_code, reason = "calls libomptarget")]
fn gpu(device: i64) -> Option<i32> {
    // SAFETY: they take no arguments.
    let (count, default) = unsafe { (omp_get_num_devices(), omp_get_default_device()) };
    let device = match device {
        DEFAULT_DEVICE => default,
        _ => device.try_into().ok()?,
    };
    (0..count).contains(&device).then_some(device)
}

/// Whether the program has chosen the host although it has a GPU.
fn names_host(device: i64) -> bool {
    device != DEFAULT_DEVICE && gpu(device).is_none() && gpu(0).is_some()
}

#[allow(unsafe_code, reason = "calls libomptarget")]
fn is_present(host: u64, device: i32) -> bool {
    // SAFETY: the address is only compared, and the device exists.
    unsafe { omp_target_is_present(host, device) != 0 }
}

fn fell_back(place: Option<String>) {
    let place = place.unwrap_or_default();
    let at = match Vec::from_iter(place.rsplitn(6, ';'))[..] {
        [_, _, _, line, _, file] if line != "0" => {
            format!(" at {}:{line}", file.trim_start_matches(';'))
        }
        _ => String::new(),
    };
    let cause = match std::env::var("OMP_TARGET_OFFLOAD") {
        Ok(policy) if policy.eq_ignore_ascii_case("disabled") => {
            "OMP_TARGET_OFFLOAD turns offloading off"
        }
        _ if gpu(0).is_some() => "the default device is not a GPU",
        _ => "OpenMP found no GPU that the program has code for",
    };
    with_session(|session| {
        let message =
            format!("the target region{at} ran on the host, where nothing checks it: {cause}");
        session.reporter.error(&message);
        Ok(())
    });
}
