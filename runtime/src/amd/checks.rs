//! Takes the findings of the emulator's checks, and its deadlocks.

use hipsan_abi::checks::{Act, Event, Problem, Report, Subject};
use hipsan_abi::finding::Location;
use hipsan_abi::info::ObjectId;
use hipsan_host::decode::{self, Program};
use hipsan_host::{Finding, Object, Space, checks};

use super::binaries::BadAccess;
use super::emulator::{Place, elements, frames_at, places, text};
use crate::process::{end_after_device_error, with_registry, with_session};
use crate::session::Session;

/// A report, with its arrays within reach.
struct Received<'a> {
    report: &'a Report,
    events: Vec<Event<Vec<Place<'a>>>>,
    frame: Option<Place<'a>>,
    instruction: String,
    arguments: &'a [u8],
}

/// The [`Listener`](hipsan_abi::checks::Listener).
pub(super) extern "C" fn listen(report: &Report) {
    #[allow(unsafe_code, reason = "reads the emulator's arrays")]
    // SAFETY: the report's arrays are of these types, and last until this function returns.
    let received = unsafe {
        let events = elements::<Event>(report.events).iter();
        Received {
            report,
            events: events.map(|it| it.with_stack(places(it.stack))).collect(),
            frame: places(report.frame).into_iter().next(),
            instruction: text(report.instruction),
            arguments: elements(report.arguments),
        }
    };
    if report.problem == Problem::Deadlock && !received.events.is_empty() {
        end_after_device_error(|session| {
            if let Some(finding) = finding(session, &received) {
                session.report_fatal(finding);
            }
            Ok(())
        });
    }
    with_session(|session| {
        // What the kernel's own checks have found came first.
        session.drain(false)?;
        if let Some(finding) = finding(session, &received) {
            let id = session.reporter.report(finding);
            session.reporter.add_count(id, report.occurrences);
        }
        Ok(())
    });
}

fn finding(session: &mut Session, received: &Received<'_>) -> Option<Finding> {
    let mut events = received.events.iter().map(|it| with_lines(session, it));
    if received.report.problem == Problem::BadAccess {
        let access = BadAccess {
            event: events.next()?,
            verdict: received.report.subject,
            packet: received.report.packet,
            instruction: received.instruction.clone(),
            arguments: received.arguments,
        };
        let mut finding = access.finding(session)?;
        if let Some(kernel) = received.events[0].stack.last() {
            let (packet, code) = (received.report.packet, (kernel.code_object, kernel.file));
            session.name_binary_arguments(packet, code, received.arguments, &mut finding);
        }
        return Some(finding);
    }
    let mut finding = checks::finding(received.report.problem, events.collect())?;
    if !received.instruction.is_empty() && finding.stack.iter().all(|it| it.line.is_none()) {
        finding.instruction = Some(received.instruction.clone());
    }
    finding.object = object(session, received);
    session.name_launch(received.report.packet, &mut finding);
    Some(finding)
}

fn with_lines(session: &mut Session, event: &Event<Vec<Place<'_>>>) -> checks::Event {
    let frames = frames_at(session, &event.stack, event.act == Act::Read);
    event.with_stack(frames)
}

fn object(session: &mut Session, received: &Received<'_>) -> Option<Object> {
    let unnamed = |space, size: u32, offset: u32| Object::new(space, size.into(), offset.into());
    Some(match received.report.subject {
        Subject::None | Subject::Verdict { .. } => return None,
        Subject::Global { address } => {
            session.report_of(session.objects.owner(address)?, address)?
        }
        Subject::HeapBlock {
            size,
            offset,
            location,
        } => Object {
            offset: offset as i64,
            ..decode::heap_block([Location(location), Location::default()], size, session)
        },
        Subject::SharedVariable {
            kernel_object,
            object,
            size,
            offset,
        } => {
            let module = with_registry(|it| it.amd.kernels.get(&kernel_object)?.kernel.module);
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
            let place = received.frame.as_ref()?;
            let symbolizer = session.symbolizer(place.code_object, place.file);
            symbolizer
                .and_then(|it| it.local_variable(place.offset, offset.into()))
                .unwrap_or(unnamed(Space::Stack, size, offset))
        }
    })
}
