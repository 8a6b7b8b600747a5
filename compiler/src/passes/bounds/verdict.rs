//! Emits the calls that have device-lib judge accesses which failed their comparison.

use hipsan_abi::access::{ArgumentEntry, VariableEntry};
use hipsan_abi::symbols;

use super::call::call_check;
use crate::info::Info;
use crate::ir::{Builder, Opcode, Value};
use crate::target::{Target, space};

/// What an access was derived from. Its values but `size` and `number` are `i64`s.
pub(in crate::passes) enum Origin {
    Pointer {
        address: Value,
        root: Value,
        /// Where the root lies among the kernel's arguments, if device-lib can read it there.
        place: Option<u32>,
    },
    Variable {
        base: Value,
        offset: Value,
        size: Value,
        number: Value,
        /// All of the variable is the same in every lane.
        is_uniform: bool,
    },
}

pub(in crate::passes) struct Question {
    pub(in crate::passes) origin: Origin,
    /// The number of a group's first access in the module's table, an `i32`.
    pub(in crate::passes) access: Value,
    /// An `i64`, if the table does not state it.
    pub(in crate::passes) length: Option<Value>,
    pub(in crate::passes) frame: Value,
}

impl Question {
    /// Returns the call. Its `i32` has a bit for each access of the group that may go ahead, with
    /// that of the last lowest, and is zero if none may.
    pub(in crate::passes) fn ask(self, builder: &Builder, info: &mut Info) -> Value {
        let is_simple = self.length.is_none() && self.frame.is_zero();
        let mut suffix = self.length.map_or("", |_| symbols::WITH_LENGTH);
        let (name, mut arguments) = match (self.origin, self.access.as_integer()) {
            (
                Origin::Pointer {
                    address,
                    place: Some(root),
                    ..
                },
                Some(access),
            ) if is_simple => {
                let access = access as u32;
                let row = info.rows(vec![ArgumentEntry { access, root }.row()]);
                (
                    symbols::CHECK_ARGUMENT,
                    vec![address, builder.module.i32(row)],
                )
            }
            (Origin::Pointer { address, root, .. }, _) => {
                (symbols::CHECK_POINTER, vec![address, root, self.access])
            }
            (
                Origin::Variable {
                    base,
                    offset,
                    size,
                    number,
                    is_uniform,
                },
                _,
            ) => {
                if is_simple && is_uniform && Target::of(builder.module) == Target::Amdgcn {
                    suffix = symbols::UNIFORM;
                }
                let numbers = [self.access, size, number];
                let arguments = describe_variable(builder, info, offset, base, numbers);
                (symbols::CHECK_OBJECT, arguments)
            }
        };
        arguments.extend(self.length);
        let (name, result) = (format!("{name}{suffix}"), builder.module.int(32));
        call_check(builder, &name, result, &arguments, self.frame)
    }
}

/// The arguments of `CHECK_OBJECT`, with all that is constant moved to the table.
fn describe_variable(
    builder: &Builder,
    info: &mut Info,
    offset: Value,
    base: Value,
    numbers: [Value; 3],
) -> Vec<Value> {
    let module = builder.module;
    let half = module.int(32);
    let unused = half.poison();
    let halves = |word| {
        [word, builder.shift_right(word, module.i64(32))].map(|part| builder.resize(part, half))
    };
    let (offset_form, offset) = match narrow(offset) {
        Some(low) => (VariableEntry::NARROW_OFFSET, [low, unused]),
        None => (0, halves(offset)),
    };
    let (base_form, base) = match in_lds(base).filter(|_| Target::of(module) == Target::Amdgcn) {
        Some(pointer) => (
            VariableEntry::BASE_IN_LDS,
            [builder.cast(pointer, half), unused],
        ),
        None if base.is_zero() => (VariableEntry::NO_BASE, [unused; 2]),
        None => (0, halves(base)),
    };
    let stated = |number: Value| match number.as_integer() {
        Some(constant) => constant as u32,
        None => VariableEntry::PASSED,
    };
    let [access, size, object] = numbers.map(stated);
    let entry = VariableEntry {
        access,
        size,
        object,
        form: offset_form | base_form,
    };
    let passed = numbers.map(|number| match stated(number) {
        VariableEntry::PASSED => number,
        _ => unused,
    });
    let row = module.i32(info.rows(vec![entry.row()]));
    [&[row][..], &offset, &base, &passed].concat()
}

/// The `i32` whose sign `offset` extends.
fn narrow(offset: Value) -> Option<Value> {
    let extended = offset.is(Opcode::LLVMSExt).then(|| offset.operand(0));
    extended.filter(|low| low.ty().bits() == 32)
}

/// The pointer into LDS whose flat address `base` is.
fn in_lds(base: Value) -> Option<Value> {
    let pointer = base.is(Opcode::LLVMPtrToInt).then(|| base.operand(0))?;
    Some(pointer.without_casts()).filter(|pointer| pointer.address_space() == Some(space::SHARED))
}
