//! Finds runs of accesses in a block whose addresses can all be computed before the first.

use std::collections::{HashMap, HashSet};

use super::{Group, Version, can_copy, join};
use crate::analysis::pointer::Address;
use crate::ir::{Block, Builder, Opcode, Value};
use crate::passes::bounds::plan::Check;

/// Each probe keeps its index in a register until the access that uses it.
const MAX_PROBES: usize = 8;
const MAX_HOISTING_DEPTH: u32 = 8;

struct Run {
    accesses: Vec<Value>,
    /// The instructions from the first access on.
    inside: HashSet<Value>,
    /// By their addresses without the constant.
    groups: Vec<Group<Address>>,
}

pub(super) fn find(block: Block, candidates: &HashMap<Value, &Check>) -> Vec<Version> {
    let mut runs = Vec::<Run>::new();
    let mut is_open = false;
    for instruction in block.instructions() {
        is_open &= can_copy(instruction);
        if let Some(check) = candidates.get(&instruction)
            && !(is_open && runs.last_mut().is_some_and(|run| run.extend(check)))
        {
            let mut run = Run {
                accesses: Vec::new(),
                inside: HashSet::new(),
                groups: Vec::new(),
            };
            is_open = run.extend(check);
            runs.push(run);
        }
        if let Some(run) = runs.last_mut().filter(|_| is_open) {
            run.inside.insert(instruction);
        }
    }
    // Copying a region changes the operands of what follows it, so all probes are emitted first.
    runs.into_iter().filter_map(Run::into_version).collect()
}

impl Run {
    /// Adds the access if it can, and moves what its address needs before the run.
    fn extend(&mut self, check: &Check) -> bool {
        let address = &check.address;
        let key = Address {
            constant: 0,
            ..address.clone()
        };
        let inputs = || {
            address
                .terms
                .iter()
                .map(|term| term.0)
                .chain([address.anchor])
        };
        let has_room =
            self.groups.len() < MAX_PROBES || self.groups.iter().any(|group| group.key == key);
        if !has_room || !inputs().all(|input| self.can_hoist(input, MAX_HOISTING_DEPTH)) {
            return false;
        }
        inputs().for_each(|input| self.hoist(input));
        join(&mut self.groups, key, check.access, address.constant);
        self.accesses.push(check.access.instruction);
        true
    }

    fn can_hoist(&self, value: Value, depth: u32) -> bool {
        use Opcode::*;
        if !self.inside.contains(&value) {
            return true;
        }
        let is_harmless = matches!(
            value.opcode(),
            Some(
                LLVMAdd
                    | LLVMSub
                    | LLVMMul
                    | LLVMShl
                    | LLVMLShr
                    | LLVMAShr
                    | LLVMAnd
                    | LLVMOr
                    | LLVMXor
            ) | Some(LLVMSExt | LLVMZExt | LLVMTrunc | LLVMICmp | LLVMSelect | LLVMGetElementPtr)
        ) || ["llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax."]
            .iter()
            .any(|name| value.calls(name));
        is_harmless
            && depth > 0
            && value
                .operands()
                .into_iter()
                .all(|operand| self.can_hoist(operand, depth - 1))
    }

    fn hoist(&mut self, value: Value) {
        if self.inside.remove(&value) {
            value
                .operands()
                .into_iter()
                .for_each(|operand| self.hoist(operand));
            value.move_before(self.accesses[0]);
        }
    }

    fn into_version(self) -> Option<Version> {
        let (&first, &last) = self.accesses.first().zip(self.accesses.last())?;
        let builder = Builder::before(first);
        let nothing = builder.module.i64(0);
        let probes = self
            .groups
            .iter()
            .map(|group| group.probe(&builder, group.key.anchor, &group.key.terms, nothing));
        let is_safe = probes.reduce(|all, probe| builder.and(all, probe))?;
        let before = first.block();
        let region = first.split_block_here();
        last.next().split_block_here();
        Some(Version {
            before,
            blocks: vec![region],
            is_safe,
            covered: self.accesses,
        })
    }
}
