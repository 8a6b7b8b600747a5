//! Leaves the [side table](hipsan_abi::side_table) for the emulator's checks.
//!
//! The program's instructions are classified before the checks go in, and tagged after. What has no
//! class by then is hipsan's own. Fences and the addresses of LDS variables are written down in the
//! back end, by `shim/back_end.cpp`.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use hipsan_abi::info::{ObjectId, Space};
use hipsan_abi::side_table::{
    REQUEST, SHARED_VARIABLE, TAGGED, Tag, UNCHECKED_FUNCTION, mark_unchecked,
};

use super::lane_masks::marker_tag;
use super::openmp;
use crate::analysis::access::Access;
use crate::analysis::call_graph::{Kernel, by_using_function};
use crate::analysis::coverage::Coverage;
use crate::analysis::locals::{loads_of, local_at};
use crate::analysis::location::{best_location, has_line};
use crate::analysis::updates::is_update;
use crate::context::Context;
use crate::ir::{Builder, Module, Opcode, Value};
use crate::settings::{Passes, wants_side_table};
use crate::target::{Target, is_shared_variable};

/// On an instruction of the program, and so on its copies: its tag, as a discriminator.
const CLASS: &str = "hipsan.class";
/// No other instruction gets a tag.
const TAGGABLE: &[Opcode] = {
    use Opcode::*;
    &[
        LLVMLoad,
        LLVMStore,
        LLVMAtomicRMW,
        LLVMAtomicCmpXchg,
        LLVMCall,
        LLVMICmp,
        LLVMBr,
        LLVMAnd,
        LLVMOr,
        LLVMXor,
        LLVMFreeze,
    ]
};
const BARRIER: &str = "llvm.amdgcn.s.barrier";
/// How many values to follow from a load, to see what it is for.
const FOLLOWED_VALUES: usize = 128;
const MAX_TEST_DEPTH: u32 = 16;

/// A module whose instructions have their classes.
pub(crate) struct Classified {
    module: Module,
    checks_bounds: bool,
    /// By symbol. `None` if the module gets no side table.
    shared_variables: Option<HashMap<String, ObjectId>>,
}

pub(crate) fn classify(context: &mut Context) -> Classified {
    let module = context.module;
    let checks_bounds = context.passes.contains(Passes::BOUNDS);
    let is_emulated = context.target == Target::Amdgcn;
    let mut shared = module.variables();
    shared.retain(|&variable| is_emulated && is_shared_variable(variable));
    // The checks' code has these numbers in it, so they are the same with no table.
    let number = |variable: Value| {
        (
            variable.name(),
            context.info.object_in(Space::Shared, variable),
        )
    };
    let numbers = shared.into_iter().map(number).collect();
    if !is_emulated || !wants_side_table() {
        return Classified {
            module,
            checks_bounds,
            shared_variables: None,
        };
    }
    for function in module.definitions() {
        let instructions = function.instructions_of(TAGGABLE);
        let swaps = instructions.iter().any(|i| i.is(Opcode::LLVMAtomicCmpXchg));
        for instruction in instructions {
            if let Some(tag) = class_of(instruction, swaps) {
                let number = module.i32(tag.to_discriminator());
                instruction.set_metadata(CLASS, &[number.as_metadata()]);
            }
        }
    }
    Classified {
        module,
        checks_bounds,
        shared_variables: Some(numbers),
    }
}

/// Gives one access that stands for several the class that says the most.
pub(crate) fn pass_class_on(parts: &[Value], whole: Value) {
    let plain = whole.function().module().i32(Tag::Plain.to_discriminator());
    let classes = parts.iter().filter_map(|it| it.metadata(CLASS)?.pop());
    if let Some(class) = classes.max_by_key(|&it| it != plain) {
        whole.set_metadata(CLASS, &[class.as_metadata()]);
    }
}

