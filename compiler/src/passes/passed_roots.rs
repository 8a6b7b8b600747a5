//! Passes each pointer's root along with it in a call, so that `tile - 1` still belongs to `tile`.
//!
//! While the checks go in, a parameter's uses see it as its root plus a distance. Everything that
//! traces pointers then follows it there, with no case of its own.

use std::collections::HashMap;

use crate::analysis::access::Access;
use crate::analysis::companions::Companions;
use crate::analysis::pointer::{Address, final_uses, is_merge};
use crate::analysis::root::Variable;
use crate::ir::{Builder, Type, Value};
use crate::target::{Target, flat_pointer};

/// Any further pointers of a function are their own roots. Each takes two more registers in a call.
const MAX_PER_FUNCTION: usize = 16;

/// The roots that functions are passed.
#[derive(Default)]
pub(super) struct PassedRoots {
    /// For each such parameter an `i32`, which is one if it is the address of a variable.
    certainties: HashMap<Value, Value>,
    /// Each root plus distance, and the parameter that it stands for.
    disguises: Vec<(Value, Value)>,
    /// The root and the certainty of each phi and select.
    merges: HashMap<Value, [Value; 2]>,
}

/// The positions of the parameters whose roots are worth passing.
pub(super) fn wanted_by(function: Value) -> Vec<usize> {
    let is_wanted = |&parameter: &Value| {
        let needs_root =
            |(user, _): (Value, Value)| user.is_call() || !Access::all_of(user).is_empty();
        parameter.ty() == flat_pointer(function.module())
            && Variable::at(function.module(), parameter).is_none()
            && final_uses(parameter).into_iter().any(needs_root)
    };
    let parameters = function.parameters().into_iter().enumerate();
    let wanted = parameters.filter(|(_, parameter)| is_wanted(parameter));
    wanted.map(|(at, _)| at).take(MAX_PER_FUNCTION).collect()
}

/// What a function is passed for `count` pointers: their roots, and a bit of certainty for each.
pub(super) fn parameter_types(function: Value, count: usize) -> Vec<Type> {
    let module = function.module();
    let mut types = vec![flat_pointer(module); count];
    types.extend((count > 0).then(|| module.int(32)));
    types
}

/// The arguments of those types for `pointers` whose roots are not known.
pub(super) fn unknown(pointers: Vec<Value>, function: Value) -> Vec<Value> {
    let none_is_certain = (!pointers.is_empty()).then(|| function.module().i32(0));
    pointers.into_iter().chain(none_is_certain).collect()
}

impl PassedRoots {
    /// `added` are the parameters of [`parameter_types`] for `pointers`.
    pub(super) fn receive(&mut self, pointers: &[Value], added: &[Value]) {
        let Some((&bits, roots)) = added.split_last() else {
            return;
        };
        let builder = Builder::before(bits.function().gather_static_allocas());
        for (bit, (&pointer, &root)) in pointers.iter().zip(roots).enumerate() {
            let users = pointer.users();
            let distance = builder.sub(builder.flat_address(pointer), builder.flat_address(root));
            let disguise = builder.offset(root, distance);
            for user in users {
                user.replace_operand(pointer, disguise);
            }
            let shifted = builder.shift_right(bits, bits.ty().constant(bit as u64));
            self.certainties
                .insert(root, builder.and(shifted, bits.ty().constant(1)));
            self.disguises.push((disguise, pointer));
        }
    }

    /// Emits, before `call`, the arguments of [`parameter_types`] for `pointers`.
    pub(super) fn send(&mut self, pointers: &[Value], call: Value) -> Vec<Value> {
        let module = call.function().module();
        let (mut arguments, mut bits) = (Vec::new(), module.i32(0));
        for (bit, &pointer) in pointers.iter().enumerate() {
            let [root, is_certain] = self.trace(pointer, call);
            let builder = Builder::before(call);
            bits = builder.or(builder.shift_left(is_certain, module.i32(bit as u32)), bits);
            arguments.push(root);
        }
        arguments.extend((!pointers.is_empty()).then_some(bits));
        arguments
    }

    /// An `i32`: one if `root` is the address of a variable.
    pub(super) fn certainty(&self, root: Value, function: Value) -> Value {
        let module = function.module();
        let passed = self.certainties.get(&root).copied();
        passed.unwrap_or_else(|| module.i32(Variable::at(module, root).is_some().into()))
    }

    /// Gives the parameters their uses back, once the checks are in.
    pub(super) fn undo_disguises(self) {
        for (disguise, parameter) in self.disguises {
            disguise.replace_with(parameter);
        }
    }

    /// Emits the root of `pointer` and its certainty, before `at`.
    fn trace(&mut self, pointer: Value, at: Value) -> [Value; 2] {
        let module = at.function().module();
        let (flat, anchor) = (flat_pointer(module), Address::of(module, pointer).anchor);
        if anchor.is_undefined() {
            return [flat.zero(), module.i32(0)];
        }
        if !Target::of(module).can_check(anchor) {
            return [Builder::before(at).cast(pointer, flat), module.i32(0)];
        }
        if !is_merge(anchor) {
            let root = Builder::before(at).cast(anchor, flat);
            return [root, self.certainty(anchor, at.function())];
        }
        if !self.merges.contains_key(&anchor) {
            let companions = Companions::of(anchor, &[flat, module.int(32)]);
            self.merges
                .extend(companions.phis().map(|phis| (anchor, [phis[0], phis[1]])));
            let values =
                companions.fill(|choice| self.trace(choice.pointer(), choice.end()).into());
            self.merges.insert(anchor, [values[0], values[1]]);
        }
        self.merges[&anchor]
    }
}
