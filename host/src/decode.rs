//! Turns the records that the device writes into findings.
//!
//! A record is untrusted: unchecked code may have written over it. A number in it that leads
//! nowhere makes the finding poorer, and never fails.

use hipsan_abi::finding::{Fault, Location, MAX_CALLERS, Origin, Record};
use hipsan_abi::info::{
    self, Action, MemberAccess, MemberSpace, ModuleInfo, ObjectId, Position, PositionId,
};

use crate::limits::MAX_INLINED_FRAMES;
use crate::{Access, AccessKind, Finding, Frame, Kind, Object, Space, demangle, undefined};

/// What the process knows that a record only refers to.
pub trait Program {
    fn module(&self, number: u32) -> Option<&ModuleInfo>;

    /// The object of the runtime's table that starts at `base`; of two, that of this size. Its offset is ignored.
    fn object_at(&self, base: u64, size: u64) -> Option<Object>;

    /// The object that this address lies in.
    fn holder_of(&self, _address: u64) -> Option<Object> {
        None
    }
}

/// `None` if the record is not one that device-lib could have written. The launch is left out.
pub fn finding(record: &Record, program: &impl Program) -> Option<Finding> {
    let fault = Fault::from_wire(record.fault)?;
    let mut stack = frames(record.location, program);
    let callers = record
        .callers
        .iter()
        .take(record.caller_count.min(MAX_CALLERS as u64) as usize);
    stack.extend(callers.flat_map(|&site| frames(Location::site(record.module, site), program)));
    let mut finding = match fault {
        Fault::OfSite => of_site(record, program)?,
        _ => of_verdict(record, fault, &stack, program),
    };
    finding.kernel = stack.last().and_then(|frame| frame.function.clone());
    (finding.block, finding.thread) = (Some(record.block), Some(record.thread));
    finding.stack = stack;
    Some(finding)
}

pub fn is_of_member(record: &Record, program: &impl Program) -> bool {
    site(record.location, program).is_some_and(|(_, site)| matches!(site.action, Action::Index(_)))
}

fn of_site(record: &Record, program: &impl Program) -> Option<Finding> {
    let (info, site) = site(record.location, program)?;
    let member = match site.action {
        Action::Undefined(text) => {
            let (check, message) =
                undefined::describe(info.string(text)?, [record.address, record.length]);
            return Some(Finding {
                check: Some(check.to_owned()),
                message: Some(message),
                ..Finding::new(Kind::UndefinedBehavior)
            });
        }
        Action::Index(member) => member,
        _ => return None,
    };
    let unnamed = |space| Object::new(space, 0, 0);
    let holder = match MemberSpace::ALL[record.length as usize % MemberSpace::ALL.len()] {
        MemberSpace::Shared => unnamed(Space::Shared),
        MemberSpace::Stack => unnamed(Space::Stack),
        MemberSpace::Global => unnamed(Space::Global),
        MemberSpace::ByAddress => program
            .holder_of(record.address)
            .unwrap_or(unnamed(Space::Device)),
    };
    let index = record.length as i64 >> MemberSpace::BITS;
    let object = Object {
        name: info.string(member.name).map(str::to_owned),
        size: member.count.wrapping_mul(member.element_bytes),
        offset: index.wrapping_mul(member.element_bytes as i64),
        member: true,
        ..holder
    };
    let access = Access {
        kind: match member.access {
            MemberAccess::Read => AccessKind::Read,
            MemberAccess::Write => AccessKind::Write,
            MemberAccess::Atomic => AccessKind::Atomic,
        },
        size: member.length.into(),
        address: 0,
    };
    let kind = kind(Fault::OutOfBounds, None, Some(&object), &[]);
    Some(Finding {
        access: Some(access),
        message: Some(format!("the index is {index}")),
        object: Some(object),
        ..Finding::new(kind)
    })
}

fn of_verdict(record: &Record, fault: Fault, stack: &[Frame], program: &impl Program) -> Finding {
    let object = object(record, program);
    let site = site(record.location, program);
    let action = site.map(|(_, site)| site.action);
    let mut finding = Finding::new(kind(fault, action, object.as_ref(), stack));
    finding.access = match action {
        Some(Action::Read) => Some(AccessKind::Read),
        Some(Action::Write) => Some(AccessKind::Write),
        Some(Action::Atomic) => Some(AccessKind::Atomic),
        _ => None,
    }
    .map(|kind| Access {
        kind,
        size: record.length,
        address: record.address,
    });
    finding.message = match (fault, site, action) {
        (Fault::OutOfMemory, ..) => Some(format!("a workgroup needs {} bytes", record.length)),
        (Fault::Jump, ..) => Some("it landed in another object, and was not skipped".to_owned()),
        (Fault::ReadOnly, ..) => Some("a kernel must not write to constant memory".to_owned()),
        (_, Some((info, _)), Some(Action::Trap(text) | Action::Assert(text))) => {
            text.and_then(|text| info.string(text)).map(str::to_owned)
        }
        _ => None,
    };
    Finding { object, ..finding }
}

