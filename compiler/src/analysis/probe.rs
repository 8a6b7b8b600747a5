//! Probes: calls that stand for an access which is compared with its bounds but never made.
//!
//! They exist only while the checks are being put in. The arguments of each are a pointer, a length
//! and an alignment.

use hipsan_abi::info::Action;

use crate::ir::{Builder, Module, Value};

const PREFIX: &str = "__hipsan_probe.";
const ACTIONS: [Action; 3] = [Action::Read, Action::Write, Action::Atomic];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    /// Gives an `i1`: the access is certain to be good.
    Range,
    /// The same, for all that a loop touches.
    Sweep,
    /// Also takes the number of the first access of a group, and the offset that their rows give the
    /// group's start. Has them judged if need be, and gives an `i32` with a bit for each that may go
    /// ahead; that of the last is lowest.
    Group,
    /// Stands for an intrinsic's access, and also takes what that does. Has it judged if need be, and
    /// gives an `i1`: it may go ahead.
    Proxy,
}

impl Probe {
    fn name(self) -> &'static str {
        match self {
            Self::Range => "range",
            Self::Sweep => "sweep",
            Self::Group => "group",
            Self::Proxy => "proxy",
        }
    }

    pub(crate) fn of(instruction: Value) -> Option<Self> {
        let name = instruction
            .calls(PREFIX)
            .then(|| instruction.callee())??
            .name();
        let rest = name.strip_prefix(PREFIX)?;
        [Self::Range, Self::Sweep, Self::Group, Self::Proxy]
            .into_iter()
            .find(|probe| rest.starts_with(probe.name()))
    }

    pub(crate) fn emit(self, builder: &Builder, arguments: &[Value]) -> Value {
        let space = arguments[0].address_space().unwrap_or(0);
        let bits = if self == Self::Group { 32 } else { 1 };
        let name = format!("{PREFIX}{}.p{space}", self.name());
        builder.call_named(&name, builder.module.int(bits), arguments)
    }

    pub(crate) fn proxy(builder: &Builder, pointer: Value, length: Value, action: Action) -> Value {
        let number = ACTIONS.iter().take_while(|&&other| other != action).count();
        let (alignment, number) = (builder.module.i64(1), builder.module.i32(number as u32));
        Self::Proxy.emit(builder, &[pointer, length, alignment, number])
    }

    /// What the access that `call` stands for does, as far as reports need that.
    pub(crate) fn action(self, call: Value) -> Action {
        match self {
            Self::Proxy => ACTIONS[call.operand(3).as_integer().unwrap_or(0) as usize],
            _ => Action::Read,
        }
    }

    /// Lets the probes that needed no check succeed.
    pub(crate) fn remove_all(module: Module) {
        let mut probes = module.functions();
        probes.retain(|function| function.name().starts_with(PREFIX));
        for probe in probes {
            for call in probe.call_sites() {
                call.replace_with(call.ty().constant(u64::MAX));
            }
            probe.erase_function();
        }
    }
}