/// `swaps` says whether the function has a compare-and-swap.
fn class_of(instruction: Value, swaps: bool) -> Option<Tag> {
    use Opcode::*;
    let decides = |_, user: Value| matches!(user.opcode(), Some(LLVMBr | LLVMSwitch | LLVMRet));
    let is_expected = |value, user: Value| user.is(LLVMAtomicCmpXchg) && user.operand(1) == value;
    Some(match instruction.opcode()? {
        LLVMAtomicRMW | LLVMAtomicCmpXchg if is_narrow(instruction) => Tag::NarrowAtomic,
        LLVMAtomicRMW | LLVMAtomicCmpXchg => Tag::Atomic,
        LLVMLoad | LLVMStore if instruction.is_atomic() => Tag::Atomic,
        LLVMLoad | LLVMStore if openmp::is_of_runtime(instruction) => Tag::Atomic,
        LLVMLoad if instruction.is_volatile() && reaches(instruction, decides) => Tag::Atomic,
        LLVMLoad if swaps && reaches(instruction, is_expected) => Tag::Atomic,
        LLVMStore if instruction.is_volatile() && is_update(instruction) => Tag::VolatileUpdate,
        LLVMLoad | LLVMStore if instruction.is_volatile() => Tag::Volatile,
        LLVMStore if local_at(instruction.operand(1)).is_some() => Tag::Local,
        LLVMStore if !has_line(instruction) => Tag::Merged,
        LLVMStore if is_update(instruction) => Tag::Update,
        LLVMLoad | LLVMStore => Tag::Plain,
        _ if is_comparison(instruction) => Tag::Plain,
        LLVMCall if instruction.is_memory_intrinsic() => Tag::Plain,
        // Libraries write in assembly the atomics that LLVM lacks, such as those of 128 bits.
        LLVMCall if instruction.is_inline_assembly() => {
            marker_tag(instruction).unwrap_or(Tag::Atomic)
        }
        _ => return None,
    })
}

fn is_narrow(update: Value) -> bool {
    update
        .function()
        .module()
        .stored_size_of(update.operand(1).ty())
        < 4
}

fn is_comparison(instruction: Value) -> bool {
    let across_lanes = ["llvm.amdgcn.icmp", "llvm.amdgcn.ballot"];
    instruction.is(Opcode::LLVMICmp) || across_lanes.iter().any(|name| instruction.calls(name))
}

/// Whether something computed from `load`, and not used as an address, has a user that passes `test`.
fn reaches(load: Value, test: impl Fn(Value, Value) -> bool) -> bool {
    use Opcode::*;
    let (mut found, mut seen) = (vec![load], HashSet::from([load]));
    let mut next = 0;
    while let Some(&value) = found.get(next).filter(|_| next < FOLLOWED_VALUES) {
        next += 1;
        for user in value.users() {
            if test(value, user) {
                return true;
            }
            let results = match user.opcode() {
                Some(LLVMStore) if user.operand(0) == value => {
                    local_at(user.operand(1)).map(loads_of).unwrap_or_default()
                }
                Some(LLVMStore | LLVMLoad | LLVMGetElementPtr) => Vec::new(),
                Some(LLVMAtomicRMW | LLVMAtomicCmpXchg) => Vec::new(),
                _ => vec![user],
            };
            found.extend(results.into_iter().filter(|&result| seen.insert(result)));
        }
    }
    false
}

impl Classified {
    /// Comes after the checks are in, and before device-lib is.
    pub(crate) fn tag_instructions(&self) {
        if self.shared_variables.is_none() {
            return;
        }
        let coverage = Coverage::of_checked_sources(self.module);
        for function in self.module.definitions() {
            function.add_attribute(TAGGED);
            function.declare_moved_variables();
            let instructions = function.instructions_of(TAGGABLE);
            let mut tests = OwnTests::default();
            for &instruction in &instructions {
                let tag = final_tag(instruction, &mut tests);
                let discriminator = match self.checks_bounds && is_unchecked(instruction, &coverage)
                {
                    true => Some(mark_unchecked(tag)),
                    false => tag.map(Tag::to_discriminator),
                };
                if let Some(discriminator) = discriminator
                    && let Some(location) = best_location(instruction)
                {
                    instruction.set_location(location, discriminator);
                }
            }
            for instruction in instructions {
                instruction.remove_metadata(CLASS);
            }
            if self.checks_bounds && coverage.has_missed(function) {
                let request = format!("{REQUEST}{UNCHECKED_FUNCTION}");
                Builder::before(function.entry().terminator()).comment(&request, &[]);
            }
        }
    }

    /// Comes last, so that it keeps no variable alive.
    pub(crate) fn list_shared_variables(self) {
        if let Some(numbers) = &self.shared_variables {
            request_addresses(self.module, numbers);
        }
    }
}

