//! Which functions each kernel can reach.

use std::collections::{HashMap, HashSet};

use crate::ir::{Module, Value};
use crate::target::is_kernel;

pub(crate) struct CallGraph {
    callees: HashMap<Value, Vec<Value>>,
    kernels: Vec<Value>,
}

impl CallGraph {
    /// An indirect call is taken to reach every function whose address is taken.
    pub(crate) fn of(module: Module) -> Self {
        let (kernels, functions): (Vec<_>, Vec<_>) = module
            .definitions()
            .into_iter()
            .partition(|&function| is_kernel(function));
        let indirect: Vec<_> = functions
            .iter()
            .copied()
            .filter(|f| f.has_address_taken())
            .collect();
        let callees_of = |&function: &Value| {
            let instructions = function.instructions();
            let mut callees: Vec<_> = instructions
                .iter()
                .filter_map(|call| call.callee())
                .collect();
            if instructions.iter().any(|call| call.is_indirect_call()) {
                callees.extend(&indirect);
            }
            (function, callees)
        };
        Self {
            callees: kernels.iter().chain(&functions).map(callees_of).collect(),
            kernels,
        }
    }

    /// Each kernel with all that it reaches, itself and declarations included, in a fixed order.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = (Value, Vec<Value>)> {
        self.kernels
            .iter()
            .map(|&kernel| (kernel, self.reachable(kernel)))
    }

    fn reachable(&self, from: Value) -> Vec<Value> {
        let (mut found, mut seen) = (vec![from], HashSet::from([from]));
        let mut next = 0;
        while let Some(function) = found.get(next) {
            let callees = self.callees.get(function).into_iter().flatten();
            found.extend(callees.filter(|&&callee| seen.insert(callee)));
            next += 1;
        }
        found
    }
}
