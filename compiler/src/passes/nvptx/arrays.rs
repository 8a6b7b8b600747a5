//! Keeps a small local array in registers, though it is read at an index that varies.
//!
//! ptxas does that for a plain kernel, but only if all of its local memory can go. A checked one has
//! its [saves](super::saves) there. So each such read becomes a choice among the elements.

use crate::analysis::access::Access;
use crate::analysis::pointer::{Address, escapes, final_uses};
use crate::ir::{Builder, Opcode, Predicate, Ranges, Value};

const MAX_BYTES: u64 = 128;
/// Each takes two instructions, where a read of memory would take one.
const MAX_CHOICES: usize = 16;

/// A load, with the offsets in its array that it may read at.
struct Read {
    load: Value,
    address: Address,
    offsets: Vec<u64>,
}

/// Says whether it has left work for SROA.
pub(super) fn choose_elements(kernel: Value) -> bool {
    let mut arrays = kernel.entry().instructions();
    arrays.retain(|&it| it.is_static_alloca() && escapes(it).next().is_none());
    if arrays.is_empty() {
        return false;
    }
    let ranges = Ranges::of(kernel);
    let reads = arrays.iter().filter_map(|&it| varying_reads(it, &ranges));
    let reads = Vec::from_iter(reads.flatten());
    drop(ranges);
    // One read may be the index of another, so all choices are emitted before any read goes.
    let chosen = Vec::from_iter(reads.iter().map(Read::choose));
    for (read, value) in reads.iter().zip(chosen) {
        read.load.replace_with(value);
    }
    !reads.is_empty()
}

/// `None` if the array would stay in memory even without them.
fn varying_reads(array: Value, ranges: &Ranges) -> Option<Vec<Read>> {
    let module = array.function().module();
    let is_single = array.operand(0).as_integer() == Some(1);
    let size = module.size_of(array.allocated_type());
    if !is_single || size > MAX_BYTES {
        return None;
    }
    let mut reads = Vec::new();
    for (user, pointer) in final_uses(array) {
        let address = Address::of(module, pointer);
        let is_fixed = |it: &Access| it.fixed_length().is_some();
        if address.anchor != array || !Access::all_of(user).iter().all(is_fixed) {
            return None;
        }
        if address.terms.is_empty() {
            continue;
        }
        if !user.is(Opcode::LLVMLoad) || user.is_atomic() || user.is_volatile() {
            return None;
        }
        let last = size.checked_sub(module.size_of(user.ty()))?;
        let reached = address.offsets(|index| ranges.signed(index, user));
        let step = (address.terms.iter()).fold(0, |step, it| num_integer::gcd(step, it.1));
        let is_possible = |&offset: &u64| {
            let distance = address.constant.abs_diff(offset as i64);
            reached.contains(&offset.into()) && distance.is_multiple_of(step.unsigned_abs())
        };
        let offsets = Vec::from_iter((0..=last).filter(is_possible));
        if !(1..=MAX_CHOICES).contains(&offsets.len()) {
            return None;
        }
        reads.push(Read {
            load: user,
            address,
            offsets,
        });
    }
    Some(reads)
}

impl Read {
    fn choose(&self) -> Value {
        let builder = Builder::before(self.load);
        let half = builder.module.int(32);
        let actual = self.address.emit_offset(&builder, half.zero(), half);
        let element = |offset: u64| {
            let place = builder.field(self.address.anchor, offset as usize);
            let element = builder.load(self.load.ty(), place);
            element.set_alignment(1);
            element
        };
        let instead = |otherwise, &offset: &u64| {
            let is_it = builder.compare(Predicate::LLVMIntEQ, actual, half.constant(offset));
            builder.select(is_it, element(offset), otherwise)
        };
        (self.offsets[1..].iter()).fold(element(self.offsets[0]), instead)
    }
}