/// A variable of a module, with an offset of zero.
pub fn variable(info: &ModuleInfo, id: ObjectId, size: u64) -> Option<Object> {
    let variable = info.objects.get(id.0 as usize)?;
    let space = match variable.space {
        info::Space::Global => Space::Global,
        info::Space::Shared => Space::Shared,
        info::Space::Stack => Space::Stack,
    };
    let declared = variable
        .declared
        .and_then(|id| info.positions.get(id.0 as usize));
    Some(Object {
        name: variable
            .name
            .and_then(|name| info.string(name))
            .map(demangle),
        declared: declared.map(|position| frame(info, position)),
        ..Object::new(space, size, 0)
    })
}

fn kind(fault: Fault, action: Option<Action>, object: Option<&Object>, stack: &[Frame]) -> Kind {
    match (fault, object.map(|object| object.space)) {
        (Fault::OutOfBounds | Fault::Jump, Some(Space::Global)) => Kind::GlobalBufferOverflow,
        (Fault::OutOfBounds | Fault::Jump, Some(Space::Shared)) => Kind::SharedBufferOverflow,
        (Fault::OutOfBounds | Fault::Jump, Some(Space::Stack)) => Kind::StackBufferOverflow,
        (Fault::OutOfBounds | Fault::Jump, _) => Kind::HeapBufferOverflow,
        (Fault::Dead, Some(Space::Stack)) => {
            // Inlining turns a return into the end of a scope.
            let owner = object.and_then(|object| object.declared.as_ref()?.function.as_ref());
            let is_running = |owner| {
                stack
                    .iter()
                    .any(|frame| frame.function.as_ref() == Some(owner))
            };
            if owner.is_none_or(is_running) {
                Kind::StackUseAfterScope
            } else {
                Kind::StackUseAfterReturn
            }
        }
        (Fault::Dead, _) => Kind::HeapUseAfterFree,
        (Fault::NoFrame, _) => Kind::StackUseAfterReturn,
        (Fault::Null, _) => Kind::NullDereference,
        (Fault::Wild | Fault::ReadOnly, _) => Kind::WildAccess,
        (Fault::Misaligned, _) => Kind::MisalignedAccess,
        (Fault::DoubleFree, _) => Kind::DoubleFree,
        (Fault::BadFree, _) => Kind::BadFree,
        (Fault::Trap, _) if matches!(action, Some(Action::Assert(_))) => Kind::AssertionFailure,
        (Fault::Trap, _) => Kind::Trap,
        (Fault::OfSite, _) => Kind::UndefinedBehavior,
        (Fault::OutOfMemory, _) => Kind::OutOfMemory,
    }
}

fn object(record: &Record, program: &impl Program) -> Option<Object> {
    let size = record.object_size;
    let object = match Origin::from_wire(record.origin)? {
        Origin::None => return None,
        Origin::Table => program
            .object_at(record.object_base, size)
            .unwrap_or(Object::new(Space::Device, size, 0)),
        Origin::Declared => variable(
            program.module(record.module)?,
            ObjectId(record.object),
            size,
        )?,
        Origin::Heap => heap_block([record.allocated, record.freed], size, program),
    };
    Some(Object {
        offset: record.address.wrapping_sub(record.object_base) as i64,
        ..object
    })
}

/// A block of the device heap, or the variable that lives in one.
pub fn heap_block([allocated, freed]: [Location; 2], size: u64, program: &impl Program) -> Object {
    let variable = site(allocated, program).and_then(|(info, site)| match site.action {
        Action::Declare(id) => variable(info, id, size),
        _ => None,
    });
    let allocated = frames(allocated, program);
    match variable {
        Some(variable) => Object {
            declared: allocated.into_iter().next(),
            ..variable
        },
        None => Object {
            allocated,
            freed: frames(freed, program),
            ..Object::new(Space::DeviceHeap, size, 0)
        },
    }
}

fn site(location: Location, program: &impl Program) -> Option<(&ModuleInfo, info::Site)> {
    let (module, site) = location.as_site()?;
    let info = program.module(module)?;
    Some((info, *info.sites.get(site as usize)?))
}

