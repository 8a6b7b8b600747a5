//! Joins the parts that the optimiser has made of one access, such as the four loads of a `float4`.
//!
//! Each part would have its own way of being skipped, which is most of the code that checks add.
//! A report also gets the size that the source has.
//!
//! What unrolling has put side by side stays apart: the first elements are good if only the last is
//! not. It is told by its alignment, which is an element's.

use std::collections::HashSet;

use super::side_table;
use crate::analysis::access::{ALIGNED_AS_ELEMENT, Access};
use crate::analysis::coverage::Coverage;
use crate::analysis::pointer::Address;
use crate::analysis::root::Variable;
use crate::ir::{Module, Opcode, Type, Value};
use crate::target::{Target, space};

/// The longest access of both vendors' GPUs.
const MAX_BYTES: u64 = 16;
/// How many instructions may follow one part before the next.
const MAX_GAP: usize = 16;
/// Their types are copied and converted a member at a time.
const HIP_HEADERS: &str = "/amd_detail/";

pub(crate) fn join_parts(function: Value, coverage: &Coverage) {
    let module = function.module();
    let (mut joined, mut leftovers) = (HashSet::new(), Vec::new());
    for first in function.instructions_of(&[Opcode::LLVMLoad, Opcode::LLVMStore]) {
        if joined.contains(&first) {
            continue;
        }
        let parts = parts_from(module, first).unwrap_or_default();
        if parts.len() > 1 && parts.iter().all(|&it| coverage.includes_access(it)) {
            let whole = Value::join_accesses(&parts);
            side_table::pass_class_on(&parts, whole);
            // On NVIDIA the parts would be joined anyway, and then fault.
            if Target::of(module) == Target::Amdgcn {
                whole.set_metadata(ALIGNED_AS_ELEMENT, &[]);
            }
            parts.iter().for_each(|it| it.erase());
            joined.extend(parts);
            leftovers.extend(whole.users());
        }
    }
    let is_unused = |it: &Value| it.is(Opcode::LLVMExtractElement) && it.users().is_empty();
    leftovers
        .into_iter()
        .filter(is_unused)
        .for_each(Value::erase);
}

/// A plain load or store of a number.
struct Part {
    access: Access,
    bytes: u64,
    ty: Type,
}

impl Part {
    fn of(module: Module, instruction: Value) -> Option<Self> {
        let ty = match instruction.opcode()? {
            Opcode::LLVMLoad => instruction.ty(),
            Opcode::LLVMStore => instruction.operand(0).ty(),
            _ => return None,
        };
        if !ty.is_number() || instruction.is_atomic() || instruction.is_volatile() {
            return None;
        }
        let access = Access::all_of(instruction).pop()?;
        let bytes = module.stored_size_of(ty);
        // A `bool` does not fill its byte, and a vector of them has no bytes for its elements.
        (bytes > 1 && bytes.is_power_of_two()).then_some(Self { access, bytes, ty })
    }

    /// How many the whole has, if this is its first.
    fn count(&self) -> u64 {
        self.access.instruction.alignment().min(MAX_BYTES) / self.bytes
    }
}

fn parts_from(module: Module, instruction: Value) -> Option<Vec<Value>> {
    let first = Part::of(module, instruction).filter(|it| it.count() > 1)?;
    let start = Address::of(module, first.access.pointer());
    let spaces = [space::FLAT, space::GLOBAL, space::SHARED];
    let variable = Variable::at(module, start.anchor);
    if !spaces.contains(&first.access.pointer().address_space()?)
        || variable.is_some_and(|it| !it.storage.is_variable())
    {
        return None;
    }
    let (mut parts, mut passed) = (vec![instruction], Vec::new());
    let (mut next, mut gap) = (instruction, 0);
    while (parts.len() as u64) < first.count() {
        next = next.next();
        gap += 1;
        if gap > MAX_GAP || next == next.block().terminator() {
            return None;
        }
        let offset = (parts.len() as u64 * first.bytes) as i64;
        let is_next = next.opcode() == instruction.opcode()
            && Part::of(module, next).is_some_and(|it| {
                let at = Address::of(module, it.access.pointer());
                (it.ty, it.access.pointer().ty()) == (first.ty, first.access.pointer().ty())
                    && (at.anchor, &at.terms) == (start.anchor, &start.terms)
                    && at.constant.wrapping_sub(start.constant) == offset
            });
        if is_next && is_of_same_access(instruction, next, variable.is_some()) {
            parts.push(next);
            gap = 0;
        } else if !next.has_no_effect() {
            let [other] = Access::all_of(next)[..] else {
                return None;
            };
            passed.push(other);
        }
    }
    let may_pass = passed.iter().all(|&it| it.commutes_with(first.access));
    may_pass.then_some(parts)
}

/// A variable's alignment is known, and says nothing of the type that it was accessed as.
fn is_of_same_access(first: Value, other: Value, is_in_variable: bool) -> bool {
    let Some((a, b)) = first.debug_location().zip(other.debug_location()) else {
        return false;
    };
    if a == b {
        return a.line() != 0 && !is_in_variable;
    }
    let is_in_hip = || (a.source_line().file).is_some_and(|it| it.contains(HIP_HEADERS));
    (a.subprogram(), a.inlined_at()) == (b.subprogram(), b.inlined_at()) && is_in_hip()
}
