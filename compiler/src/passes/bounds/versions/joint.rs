//! Tests one index for all the arguments that a run uses it with, as in `y[i] = a * x[i]`.

use hipsan_abi::access::Alignment;

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::context::Context;
use crate::ir::{Builder, Value};
use crate::passes::bounds::questions::{Argument, admit_indices, as_index};

/// Each test has an answer of its own, which the host works out at every launch.
const MAX_ANSWER_BYTES: u32 = 256;

/// Replaces the uses of the probes that share an index with one test, which comes before the first.
/// Each probe is aligned if its root has the alignment that comes with it.
pub(super) fn join_tests(context: &mut Context, probes: impl Iterator<Item = (Value, Alignment)>) {
    let module = context.module;
    let ask = |(probe, alignment): (Value, Alignment)| {
        let address = Address::of(module, probe.operand(0));
        let length = Access::all_of(probe).first()?.fixed_length()?;
        let (index, topic) = as_index(module, &address, length as u32)?;
        let question = Argument::of(module, address.anchor)?.question(alignment, topic);
        Some((index?, probe, question))
    };
    let mut asked = Vec::from_iter(probes.filter_map(ask));
    while let Some(&(index, first, question)) = asked.first() {
        let alike = asked.extract_if(.., |it| it.0 == index);
        let (probes, joint): (Vec<_>, Vec<_>) = alike.map(|it| (it.1, it.2)).unzip();
        let so_far = context.info.questions_of(first.function());
        if joint.len() > 1 && (so_far.bytes() < MAX_ANSWER_BYTES || so_far.contains(&joint)) {
            let builder = Builder::before(first);
            let index = builder.resize_signed(index, module.int(question.topic.bits()));
            // Strength reduction would otherwise give the sum a counter of its own in a loop.
            let (index, span) = (builder.freeze(index), index.ty().zero());
            let test = admit_indices(&mut context.info, &joint, index, span, first);
            probes.iter().for_each(|it| it.replace_uses_with(test));
        }
    }
}
