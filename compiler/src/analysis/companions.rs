//! Carries values beside a pointer through the phi or select that chooses it.

use crate::ir::{Builder, Opcode, Type, Value};

/// Values that are chosen in step with a phi or a select of pointers.
pub(crate) struct Companions {
    merge: Value,
    /// Empty for a select.
    phis: Vec<Value>,
}

/// One of the pointers that are chosen among.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    merge: Value,
    operand: usize,
}

impl Choice {
    pub(crate) fn pointer(self) -> Value {
        self.merge.operand(self.operand)
    }

    /// The instruction before which its values must be ready. Splitting a block changes it.
    pub(crate) fn end(self) -> Value {
        match self.merge.is(Opcode::LLVMPHI) {
            true => self.merge.incoming_block(self.operand).terminator(),
            false => self.merge,
        }
    }
}

impl Companions {
    /// Starts one value of each of `types`.
    pub(crate) fn of(merge: Value, types: &[Type]) -> Self {
        let empty_phi = |ty: &Type| {
            let incoming =
                (0..merge.operands().len()).map(|at| (ty.poison(), merge.incoming_block(at)));
            Builder::before(merge).phi(*ty, &incoming.collect::<Vec<_>>())
        };
        let phis = match merge.is(Opcode::LLVMPHI) {
            true => types.iter().map(empty_phi).collect(),
            false => Vec::new(),
        };
        Self { merge, phis }
    }

    /// A phi's values exist before they are filled in, since a loop leads back to them.
    pub(crate) fn phis(&self) -> Option<&[Value]> {
        self.merge.is(Opcode::LLVMPHI).then_some(&self.phis)
    }

    /// The first instruction before which the values are there.
    pub(crate) fn ready(&self) -> Value {
        match self.phis() {
            Some(_) => self.merge.block().first_after_phis(),
            None => self.merge,
        }
    }

    /// Returns the values, given what they are for each choice.
    pub(crate) fn fill(self, mut values_for: impl FnMut(Choice) -> Vec<Value>) -> Vec<Value> {
        let Self { merge, phis } = self;
        let mut values_for = |operand| values_for(Choice { merge, operand });
        if merge.is(Opcode::LLVMSelect) {
            let choices = std::iter::zip(values_for(1), values_for(2));
            let builder = Builder::before(merge);
            return choices
                .map(|(then, otherwise)| builder.select(merge.operand(0), then, otherwise))
                .collect();
        }
        for index in 0..merge.operands().len() {
            // A block that comes in twice must bring the same values both times.
            let is_same_block =
                |&earlier: &usize| merge.incoming_block(earlier) == merge.incoming_block(index);
            let values = match (0..index).find(is_same_block) {
                Some(earlier) => phis.iter().map(|phi| phi.operand(earlier)).collect(),
                None => values_for(index),
            };
            for (phi, value) in phis.iter().zip(values) {
                phi.set_operand(index, value);
            }
        }
        phis
    }
}