/// Whether checked code may reach global memory here with no check before, and has not asked for that.
fn is_unchecked(instruction: Value, coverage: &Coverage) -> bool {
    let accesses = Access::all_of(instruction);
    let is_beyond_passes = match accesses.is_empty() {
        true => is_opaque_access(instruction),
        false => accesses
            .iter()
            .any(|it| !Target::Amdgcn.can_check(it.pointer())),
    };
    is_beyond_passes
        && coverage.includes(instruction.function())
        && coverage.includes_access(instruction)
}

/// The program's own assembly, or an intrinsic that moves data.
fn is_opaque_access(instruction: Value) -> bool {
    let name = instruction.callee().map(Value::name).unwrap_or_default();
    let moves_data = name.strip_prefix("llvm.amdgcn.").is_some_and(|name| {
        let mut words = name.split('.');
        words.any(|word| matches!(word, "load" | "store" | "atomic"))
    });
    moves_data
        || instruction.is_call()
            && instruction.is_inline_assembly()
            && instruction.metadata(CLASS).is_some()
            && marker_tag(instruction).is_none()
}

fn final_tag(instruction: Value, tests: &mut OwnTests) -> Option<Tag> {
    if let Some(class) = instruction.metadata(CLASS) {
        let tag = Tag::from_discriminator(class.first()?.as_integer()? as u32);
        // Only one that has no row of its own could be taken for hipsan's.
        return tag
            .filter(|_| !is_comparison(instruction) || instruction.debug_location().is_none());
    }
    if tests.include(instruction, MAX_TEST_DEPTH)
        || instruction.metadata("invariant.load").is_some()
    {
        return Some(Tag::Own);
    }
    let is_real_call = instruction.is_call() && !instruction.calls("llvm.");
    if is_real_call || instruction.calls(BARRIER) {
        return site_number(instruction).map(Tag::Site);
    }
    class_of(instruction, false).filter(|tag| matches!(tag, Tag::Atomic | Tag::NarrowAtomic))
}

/// hipsan's comparisons, and what only combines or branches on those. The back end gives a comparison
/// that it inverts the location of its user.
#[derive(Default)]
struct OwnTests(HashSet<Value>);

impl OwnTests {
    fn include(&mut self, value: Value, depth: u32) -> bool {
        use Opcode::*;
        if self.0.contains(&value) {
            return true;
        }
        let mut is_own = |operand: Value| depth > 0 && self.include(operand, depth - 1);
        let is_included = match value.opcode().filter(|_| value.is_instruction()) {
            Some(_) if is_comparison(value) => value.metadata(CLASS).is_none(),
            Some(LLVMBr) => value.operands().len() == 3 && is_own(value.operand(0)),
            Some(LLVMAnd | LLVMOr | LLVMXor | LLVMFreeze) => value
                .operands()
                .into_iter()
                .all(|operand| operand.is_constant() || is_own(operand)),
            Some(LLVMCall) => value.calls("llvm.expect") && is_own(value.operand(0)),
            _ => false,
        };
        is_included && self.0.insert(value)
    }
}

/// The same for the same place in the source, however it was copied.
fn site_number(instruction: Value) -> Option<u32> {
    let mut hasher = DefaultHasher::new();
    let innermost = instruction.debug_location()?;
    for location in std::iter::successors(Some(innermost), |inner| inner.inlined_at()) {
        (location.line(), location.column()).hash(&mut hasher);
    }
    Some(hasher.finish() as u32)
}

/// Only the back end knows where LDS variables lie, so each kernel asks it about those that it reaches.
fn request_addresses(module: Module, numbers: &HashMap<String, ObjectId>) {
    let mut variables = module.variables();
    variables.retain(|&variable| is_shared_variable(variable));
    let by_function = by_using_function(&variables);
    let places: HashMap<_, _> = variables.into_iter().zip(0..).collect();
    for kernel in Kernel::all_in(module) {
        let mut used = kernel.gather(&by_function);
        used.sort_by_key(|variable| places[variable]);
        let builder = Builder::before(kernel.function.entry().terminator());
        for variable in used {
            if let Some(ObjectId(number)) = numbers.get(&variable.name()) {
                let size = module.size_of(variable.value_type());
                let text = format!("{REQUEST}{SHARED_VARIABLE} {number} {size}");
                builder.comment(&text, (size > 0).then_some(variable).as_slice());
            }
        }
    }
}
