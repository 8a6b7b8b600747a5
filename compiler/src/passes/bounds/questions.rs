//! Compares an access through a kernel's argument with the bounds that the host has worked out.
//!
//! [`hipsan_abi::answers`] has the idea. The host does the arithmetic, so a comparison is one
//! addition and one test, whatever the element's size and wherever the pointer lies in its object.

use hipsan_abi::access::Alignment;
use hipsan_abi::answers::{
    HIDDEN_BYTES, Index, Question, Questions, SEAL, Topic, WHERE_IS_THE_CACHE, bits,
};

use super::directory;
use super::lookup::{Found, Source};
use super::spans::fits;
use crate::analysis::access::Access;
use crate::analysis::arguments::{lay_out_parameters, offset_in_arguments};
use crate::analysis::pointer::Address;
use crate::info::Info;
use crate::ir::{Builder, Module, Predicate, Value};
use crate::target::Target;

/// The answers in so many bytes may be read when the kernel starts, and hold scalar registers from
/// then on. Any further ones are read where they are needed.
const EARLY_BYTES: u32 = 40;
/// Beyond so many questions about one pointer, its addresses are compared rather than its indices.
/// That takes more instructions, but one answer serves all.
const MAX_FOR_INDICES: usize = 4;

/// A kernel's argument for which the host answers, by its place in the block of arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Argument(u32);

/// Emits tests with the answers about one argument.
pub(super) struct Asker<'a> {
    questions: &'a mut Questions,
    argument: Argument,
    /// What the argument must have.
    alignment: Alignment,
    /// The tests go before it.
    at: Value,
}

impl Argument {
    pub(super) fn of(module: Module, root: Value) -> Option<Self> {
        let offset = offset_in_arguments(module, root)?;
        (Target::of(module) != Target::Other).then_some(Self(offset))
    }

    /// Its offset, if device-lib can read it there: through AMD's dispatch packet, with a scalar load.
    pub(super) fn readable_place(self, target: Target) -> Option<u32> {
        Some(self.0).filter(|offset| target == Target::Amdgcn && offset.is_multiple_of(4))
    }

    pub(super) fn question(self, alignment: Alignment, topic: Topic) -> Question {
        Question {
            pointer: self.0,
            alignment,
            topic,
        }
    }

    pub(super) fn ask_before(self, at: Value, alignment: Alignment, info: &mut Info) -> Asker<'_> {
        Asker {
            questions: info.questions_of(at.function()),
            argument: self,
            alignment,
            at,
        }
    }
}

impl Asker<'_> {
    /// The bounds as a lookup would give them, for a pointer that merges with others.
    pub(super) fn reach(mut self, root: Value) -> Found {
        let [behind, room] = self.read(Topic::Reach);
        let base = Builder::before(self.at).sub(root, behind);
        Found {
            base,
            room,
            source: Source::Other,
        }
    }

    /// An `i1`: the access is certain to be in bounds. `from_root` is its address, if that is
    /// anchored at the argument itself.
    pub(super) fn admits(mut self, access: Access, from_root: Option<&Address>) -> Value {
        let builder = Builder::before(self.at);
        let length = access.fixed_length().map(|length| length as u32);
        let by_index = from_root
            .zip(length)
            .and_then(|(address, length)| as_index(builder.module, address, length))
            .filter(|&(_, topic)| self.can_afford(topic));
        let (value, topic) =
            by_index.unwrap_or_else(|| self.as_address(access, length.unwrap_or(1)));
        let [shift, count] = self.read(topic);
        let Some(value) = value else {
            return builder.is_not_zero(count);
        };
        // Strength reduction would otherwise give the sum a counter of its own in a loop.
        let value = builder.freeze(builder.resize_signed(value, count.ty()));
        let place = builder.add(value, shift);
        match length {
            Some(_) => builder.compare(Predicate::LLVMIntULT, place, count),
            None => fits(&builder, access, place, count),
        }
    }

    /// The host adds the constant of the first address that is asked about.
    fn as_address(&self, access: Access, length: u32) -> (Option<Value>, Topic) {
        let builder = Builder::before(self.at);
        let mut address = Address::of(builder.module, access.pointer());
        let constant_of = |asked: Question| match asked.topic {
            Topic::Addresses { constant, .. } => Some(constant)
                .filter(|_| asked == self.question(Topic::Addresses { constant, length })),
            _ => None,
        };
        let constant = (self.questions.iter().find_map(constant_of)).unwrap_or(address.constant);
        address.constant = address.constant.wrapping_sub(constant);
        let pointer = match constant {
            0 => access.pointer(),
            _ => address.emit(&builder, access.pointer().ty()),
        };
        (
            Some(builder.flat_address(pointer)),
            Topic::Addresses { constant, length },
        )
    }

    fn question(&self, topic: Topic) -> Question {
        self.argument.question(self.alignment, topic)
    }

    fn can_afford(&self, topic: Topic) -> bool {
        let so_far = self
            .questions
            .pointers()
            .filter(|&at| at == self.argument.0);
        self.questions.contains(&[self.question(topic)]) || so_far.count() < MAX_FOR_INDICES
    }

    fn read(&mut self, topic: Topic) -> [Value; 2] {
        let question = self.question(topic);
        read(self.questions, &[question], self.at)
    }
}

