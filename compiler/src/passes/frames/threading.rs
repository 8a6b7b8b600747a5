//! Gives each called function more parameters: the roots of its pointers, and last its caller's
//! frame record.
//!
//! The function's symbol and signature stay, as a thunk that passes no record, for callers that know
//! nothing of this: exempt functions, and other code objects that were handed its address.

use std::collections::{HashMap, HashSet};

use crate::analysis::access::Access;
use crate::context::Context;
use crate::ir::{Builder, Value};
use crate::passes::passed_roots::{self, PassedRoots};
use crate::settings::Passes;
use crate::target::{flat_pointer, is_kernel};

/// An indirect call is tested against at most this many functions. Beyond that it goes to a thunk.
const MAX_INDIRECT_CALLEES: usize = 64;

#[derive(Default)]
pub(in crate::passes) struct Threading {
    /// From each thunk to the function that now has its body.
    bodies: HashMap<Value, Body>,
    has_parameter: HashSet<Value>,
    pub(in crate::passes) roots: PassedRoots,
}

struct Body {
    function: Value,
    /// The positions of the parameters that come with their roots.
    rooted: Vec<usize>,
}

impl Body {
    fn rooted_among(&self, values: &[Value]) -> Vec<Value> {
        self.rooted.iter().map(|&at| values[at]).collect()
    }
}

impl Threading {
    pub(in crate::passes) fn apply(context: &Context) -> Self {
        let covered = context.covered_functions();
        let candidates: Vec<_> = covered
            .iter()
            .copied()
            .filter(|&f| can_thread(context, f))
            .collect();
        make_indirect_calls_direct(&covered, &candidates);
        let is_called = |function: &Value| {
            function
                .call_sites()
                .iter()
                .any(|call| context.coverage.includes(call.function()))
        };
        let called: Vec<_> = candidates.into_iter().filter(is_called).collect();
        let mut threading = Self::default();
        for thunk in called {
            threading.split(thunk, context.passes.contains(Passes::BOUNDS));
        }
        if threading.bodies.is_empty() {
            return threading;
        }
        for function in covered {
            let body = threading.bodies.get(&function);
            let calls = body
                .map_or(function, |body| body.function)
                .call_instructions();
            calls.into_iter().for_each(|call| threading.widen(call));
        }
        threading
    }

    /// Moves the body to a new function, and leaves a thunk.
    fn split(&mut self, thunk: Value, with_roots: bool) {
        let flat = flat_pointer(thunk.module());
        let rooted = if with_roots {
            passed_roots::wanted_by(thunk)
        } else {
            Vec::new()
        };
        let types = [
            passed_roots::parameter_types(thunk, rooted.len()),
            vec![flat],
        ]
        .concat();
        thunk.forget_effects();
        let function = thunk.move_body_to_wider_function(&types);
        function.set_name(&format!("{}.hipsan", thunk.name()));
        let body = Body { function, rooted };

        let (own, all) = (thunk.parameters(), function.parameters());
        self.roots
            .receive(&body.rooted_among(&all), &all[own.len()..all.len() - 1]);
        let roots = passed_roots::unknown(body.rooted_among(&own), thunk);
        let builder = Builder::at_end(thunk.append_block(), None);
        let call = builder.call(function, &[own, roots, vec![flat.zero()]].concat());
        call.match_convention_of(function);
        builder.ret(Some(call));
        self.has_parameter.insert(function);
        self.bodies.insert(thunk, body);
    }

    /// Makes a call to a thunk go to its body. The record is null until the caller has one.
    fn widen(&mut self, call: Value) {
        let Some((thunk, body)) = call.callee().and_then(|it| self.bodies.get_key_value(&it))
        else {
            return;
        };
        if call.called_type() == thunk.value_type() && !call.is_must_tail() {
            let mut more = self.roots.send(&body.rooted_among(&call.arguments()), call);
            more.push(flat_pointer(thunk.module()).zero());
            call.widen_call(body.function, &more).forget_effects();
        }
    }

    pub(in crate::passes) fn is_thunk(&self, function: Value) -> bool {
        self.bodies.contains_key(&function)
    }

    /// The record that `function`'s caller passes, or null.
    pub(super) fn incoming(&self, function: Value) -> Value {
        let parameter = function
            .parameters()
            .pop()
            .filter(|_| self.has_parameter.contains(&function));
        parameter.unwrap_or(flat_pointer(function.module()).zero())
    }

    /// Whether `instruction` is a call whose last argument is a record.
    pub(super) fn passes_record(&self, instruction: Value) -> bool {
        let callee = instruction.callee();
        callee.is_some_and(|callee| self.has_parameter.contains(&callee))
    }

    /// Call it once the checks are in.
    pub(in crate::passes) fn finish(self) {
        self.roots.undo_disguises();
        for (thunk, body) in self.bodies {
            if thunk.is_local() && thunk.users().is_empty() {
                let name = thunk.name();
                thunk.erase_function();
                body.function.set_name(&name);
            }
        }
    }
}

fn can_thread(context: &Context, function: Value) -> bool {
    let can_report = |&instruction: &Value| {
        !Access::all_of(instruction).is_empty()
            || instruction.is_call() && !instruction.callee().is_some_and(Value::is_intrinsic)
            || instruction.calls("llvm.annotation")
    };
    !is_kernel(function)
        && !function.value_type().is_variadic()
        && (context.is_whole || !function.is_replaceable())
        && !function
            .call_instructions()
            .into_iter()
            .any(Value::is_must_tail)
        && function.memory_instructions().iter().any(can_report)
}

fn make_indirect_calls_direct(callers: &[Value], candidates: &[Value]) {
    let address_taken: Vec<_> = candidates
        .iter()
        .filter(|f| f.has_address_taken())
        .collect();
    if address_taken.is_empty() {
        return;
    }
    for call in callers.iter().flat_map(|caller| caller.call_instructions()) {
        if call.is_indirect_call() && !call.is_must_tail() {
            let fitting = address_taken
                .iter()
                .filter(|callee| callee.value_type() == call.called_type());
            fitting
                .take(MAX_INDIRECT_CALLEES)
                .for_each(|&&callee| call.call_directly_if_equal(callee));
        }
    }
}
