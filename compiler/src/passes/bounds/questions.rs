//! Compares an access through a kernel's argument with the bounds that the host has worked out.
//!
//! [`hipsan_abi::answers`] has the idea. The host does the arithmetic, so a comparison is one
//! addition and one test, whatever the element's size and wherever the pointer lies in its object.

use std::collections::HashMap;

use hipsan_abi::access::Alignment;
use hipsan_abi::answers::{HIDDEN_BYTES, Index, Question, Questions, SEAL, Topic};

use super::lookup::Found;
use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, Predicate, Value};

/// So many answers are read when the kernel starts, and hold scalar registers from then on. Any
/// further ones are read where they are needed.
const MAX_READ_EARLY: usize = 8;
/// Beyond so many questions about one pointer, its addresses are compared rather than its indices.
/// That takes more instructions, but one answer serves all.
const MAX_FOR_INDICES: usize = 4;

/// What one kernel asks of the host.
pub(super) struct Asker {
    /// Code that runs once goes before it.
    start: Value,
    questions: Questions,
    read_early: HashMap<Question, [Value; 2]>,
}

/// A kernel's argument, as a root.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    /// Where it lies in the block of arguments.
    pub(super) pointer: u32,
    pub(super) alignment: Alignment,
}

impl Subject {
    fn about(self, topic: Topic) -> Question {
        Question {
            pointer: self.pointer,
            alignment: self.alignment,
            topic,
        }
    }
}

impl Asker {
    /// `questions` are those of earlier runs of the passes.
    pub(super) fn new(start: Value, questions: Questions) -> Self {
        Self {
            start,
            questions,
            read_early: HashMap::new(),
        }
    }

    /// Makes room for the answers after the kernel's hidden arguments.
    pub(super) fn finish(self, kernel: Value) -> Questions {
        if !self.questions.is_empty() {
            let bytes = HIDDEN_BYTES + self.questions.bytes();
            kernel.remove_attribute("amdgpu-no-implicitarg-ptr");
            kernel.set_attribute("amdgpu-implicitarg-num-bytes", &bytes.to_string());
        }
        self.questions
    }

    /// The bounds as a lookup would give them, for a pointer that merges with others.
    pub(super) fn reach(&mut self, pointer: u32, root: Value, at: Value) -> Found {
        let alignment = Alignment::new(1, 1);
        let question = Subject { pointer, alignment }.about(Topic::Reach);
        let [behind, room] = self.read(question, at);
        let base = Builder::before(at).sub(root, behind);
        Found { base, room }
    }

    /// Emits an `i1`: the access is certain to be in bounds. `from_root` is its address, if that is
    /// anchored at the argument itself.
    pub(super) fn compare(
        &mut self,
        subject: Subject,
        access: Access,
        from_root: Option<&Address>,
    ) -> Value {
        let (at, builder) = (access.instruction, Builder::before(access.instruction));
        let length = access.fixed_length().map(|length| length as u32);
        let by_index = from_root.zip(length).and_then(|(address, length)| {
            let (value, topic) = as_index(&builder, address, length)?;
            Some((value, subject.about(topic))).filter(|&(_, question)| self.can_afford(question))
        });
        let (value, question) = by_index.unwrap_or_else(|| {
            let length = length.unwrap_or(1);
            let address = builder.flat_address(access.pointer());
            (Some(address), subject.about(Topic::Addresses { length }))
        });
        let [shift, count] = self.read(question, at);
        let Some(value) = value else {
            return builder.is_not_zero(count);
        };
        let place = builder.add(builder.resize_signed(value, count.ty()), shift);
        let starts_inside = builder.compare(Predicate::LLVMIntULT, place, count);
        if length.is_some() {
            return starts_inside;
        }
        let (length, rest) = (
            builder.resize(access.length, count.ty()),
            builder.sub(count, place),
        );
        builder.and(
            starts_inside,
            builder.compare(Predicate::LLVMIntULE, length, rest),
        )
    }

    fn can_afford(&self, question: Question) -> bool {
        let same_pointer = self
            .questions
            .pointers()
            .filter(|&at| at == question.pointer);
        self.questions.contains(question) || same_pointer.count() < MAX_FOR_INDICES
    }

    /// The two numbers of the answer, for use before `at`. Without the seal, nothing is in bounds.
    fn read(&mut self, question: Question, at: Value) -> [Value; 2] {
        if let Some(&answer) = self.read_early.get(&question) {
            return answer;
        }
        let is_early = self.read_early.len() < MAX_READ_EARLY;
        let builder = Builder::before(if is_early { self.start } else { at });
        let module = builder.module;
        let hidden = builder.intrinsic("llvm.amdgcn.implicitarg.ptr", &[], &[]);
        let load = |offset: u32, bits: u32| {
            let field = builder.field(hidden, (HIDDEN_BYTES + offset) as usize);
            let load = builder.invariant_load(module.int(bits), field);
            load.set_alignment(if offset.is_multiple_of(8) { 8 } else { 4 });
            load
        };
        let is_sealed = builder.compare(Predicate::LLVMIntEQ, load(0, 32), module.i32(SEAL));
        let (offset, bits) = (self.questions.ask(question), question.topic.bits());
        let if_sealed = |value: Value| builder.select(is_sealed, value, value.ty().zero());
        let [first, second] = [offset, offset + bits / 8].map(|offset| load(offset, bits));
        let answer = match question.topic {
            Topic::Reach => [if_sealed(first), if_sealed(second)],
            _ => [first, if_sealed(second)],
        };
        if is_early {
            self.read_early.insert(question, answer);
        }
        answer
    }
}

/// The index of an address that has one or none, and what to ask about it.
fn as_index(builder: &Builder, address: &Address, length: u32) -> Option<(Option<Value>, Topic)> {
    let (value, scale, range) = match address.terms[..] {
        [] => (None, 0, (0, 0)),
        [(value, scale)] => (Some(value), scale, builder.module.signed_range(value)),
        _ => return None,
    };
    let (least, most) = range;
    let index = if least >= 0 && most <= u32::MAX.into() {
        Index::U32
    } else if least >= i32::MIN.into() && most <= i32::MAX.into() {
        Index::I32
    } else {
        Index::I64
    };
    let topic = Topic::Indices {
        index,
        scale,
        constant: address.constant,
        length,
    };
    Some((value, topic))
}
