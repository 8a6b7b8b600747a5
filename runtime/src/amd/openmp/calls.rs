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
    bases: In<'call, u64>,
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
        let status = mapping(directive, device, clauses.read(), call);
        if status != SUCCESS && !names_host(device) {
            fell_back(place(directive));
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
        directive: In<Directive>, device: i64, count: u32, bases: In<u64>, starts: In<u64>, sizes: In<u64>, kinds: In<u64>,
        names: In<Text>, mappers: In<u64>,
    ) |call| mapping(directive, device, Some(Clauses { version: 0, count, bases, starts, sizes, kinds, names, mappers }), call);

    fn [__tgt_target_data_begin_nowait_mapper](
        directive: In<Directive>, device: i64, count: u32, bases: In<u64>, starts: In<u64>, sizes: In<u64>, kinds: In<u64>,
        names: In<Text>, mappers: In<u64>, dependences: i32, list: u64, unaliased: i32, unaliased_list: u64,
    ) |call| mapping(directive, device, Some(Clauses { version: 0, count, bases, starts, sizes, kinds, names, mappers }), call);

    fn [__tgt_push_mapper_component](mapper: u64, base: u64, start: u64, size: u64, kind: u64, name: Text) |call| {
        with_call(|current| {
            if let Wanted::Sections(sections, device) = &mut current.as_mut()?.wanted {
                let item = Item::new([base, start, size, kind], &name.read().unwrap_or_default());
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

    fn [omp_target_alloc, llvm_omp_target_alloc_device](size: u64, device: i32) |call| during(Wanted::Block(Space::Device, size), None, call);

    fn [llvm_omp_target_alloc_host](size: u64, device: i32) |call| during(Wanted::Block(Space::Pinned, size), None, call);

    fn [llvm_omp_target_alloc_shared](size: u64, device: i32) |call| during(Wanted::Block(Space::Managed, size), None, call);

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

#[allow(unsafe_code, reason = "reads the program's arrays")]
fn mapping<T>(
    directive: In<'_, Directive<'_>>,
    device: i64,
    clauses: Option<Clauses<'_>>,
    call: impl FnOnce() -> T,
) -> T {
    let Some((device, clauses)) = gpu(device).zip(clauses) else {
        return call();
    };
    let count = clauses.count as usize;
    // SAFETY: each array has this many elements.
    let ([bases, starts, sizes, kinds, mappers], names) = unsafe {
        let Clauses {
            bases,
            starts,
            sizes,
            kinds,
            mappers,
            names,
            ..
        } = clauses;
        (
            [bases, starts, sizes, kinds, mappers].map(|it| it.read_all(count)),
            names.read_all(count),
        )
    };
    let has_no_mapper = |&index: &usize| mappers.get(index).is_none_or(|&mapper| mapper == 0);
    let items = (0..count).filter(has_no_mapper).map(|index| {
        let fields =
            [&bases, &starts, &sizes, &kinds].map(|it| it.get(index).copied().unwrap_or(0));
        Item::new(
            fields,
            &names
                .get(index)
                .and_then(|it| it.read())
                .unwrap_or_default(),
        )
    });
    let sections = Sections::new(items, |at| is_present(at, device));
    let result = during(
        Wanted::Sections(sections, device),
        place(directive).map(|it| it.1),
        call,
    );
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

/// Its file and line. Both are known only with debug information.
fn place(directive: In<'_, Directive<'_>>) -> Option<(String, u32)> {
    let text = directive.read()?.place.read()?;
    let [_, _, _, line, _, file] = Vec::from_iter(text.rsplitn(6, ';'))[..] else {
        return None;
    };
    let line = line.parse().ok().filter(|&it| it > 0)?;
    Some((file.trim_start_matches(';').to_owned(), line))
}

fn fell_back(place: Option<(String, u32)>) {
    let at = place.map_or(String::new(), |(file, line)| format!(" at {file}:{line}"));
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
