//! Puts a race between works, or with the host, into the words of a finding.

use hipsan_host::{AccessKind, Finding, Frame, Kind, Related, Role, demangle};

use crate::amd::emulator::{frames_at, locate};
use crate::objects::{self, Source};
use crate::ordering::{Access, Maker, Race, Usage};
use crate::process::with_registry;
use crate::session::Session;
use crate::watched_pages::HostRace;

pub(super) fn between_works(session: &mut Session, race: &Race) {
    let (
        Race {
            accesses: [earlier, later],
            address,
        },
        free,
    ) = (race, Usage::Free);
    if !is_programs(session, *address) {
        return;
    }
    let [first, second] = [earlier, later].map(|it| &it.work.stream.name);
    let wait = |first, second| {
        format!("call hipEventRecord on {first}, and then hipStreamWaitEvent on {second}")
    };
    let is_one_graph = earlier.work.call == later.work.call;
    let advice = |first, second| match is_one_graph {
        true => "give their nodes an edge with hipGraphAddDependencies".to_owned(),
        false => wait(first, second),
    };
    let finding = match (earlier.usage, later.usage) {
        (Usage::Free, _) | (_, Usage::Free) => {
            let [used, freed] = if later.usage == free {
                [earlier, later]
            } else {
                [later, earlier]
            };
            let advice = advice(&used.work.stream.name, &freed.work.stream.name);
            let mut finding = Finding {
                message: Some(format!(
                    "The free is on {}, and may come first. To order them, {advice}",
                    freed.work.stream.name
                )),
                ..finding_of(session, Kind::HeapUseAfterFree, used, *address)
            };
            // The stream may or may not have come to the free by now, and the report should not depend on that.
            if let Maker::Kernel(launch) = &used.work.maker {
                finding.arguments = session.arguments_of(launch, Some(*address));
            }
            if let Some(object) = &mut finding.object {
                object.freed = session.frames(freed.work.maker.stack());
            }
            finding
        }
        _ => Finding {
            message: Some(match earlier.is_out_of_scope_for(later) {
                true => {
                    "The scope of one of these atomics ends at its own GPU. Use the _system form"
                        .into()
                }
                false => format!("To order them, {}", advice(first, second)),
            }),
            related: vec![side(session, earlier, *address)],
            ..finding_of(session, Kind::DataRace, later, *address)
        },
    };
    report(session, finding);
}

pub(super) fn with_host(session: &mut Session, race: &HostRace) {
    let (stream, address) = (&race.access.work.stream.name, race.address);
    let message = Some(format!(
        "To order them, call hipStreamSynchronize on {stream} first"
    ));
    let kind = if race.writes {
        AccessKind::Write
    } else {
        AccessKind::Read
    };
    let host = Related {
        // Only the first byte is known.
        access: Some(hipsan_host::Access {
            kind,
            size: 1,
            address,
        }),
        work: Some(hipsan_host::Work {
            name: "host code".into(),
            stream: None,
        }),
        ..Related::new(
            Role::Conflict,
            race.stack
                .iter()
                .flat_map(|it| session.frames(it))
                .collect(),
        )
    };
    let finding = match race.stack {
        Some(_) => Finding {
            message,
            related: vec![side(session, &race.access, address)],
            ..led_by(session, Kind::DataRace, host, address)
        },
        None => Finding {
            message,
            related: vec![host],
            ..finding_of(session, Kind::DataRace, &race.access, address)
        },
    };
    report(session, finding);
}

fn report(session: &mut Session, finding: Finding) {
    // What the kernels' own checks have found came first. A failure shows again at the next drain.
    let _ = session.drain(false);
    session.report(finding);
}

/// HIP's own buffers and the device heaps are handed from kernel to kernel in ways of their own.
fn is_programs(session: &Session, address: u64) -> bool {
    let object = session
        .objects
        .below_marks(address)
        .and_then(|id| session.objects.get(id));
    match object.map(|it| (&it.kind, it.source())) {
        Some((objects::Kind::Heap, _) | (_, Some(Source::Kernel { .. }))) => false,
        Some((objects::Kind::Coarse, _)) => with_registry(|it| {
            let code = it.amd.code_objects.iter().map(|code| &code.addresses);
            let variables = it.amd.managed_variables.iter().map(|(_, bytes)| bytes);
            code.chain(variables).any(|bytes| bytes.contains(&address))
        }),
        _ => true,
    }
}

fn finding_of(session: &mut Session, kind: Kind, access: &Access, address: u64) -> Finding {
    let own = side(session, access, address);
    let mut finding = led_by(session, kind, own, address);
    if let Maker::Kernel(launch) = &access.work.maker {
        session.describe_launch(launch, &mut finding);
    }
    finding
}

fn led_by(session: &Session, kind: Kind, side: Related, address: u64) -> Finding {
    let address = side.access.map_or(address, |access| access.address);
    Finding {
        access: side.access,
        work: side.work,
        stack: side.stack,
        object: session
            .objects
            .owner(address)
            .and_then(|id| session.report_of(id, address)),
        ..Finding::new(kind)
    }
}

/// `address` is one of the bytes that it has touched.
fn side(session: &mut Session, access: &Access, address: u64) -> Related {
    let call = session.frames(access.work.maker.stack());
    let (name, stack, launched) = match &access.work.maker {
        Maker::Kernel(launch) => (
            demangle(&launch.kernel.symbol),
            device_frames(session, access),
            call,
        ),
        Maker::Call { name, .. } => ((*name).to_owned(), call, Vec::new()),
    };
    let kind = match access.usage {
        Usage::Allocate | Usage::Free => None,
        Usage::Update => Some(AccessKind::Atomic),
        usage if usage.only_reads() => Some(AccessKind::Read),
        _ => Some(AccessKind::Write),
    };
    // Where a thread's access began is not kept. Most are aligned.
    let unit = 1 << access.size.clamp(1, 4).trailing_zeros();
    let (size, address) = (access.size, access.start.unwrap_or(address / unit * unit));
    let stream = Some(access.work.stream.name.clone());
    Related {
        access: kind.map(|kind| hipsan_host::Access {
            kind,
            size,
            address,
        }),
        work: Some(hipsan_host::Work { name, stream }),
        launched,
        ..Related::new(Role::Conflict, stack)
    }
}

fn device_frames(session: &mut Session, access: &Access) -> Vec<Frame> {
    let mut frames = Vec::new();
    locate(&access.code, &mut |places| {
        frames = frames_at(session, places, access.usage.only_reads());
    });
    frames
}
