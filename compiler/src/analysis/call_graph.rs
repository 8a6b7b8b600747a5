//! Which functions each kernel can reach.

use std::collections::{HashMap, HashSet};

use crate::ir::{Module, Value};
use crate::target::is_kernel;

pub(crate) struct Kernel {
    pub(crate) function: Value,
    /// Itself and declarations included, but no intrinsics, in a fixed order.
    pub(crate) reached: Vec<Value>,
}

/// The variables that belong to each function in some way.
pub(crate) type VariablesByFunction = HashMap<Value, Vec<Value>>;

impl Kernel {
    /// An indirect call is taken to reach every function whose address is taken.
    pub(crate) fn all_in(module: Module) -> Vec<Self> {
        let definitions = module.definitions();
        let mut indirect = definitions.clone();
        indirect.retain(|&function| !is_kernel(function) && function.has_address_taken());
        let calls = Calls::by_caller(module, !indirect.is_empty());
        let kernels = definitions.into_iter().filter(|&each| is_kernel(each));
        kernels
            .map(|function| Self {
                function,
                reached: reachable(function, &calls, &indirect),
            })
            .collect()
    }

    /// The variables of all functions that it reaches, each once.
    pub(crate) fn gather(&self, variables: &VariablesByFunction) -> Vec<Value> {
        let of_functions = self.reached.iter().filter_map(|each| variables.get(each));
        let mut seen = HashSet::new();
        let all = of_functions.flatten().copied();
        all.filter(|&variable| seen.insert(variable)).collect()
    }
}

/// Lists each variable under the functions whose instructions use it, in constants too.
pub(crate) fn by_using_function(variables: &[Value]) -> VariablesByFunction {
    let mut found = VariablesByFunction::new();
    for &variable in variables {
        for function in functions_using(variable.users()) {
            found.entry(function).or_default().push(variable);
        }
    }
    found
}

/// The function of each of these instructions, and of each instruction that uses one of these constants.
pub(crate) fn functions_using(mut users: Vec<Value>) -> Vec<Value> {
    let mut functions = Vec::new();
    while let Some(user) = users.pop() {
        if user.is_instruction() {
            functions.push(user.function());
        } else if !user.is_variable() {
            users.extend(user.users());
        }
    }
    functions
}

#[derive(Default)]
struct Calls {
    callees: Vec<Value>,
    has_indirect: bool,
}

impl Calls {
    /// Only the search for indirect calls has to go through all code.
    fn by_caller(module: Module, with_indirect: bool) -> HashMap<Value, Self> {
        let mut calls = HashMap::<Value, Self>::new();
        for callee in module
            .functions()
            .into_iter()
            .filter(|it| !it.is_intrinsic())
        {
            for call in callee.call_sites() {
                calls
                    .entry(call.function())
                    .or_default()
                    .callees
                    .push(callee);
            }
            if with_indirect
                && callee
                    .call_instructions()
                    .into_iter()
                    .any(Value::is_indirect_call)
            {
                calls.entry(callee).or_default().has_indirect = true;
            }
        }
        calls
    }
}

fn reachable(from: Value, calls: &HashMap<Value, Calls>, mut indirect: &[Value]) -> Vec<Value> {
    let (mut found, mut seen) = (vec![from], HashSet::from([from]));
    let mut next = 0;
    while let Some(function) = found.get(next) {
        if let Some(calls) = calls.get(function) {
            found.extend(calls.callees.iter().filter(|&&callee| seen.insert(callee)));
            if calls.has_indirect {
                let callees = std::mem::take(&mut indirect).iter();
                found.extend(callees.filter(|&&callee| seen.insert(callee)));
            }
        }
        next += 1;
    }
    found
}
