//! The HSA extensions that only the emulator has. `hipsan_abi::stop` and `models` describe them.
#![allow(unsafe_code, reason = "calls the emulator, and reads its arrays")]

use std::ffi::c_void;
use std::time::Duration;

use anyhow::Result;
use hipsan_abi::checks::Listener;
use hipsan_abi::stop::{self, Array};
use hipsan_abi::{footprint, models};
use hipsan_host::{Frame, Options, Target};

use crate::hsa::extension;
use crate::process::{fail_soon, with_registry};
use crate::session::Session;

/// An instruction in a code object.
pub(super) struct Place<'a> {
    /// A number that no other code object of the process ever has.
    pub(super) code_object: u64,
    pub(super) file: &'a [u8],
    pub(super) offset: u64,
    pub(super) waves: u64,
}

/// Of an instruction and the calls that led to it. What a load belongs to comes after it, and what
/// anything else does comes before.
pub(super) fn frames_at(session: &mut Session, stack: &[Place<'_>], is_load: bool) -> Vec<Frame> {
    let frames = stack.iter().filter_map(|place| {
        let symbolizer = session.symbolizer(place.code_object, place.file)?;
        Some(symbolizer.frames_near(place.offset, is_load))
    });
    frames.flatten().collect()
}

/// Has `best` choose among the models that the devices can be, if there is a choice and it is still
/// open. Call it before HSA starts.
pub(super) fn choose_model(best: impl FnOnce(&[Target]) -> usize) {
    extern "C" fn falls_short(message: Array) {
        // SAFETY: the text lasts for this call.
        fail_soon(unsafe { text(message) });
    }
    // SAFETY: the extension has this table. AMD's HSA answers that it has not been started.
    let table = unsafe { extension(models::EXTENSION, models::MAJOR_VERSION) };
    if let Ok(models::Table {
        offer: Some(offer),
        choose: Some(choose),
        listen: Some(listen),
    }) = table
        && with_registry(|it| it.amd.offer.is_none())
    {
        listen(falls_short);
        // SAFETY: the offer is text that lasts.
        let offer = Vec::from_iter(unsafe { text(offer()) }.split(' ').map(Target::new));
        let chosen = best(&offer);
        choose(chosen);
        with_registry(|it| {
            (it.amd.model, it.amd.offer) = (offer.get(chosen).cloned(), Some(offer))
        });
    }
}

/// Starts the checks that only the emulator has, or fails if they are wanted of a GPU.
pub(super) fn start_checks(options: &Options, listener: Listener) -> Result<()> {
    // SAFETY: the extension has this table.
    let table: stop::Table =
        unsafe { extension(stop::EXTENSION, stop::MAJOR_VERSION) }.unwrap_or_default();
    let Some(start_checks) = table.start_checks else {
        return Ok(options.refuse_emulator_checks()?);
    };
    with_registry(|it| it.amd.emulator = Some(table));
    start_checks(options.emulator_checks(), listener);
    Ok(())
}

fn table() -> Option<stop::Table> {
    with_registry(|it| it.amd.emulator)
}

pub(super) fn is_present() -> bool {
    table().is_some()
}

/// See [`stop::Table::check_bounds`].
pub(super) fn check_bounds(root: u64) {
    if let Some(check_bounds) = table().and_then(|table| table.check_bounds) {
        check_bounds(root);
    }
}

/// See [`stop::Table::covers_kernel`].
pub(super) fn covers_kernel(kernel_object: u64) -> bool {
    let covers = table().and_then(|table| table.covers_kernel);
    covers.is_some_and(|covers| covers(kernel_object))
}

/// See [`stop::Table::leave_out_kernel`].
pub(super) fn leave_out_kernel(kernel_object: u64) {
    if let Some(leave_out) = table().and_then(|table| table.leave_out_kernel) {
        leave_out(kernel_object);
    }
}

/// See [`stop::Table::follow_footprints`]. Says whether the device can.
pub(super) fn follow_footprints(listener: footprint::Listener) -> bool {
    let follow = table().and_then(|table| table.follow_footprints);
    follow.map(|follow| follow(listener)).is_some()
}

/// See [`stop::Table::catch_up`].
pub(super) fn catch_up(patience: Duration) -> bool {
    let catch_up = table().and_then(|table| table.catch_up);
    catch_up.is_some_and(|catch_up| catch_up(patience.as_millis() as u32))
}

/// Gives `look` the places of those addresses that are in loaded code.
pub(super) fn locate(addresses: &[u64], mut look: &mut dyn FnMut(&[Place<'_>])) {
    type Look<'a> = &'a mut dyn FnMut(&[Place<'_>]);
    extern "C" fn located(found: Array, look: *mut c_void) {
        // SAFETY: the array is of places and lasts for this call, and the data is what is given below.
        unsafe { (*look.cast::<Look<'_>>())(&places(found)) }
    }
    if let Some(locate) = table().and_then(|table| table.locate) {
        locate(
            addresses.as_ptr(),
            addresses.len(),
            located,
            (&raw mut look).cast(),
        );
    }
}

/// Makes a call into HIP that can only take long by waiting for the device.
pub(super) fn waiting<T>(call: impl FnOnce() -> T) -> T {
    let Some((begin, end)) = table().and_then(|table| table.begin_wait.zip(table.end_wait)) else {
        return call();
    };
    begin();
    let result = call();
    end(false);
    result
}

/// Gives `look` the stop that the calling error handler is being told of, with its description and
/// its places.
pub(super) fn with_current_stop<T>(
    look: impl FnOnce(&stop::Stop, String, &[Place<'_>]) -> T,
) -> Option<T> {
    let current_stop = table()?.current_stop?;
    // SAFETY: the stop and its arrays, of these types, last until the handler returns.
    let (stop, description, places) = unsafe {
        let stop = current_stop().as_ref()?;
        (stop, text(stop.description), places(stop.places))
    };
    Some(look(stop, description, &places))
}

/// # Safety
/// The array is of `T`, and outlives the result.
pub(super) unsafe fn elements<'a, T>(array: Array) -> &'a [T] {
    // SAFETY: passed on from the caller.
    unsafe { std::slice::from_raw_parts(array.address as *const T, array.length as usize) }
}

/// # Safety
/// The array is of places. It and their files outlive the result.
pub(super) unsafe fn places<'a>(array: Array) -> Vec<Place<'a>> {
    let read = |place: &stop::Place| Place {
        code_object: place.code_object,
        // SAFETY: passed on from the caller.
        file: unsafe { elements(place.file) },
        offset: place.offset,
        waves: place.waves,
    };
    // SAFETY: passed on from the caller.
    unsafe { elements(array) }.iter().map(read).collect()
}

/// # Safety
/// The array is of bytes.
pub(super) unsafe fn text(array: Array) -> String {
    // SAFETY: passed on from the caller.
    String::from_utf8_lossy(unsafe { elements(array) }).into_owned()
}