/// Innermost first, inlined frames included.
pub fn frames(location: Location, program: &impl Program) -> Vec<Frame> {
    let Some((info, site)) = site(location, program) else {
        let program_counter =
            (location.0 != 0 && location.as_site().is_none()).then_some(location.0);
        return program_counter
            .map(|pc| Frame {
                offset: Some(pc),
                ..Frame::default()
            })
            .into_iter()
            .collect();
    };
    let position = |id: PositionId| {
        info.positions
            .get(id.0 as usize)
            .map(|position| (id, position))
    };
    let caller = |&(id, inner): &(PositionId, &Position)| {
        position(inner.inlined_at.filter(|outer| outer.0 < id.0)?)
    };
    let frames =
        std::iter::successors(position(site.position), caller).map(|(_, at)| frame(info, at));
    // clang wraps some traps in a made-up function, whose name is its message.
    let is_real = |frame: &Frame| {
        !frame
            .function
            .as_ref()
            .is_some_and(|f| f.starts_with("__clang_trap_msg$"))
    };
    frames.take(MAX_INLINED_FRAMES).filter(is_real).collect()
}

fn frame(info: &ModuleInfo, position: &Position) -> Frame {
    let known = |number| (number != 0).then_some(number);
    Frame {
        function: position
            .function
            .and_then(|id| info.string(id))
            .map(demangle),
        file: position
            .file
            .and_then(|id| info.string(id))
            .map(str::to_owned),
        line: known(position.line),
        column: known(position.column),
        ..Frame::default()
    }
}

#[cfg(test)]
mod tests {
    use hipsan_abi::info::{Site, StringId};

    use super::*;

    impl Program for ModuleInfo {
        fn module(&self, number: u32) -> Option<&ModuleInfo> {
            (number == 3).then_some(self)
        }

        fn object_at(&self, _: u64, _: u64) -> Option<Object> {
            None
        }
    }

    /// Site 0 reads in `helper`, inlined into `kernel`; site 1 reads in `kernel` itself. The one
    /// object is a local of `helper`.
    fn module() -> ModuleInfo {
        let at = |function, line, inlined_at: Option<u32>| Position {
            function: Some(StringId(function)),
            file: None,
            line,
            column: 0,
            inlined_at: inlined_at.map(PositionId),
        };
        let read = |position| Site {
            position: PositionId(position),
            action: Action::Read,
        };
        let local = info::Object {
            space: info::Space::Stack,
            name: None,
            declared: Some(PositionId(1)),
        };
        ModuleInfo {
            strings: vec!["_Z6kernelv".into(), "_Z6helperi".into()],
            positions: vec![at(0, 20, None), at(1, 5, Some(0))],
            sites: vec![read(1), read(0)],
            objects: vec![local],
            ..ModuleInfo::default()
        }
    }

    fn dead_local(site: u32) -> Record {
        Record {
            fault: Fault::Dead as u32,
            location: Location::site(3, site),
            address: 0x108,
            origin: Origin::Declared as u32,
            object_base: 0x100,
            module: 3,
            ..Record::EMPTY
        }
    }

    #[test]
    fn a_dead_local_is_out_of_scope_only_while_its_function_runs() {
        let inside = finding(&dead_local(0), &module()).unwrap();
        assert_eq!(inside.kind, Kind::StackUseAfterScope);
        assert_eq!(inside.kernel.as_deref(), Some("kernel()"));
        assert_eq!(
            inside
                .stack
                .iter()
                .map(|frame| frame.line)
                .collect::<Vec<_>>(),
            [Some(5), Some(20)]
        );
        assert_eq!(inside.object.unwrap().offset, 8);
        assert_eq!(
            finding(&dead_local(1), &module()).unwrap().kind,
            Kind::StackUseAfterReturn
        );
    }

    #[test]
    fn a_chain_of_inlined_calls_ends_at_the_limit() {
        let mut module = module();
        let inner = module.positions[1];
        module.positions.extend((1..5000).map(|outer| Position {
            inlined_at: Some(PositionId(outer)),
            ..inner
        }));
        module.sites[0].position = PositionId(5000);
        assert_eq!(frames(Location::site(3, 0), &module).len(), 1024);
    }

    #[test]
    fn numbers_that_lead_nowhere_only_make_the_finding_poorer() {
        let record = Record {
            object: 9,
            caller_count: u64::MAX,
            callers: [7; _],
            ..dead_local(99)
        };
        let poor = finding(&record, &module()).unwrap();
        assert_eq!(
            (poor.stack.len(), poor.object, poor.access),
            (0, None, None)
        );
        assert_eq!(
            finding(
                &Record {
                    fault: 999,
                    ..record
                },
                &module()
            ),
            None
        );
    }
}