/// An `i1`: for each of `joint`, the indices from `first` to `first + span` are all in bounds. Both
/// are as wide as the answer.
pub(super) fn admit_indices(
    info: &mut Info,
    joint: &[Question],
    first: Value,
    span: Value,
    at: Value,
) -> Value {
    let builder = Builder::before(at);
    let [shift, count] = read(info.questions_of(at.function()), joint, at);
    let mut last = builder.add(first, shift);
    if !span.is_zero() {
        last = builder.intrinsic("llvm.uadd.sat", &[span.ty()], &[last, span]);
    }
    builder.compare(Predicate::LLVMIntULT, last, count)
}

/// The address and the mask of the base cache, as `i64`s. They count only where a test has shown the seal.
pub(super) fn find_cache(info: &mut Info, at: Value) -> [Value; 2] {
    read_unsealed(info.questions_of(at.function()), WHERE_IS_THE_CACHE, at).0
}

/// The two numbers of an answer. Without the seal, nothing is in bounds.
fn read(questions: &mut Questions, joint: &[Question], at: Value) -> [Value; 2] {
    if Target::of(at.function().module()) == Target::Nvptx {
        return directory::read(questions.ask(joint), bits(joint), at);
    }
    let ([first, second], builder) = read_unsealed(questions, joint, at);
    // LLVM drops the hidden arguments, and all after them, if nothing refers to them by name.
    let [seal, ones] = [0, 4].map(|at| {
        load(
            &builder,
            "llvm.amdgcn.implicitarg.ptr",
            HIDDEN_BYTES + at,
            32,
        )
    });
    let is_sealed = builder.compare(Predicate::LLVMIntEQ, seal, builder.module.i32(SEAL));
    // A choice between constants would be made in a vector register.
    let mask = builder.select(is_sealed, ones, ones.ty().zero());
    let if_sealed = |number: Value| builder.and(number, builder.resize_signed(mask, number.ty()));
    match joint[0].topic {
        Topic::Reach => [if_sealed(first), if_sealed(second)],
        _ => [first, if_sealed(second)],
    }
}

/// What lies where the answer should, and the builder that has loaded it.
fn read_unsealed(
    questions: &mut Questions,
    joint: &[Question],
    at: Value,
) -> ([Value; 2], Builder) {
    let offset = questions.ask(joint);
    let kernel = at.function();
    let room = HIDDEN_BYTES + questions.bytes();
    kernel.set_attribute("amdgpu-implicitarg-num-bytes", &room.to_string());
    kernel.remove_attribute("amdgpu-no-implicitarg-ptr");

    let builder = Builder::for_use(at, offset < EARLY_BYTES);
    let own_bytes = lay_out_parameters(kernel).last().map_or(0, |last| last.end);
    let (start, bits) = (Questions::seal_offset(own_bytes) + offset, bits(joint));
    let numbers = [start, start + bits / 8]
        .map(|at| load(&builder, "llvm.amdgcn.kernarg.segment.ptr", at, bits));
    (numbers, builder)
}

/// From the block that the intrinsic `block` points to.
fn load(builder: &Builder, block: &str, offset: u32, bits: u32) -> Value {
    let field = builder.field(builder.intrinsic(block, &[], &[]), offset as usize);
    let load = builder.invariant_load(builder.module.int(bits), field);
    load.set_alignment(if offset.is_multiple_of(8) { 8 } else { 4 });
    load
}

/// The index of an address that has one or none, and what to ask about it.
pub(super) fn as_index(
    module: Module,
    address: &Address,
    length: u32,
) -> Option<(Option<Value>, Topic)> {
    let (value, scale, index) = match address.terms[..] {
        [] => (None, 0, Index::U32),
        [(value, scale)] => (Some(value), scale, kind_of_index(module, value)),
        _ => return None,
    };
    let topic = Topic::Indices {
        index,
        scale,
        constant: address.constant,
        length,
    };
    Some((value, topic))
}

/// The narrowest that holds all its values.
pub(super) fn kind_of_index(module: Module, index: Value) -> Index {
    let (least, most) = module.signed_range(index);
    if least >= 0 && most <= u32::MAX.into() {
        Index::U32
    } else if least >= i32::MIN.into() && most <= i32::MAX.into() {
        Index::I32
    } else {
        Index::I64
    }
}
