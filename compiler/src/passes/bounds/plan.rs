//! Decides which of a function's accesses need a check, how each gets its bounds, and which
//! variables must be listed in the frame record for that.

use std::collections::{HashMap, HashSet};

use hipsan_abi::access::{AccessEntry, Alignment};
use hipsan_abi::info::{Action, SiteId, Space};

use crate::analysis::access::Access;
use crate::analysis::coverage::ALREADY_CHECKED;
use crate::analysis::pointer::{Address, escapes};
use crate::analysis::provenance::{Provenance, Tracer};
use crate::analysis::root::{Root, Variable, is_global_memory};
use crate::analysis::scope::{LIFETIME_END, LIFETIME_START, Order, markers};
use crate::context::Context;
use crate::ir::{Block, Module, Opcode, Ranges, Value};
use crate::passes::gc_roots;
use crate::settings::Passes;

/// A record counts its objects in 16 bits, and a kernel's adds LDS variables to these.
const MAX_LISTED: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Mode {
    /// Every root is a variable, whose bounds the compiler knows.
    Known,
    /// Bounds are looked up where each root is defined.
    AtRoot,
    /// Bounds are looked up at the access, because the object may have died since.
    AtAccess,
}

pub(super) struct Check {
    pub(super) access: Access,
    pub(super) address: Address,
    pub(super) provenance: Provenance,
    pub(super) mode: Mode,
    /// The least alignment of the roots, if all are variables; else one.
    pub(super) root_alignment: u64,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// In the order of the function's instructions.
    pub(super) checks: Vec<Check>,
    /// The branches that choose between code with checks and a copy without.
    pub(super) forks: Vec<Value>,
    /// The headers of the loops that keep their checks, beside such a copy.
    pub(super) slow_loops: Vec<Block>,
    /// The allocas that something may look up.
    pub(in crate::passes) listed: Vec<Value>,
    /// Something may look up a stack object that cannot be listed.
    pub(in crate::passes) has_unlisted: bool,
    /// The LDS variables that are looked up though their addresses do not escape.
    pub(in crate::passes) looked_up_shared: Vec<Value>,
    /// Some lookup may be for a stack or LDS object.
    pub(in crate::passes) looks_up_local_memory: bool,
}

impl Plan {
    /// `beside_free` says that the function runs in a kernel that frees memory, on any thread.
    pub(in crate::passes) fn new(context: &Context, function: Value, beside_free: bool) -> Self {
        let mut plan = Self::default();
        if !context.passes.intersects(Passes::BOUNDS | Passes::STACK) {
            return plan;
        }
        let accesses = function
            .memory_instructions()
            .into_iter()
            .flat_map(Access::all_of);
        let mut tracer = Tracer::new(context.module);
        plan.checks = accesses
            .filter_map(|access| Check::new(context, &mut tracer, access))
            .collect();
        let order = Order::of(function);
        plan.look_up_after_scope(&order);
        let range = |index| context.module.signed_range(index);
        plan.checks.retain(|check| !check.is_safe_given(range));
        plan.list_variables(context, function);

        let scope_ends: Vec<_> = plan
            .listed
            .iter()
            .flat_map(|&a| markers(a, LIFETIME_END))
            .collect();
        let after_scope_end =
            order.reached(&scope_ends, &[], &plan.instructions().collect::<Vec<_>>());
        for check in plan
            .checks
            .iter_mut()
            .filter(|check| check.mode != Mode::Known)
        {
            let roots = check.provenance.roots.iter().copied();
            let local = Vec::from_iter(roots.filter(|&it| !is_global_memory(context.module, it)));
            plan.looks_up_local_memory |= !local.is_empty();
            // The scope of a variable among the roots has been seen to.
            let may_have_ended = local
                .iter()
                .any(|&it| Variable::at(context.module, it).is_none())
                && after_scope_end.contains(&check.access.instruction);
            if beside_free || may_have_ended {
                check.mode = Mode::AtAccess;
            }
        }
        plan
    }

    /// Drops the checks that the program's own branches and loops make needless.
    pub(super) fn drop_implied(&mut self, context: &Context, function: Value) {
        let ranges = Ranges::of(function);
        let is_implied = |check: &Check| {
            check.is_safe_given(|index| {
                let (least, most) = context.module.signed_range(index);
                let (least_here, most_here) = ranges.signed(index, check.access.instruction);
                (least.max(least_here), most.min(most_here))
            })
        };
        for checks in self.by_instruction().filter(|it| it.iter().all(is_implied)) {
            (checks[0].access.instruction).set_metadata(ALREADY_CHECKED, &[]);
        }
        let is_left = |check: &Check| check.access.instruction.metadata(ALREADY_CHECKED).is_none();
        self.checks.retain(is_left);
    }

    pub(in crate::passes) fn instructions(&self) -> impl Iterator<Item = Value> {
        self.checks.iter().map(|check| check.access.instruction)
    }

    pub(super) fn by_instruction(&self) -> impl Iterator<Item = &[Check]> {
        self.checks
            .chunk_by(|a, b| a.access.instruction == b.access.instruction)
    }

