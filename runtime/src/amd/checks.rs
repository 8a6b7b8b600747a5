//! Takes the findings of the emulator's race, init and sync checks, and its deadlocks.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hipsan_abi::checks::{Act, Event, Problem, Report, Subject};
use hipsan_abi::finding::Location;
use hipsan_abi::info::ObjectId;
use hipsan_abi::stop::Place;
use hipsan_host::decode::{self, Program};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Finding, Frame, Object, Space, checks};

use super::executables;
use super::stops::elements;
use crate::process::{end_after_device_error, lock, with_session};
use crate::session::Session;

/// By code object. A kernel that is launched in a loop is reported every time.
static SYMBOLIZERS: Mutex<BTreeMap<u64, Option<Symbolizer>>> = Mutex::new(BTreeMap::new());

/// The [`Listener`](hipsan_abi::checks::Listener).
pub(super) extern "C" fn listen(report: &Report) {
    // SAFETY: the report's arrays are of these types, and last until this function returns.
    let events = unsafe { elements::<Event>(report.events) };
    let Some(finding) = checks::finding(report.problem, events.iter().map(with_lines).collect())
    else {
        return;
    };
    let module_of = |kernel| executables::kernel(kernel)?.kernel.module;
    let module = match report.subject {
        Subject::SharedVariable { kernel_object, .. } => module_of(kernel_object),
        _ => None,
    };
    let complete = |session: &Session| {
        let mut finding = Finding {
            object: object(session, report, module),
            ..finding
        };
        session.name_launch(report.packet, &mut finding);
        finding
    };
    if report.problem == Problem::Deadlock {
        end_after_device_error(|session| {
            let id = session.reporter.report_fatal(complete(session));
            session.reporter.add_count(id, 1);
            Ok(())
        });
    }
    with_session(|session| {
        // What the kernel's own checks have found came first.
        session.drain(false)?;
        let id = session.reporter.report(complete(session));
        session.reporter.add_count(id, report.occurrences);
        Ok(())
    });
}

fn with_symbolizer<T>(place: &Place, ask: impl FnOnce(&Symbolizer) -> T) -> Option<T> {
    let mut symbolizers = lock(&SYMBOLIZERS);
    // SAFETY: the file lasts as long as the report.
    let read = || Symbolizer::new(unsafe { elements::<u8>(place.file) }).ok();
    symbolizers
        .entry(place.code_object)
        .or_insert_with(read)
        .as_ref()
        .map(ask)
}

fn with_lines(event: &Event) -> checks::Event {
    // SAFETY: as for the events themselves.
    let places = unsafe { elements::<Place>(event.stack) };
    // What a load belongs to comes after it. What anything else does comes before.
    let looks_ahead = event.act == Act::Read;
    let frames = |place: &Place| -> Option<Vec<Frame>> {
        with_symbolizer(place, |symbolizer| {
            symbolizer.frames_near(place.offset, looks_ahead)
        })
    };
    event.with_stack(places.iter().filter_map(frames).flatten().collect())
}

/// `module` is the one that declares a shared variable.
fn object(session: &Session, report: &Report, module: Option<u32>) -> Option<Object> {
    let unnamed = |space, size: u32, offset: u32| Object::new(space, size.into(), offset.into());
    Some(match report.subject {
        Subject::None => return None,
        Subject::Global { address } => {
            session.report_of(session.objects.owner(address)?, address)?
        }
        Subject::HeapBlock {
            size,
            offset,
            location,
        } => Object {
            allocated: decode::frames(Location(location), session),
            ..Object::new(Space::DeviceHeap, size, offset as i64)
        },
        Subject::SharedVariable {
            object,
            size,
            offset,
            ..
        } => {
            let info = module.and_then(|module| session.module(module));
            let variable =
                info.and_then(|info| decode::variable(info, ObjectId(object), size.into()));
            Object {
                offset: offset.into(),
                ..variable.unwrap_or(unnamed(Space::Shared, size, 0))
            }
        }
        Subject::Shared { size, offset } => unnamed(Space::Shared, size, offset),
        Subject::Stack { size, offset } => {
            // SAFETY: as for the events.
            let place = unsafe { elements::<Place>(report.frame) }.first()?;
            let local =
                |symbolizer: &Symbolizer| symbolizer.local_variable(place.offset, offset.into());
            with_symbolizer(place, local)
                .flatten()
                .unwrap_or(unnamed(Space::Stack, size, offset))
        }
    })
}