    /// Finds the accesses that may come after the lifetime of their alloca.
    fn look_up_after_scope(&mut self, order: &Order) {
        let mut by_alloca = HashMap::<Value, Vec<usize>>::new();
        for (index, check) in self.checks.iter().enumerate() {
            for &root in check
                .provenance
                .roots
                .iter()
                .filter(|root| root.is(Opcode::LLVMAlloca))
            {
                by_alloca.entry(root).or_default().push(index);
            }
        }
        for (alloca, checks) in by_alloca {
            let [starts, ends] = [LIFETIME_START, LIFETIME_END].map(|name| markers(alloca, name));
            let accesses: Vec<_> = checks
                .iter()
                .map(|&at| self.checks[at].access.instruction)
                .collect();
            let late = order.reached(&ends, &starts, &accesses);
            for (index, _) in checks
                .into_iter()
                .zip(accesses)
                .filter(|(_, access)| late.contains(access))
            {
                self.checks[index].mode = Mode::AtAccess;
            }
        }
    }

    fn list_variables(&mut self, context: &Context, function: Value) {
        let mut looked_up = HashSet::new();
        for check in self.checks.iter().filter(|check| check.mode != Mode::Known) {
            for &root in check
                .provenance
                .roots
                .iter()
                .filter(|&&root| looked_up.insert(root))
            {
                if Variable::at(context.module, root)
                    .is_some_and(|found| found.space == Space::Shared)
                {
                    self.looked_up_shared.push(root);
                }
            }
        }
        let allocas = function.instructions_of(&[Opcode::LLVMAlloca]);
        let copied = |argument: &Value| argument.argument_type_attribute("byval").is_some();
        for root in allocas
            .into_iter()
            .chain(function.parameters().into_iter().filter(copied))
        {
            if !looked_up.contains(&root) && escapes(root).next().is_none() {
                continue;
            }
            let can_list = root.is_instruction()
                && context.passes.contains(Passes::STACK)
                && Variable::at(context.module, root).is_some()
                && !gc_roots::is_root(root)
                && self.listed.len() < MAX_LISTED;
            if can_list {
                self.listed.push(root);
            } else {
                self.has_unlisted = true;
            }
        }
    }
}

impl Check {
    fn new(context: &Context, tracer: &mut Tracer, access: Access) -> Option<Self> {
        let Context {
            module,
            target,
            passes,
            ..
        } = *context;
        let wanted = target.can_check(access.pointer()) && access.fixed_length() != Some(0);
        if !wanted || !(access.is_probe() || context.coverage.includes_access(access.instruction)) {
            return None;
        }
        let address = Address::of(module, access.pointer());
        let provenance = tracer.provenance(&address);
        let (mut mode, mut root_alignment) = (Mode::Known, u64::MAX);
        for &root in &provenance.roots {
            match Root::classify(module, target, passes, root) {
                Root::Exempt => return None,
                Root::Pointer => (mode, root_alignment) = (Mode::AtRoot, 1),
                Root::Variable(variable) => root_alignment = root_alignment.min(variable.alignment),
            }
        }
        let has_roots = !provenance.roots.is_empty();
        has_roots.then_some(Self {
            access,
            address,
            provenance,
            mode,
            root_alignment,
        })
    }

    /// Whether its verdict needs the frame for more than a call stack: to find an object on the stack
    /// or in LDS, or to be told that the root is a variable.
    pub(super) fn needs_frame(&self, module: Module) -> bool {
        let is_allocation =
            |&root: &Value| is_global_memory(module, root) && Variable::at(module, root).is_none();
        self.mode != Mode::Known && !self.provenance.roots.iter().all(is_allocation)
    }

    /// The alignment whose lack is always an error.
    pub(super) fn required_alignment(&self, context: &Context) -> u64 {
        match self.access.action {
            Action::Atomic => self.access.alignment,
            _ => context.target.required_alignment(self.access.alignment),
        }
    }

    pub(super) fn alignment(&self, context: &Context) -> Alignment {
        let required = self.required_alignment(context);
        Alignment::new(required as u32, self.access.alignment as u32)
    }

    /// The access as device-lib sees it, `offset` bytes after the address that it is given.
    pub(super) fn describe(&self, context: &Context, site: SiteId, offset: u32) -> AccessEntry {
        AccessEntry {
            site: site.0,
            offset,
            length: self.access.fixed_length().unwrap_or(0) as u32,
            alignment: self.alignment(context),
        }
    }

    /// Whether the distance from the root is a multiple of the declared alignment.
    pub(super) fn is_aligned_from_root(&self) -> bool {
        self.provenance.trailing_zeros >= self.access.alignment.trailing_zeros()
    }

    /// Whether the access is aligned if its distance from the root is. The back end is free to
    /// align a stack object further than it is declared, so a lack there proves nothing.
    pub(super) fn has_aligned_root(&self) -> bool {
        let on_stack = |root: &Value| root.is(Opcode::LLVMAlloca) || root.is_argument();
        self.root_alignment >= self.access.alignment
            || self.mode == Mode::Known && self.provenance.roots.iter().all(on_stack)
    }

    /// `range` gives the least and the greatest value of an index.
    fn is_safe_given(&self, range: impl Fn(Value) -> (i64, i64)) -> bool {
        let inside = self.provenance.inside.clone();
        let (Some(inside), Some(length)) = (inside, self.access.fixed_length()) else {
            return false;
        };
        self.mode == Mode::Known
            && self.address.is_within_given(range, length, inside)
            && self.is_aligned_from_root()
            && self.has_aligned_root()
    }
}
