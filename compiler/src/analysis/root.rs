//! What is known at compile time of the object behind a pointer's root.

use hipsan_abi::info::Space;

use crate::analysis::arguments::{is_kernel_argument, place_in_argument};
use crate::analysis::coverage::is_reserved;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, Module, Opcode, Value};
use crate::settings::Passes;
use crate::target::{Target, is_dynamic_lds, is_shared_variable, space};

#[derive(Clone, Copy)]
pub(crate) enum Root {
    /// The root is the start of this variable.
    Variable(Variable),
    /// An argument, a loaded pointer or the like: its object must be looked up.
    Pointer,
    /// Accesses through it are not checked.
    Exempt,
}

#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pub(crate) space: Space,
    /// What carries its name and debug information.
    pub(crate) storage: Value,
    /// `None` for dynamic LDS and for dynamic allocas.
    pub(crate) size: Option<u64>,
    pub(crate) alignment: u64,
}

impl Root {
    pub(crate) fn classify(module: Module, target: Target, passes: Passes, root: Value) -> Self {
        if !target.can_check(root) || root.is_function() || is_launch_data(module, root) {
            return Self::Exempt;
        }
        let (root, needs) = match Variable::at(module, root) {
            Some(variable) if is_exempt(variable.storage) => return Self::Exempt,
            Some(variable) => match variable.space {
                Space::Stack => (Self::Variable(variable), Passes::STACK),
                Space::Shared => (Self::Variable(variable), Passes::BOUNDS | Passes::LDS),
                Space::Global => (Self::Variable(variable), Passes::BOUNDS),
            },
            None if is_exempt(root) => return Self::Exempt,
            None => (Self::Pointer, Passes::BOUNDS),
        };
        if passes.contains(needs) {
            root
        } else {
            Self::Exempt
        }
    }

    pub(crate) fn variable(self) -> Option<Variable> {
        match self {
            Self::Variable(variable) => Some(variable),
            _ => None,
        }
    }
}

impl Variable {
    pub(crate) fn at(module: Module, root: Value) -> Option<Self> {
        let (space, storage, ty) = if root.is(Opcode::LLVMAlloca) {
            (Space::Stack, root, root.allocated_type())
        } else if root.is_argument() {
            let copied = root.argument_type_attribute("byval");
            (
                Space::Stack,
                root,
                copied.or(root.argument_type_attribute("byref"))?,
            )
        } else if is_shared_variable(root) {
            (Space::Shared, root, root.value_type())
        } else if root.is(Opcode::LLVMLoad) {
            let template = managed_template(module, root.operand(0).without_casts())?;
            (Space::Global, template, template.value_type())
        } else if (root.is_variable() || root.is_alias()) && !root.is_declaration() {
            (
                Space::Global,
                Some(root).filter(|root| !root.is_replaceable())?,
                root.value_type(),
            )
        } else {
            return None;
        };
        let element = ty.has_fixed_size().then(|| module.size_of(ty))?;
        let size = match root.is(Opcode::LLVMAlloca) {
            true => root
                .operand(0)
                .as_integer()
                .map(|count| element.saturating_mul(count as u64)),
            false => (!is_dynamic_lds(root)).then_some(element),
        };
        let stated = if storage.is_argument() || storage.is_alias() {
            0
        } else {
            storage.alignment()
        };
        let alignment = if stated == 0 {
            module.alignment_of(ty)
        } else {
            stated
        };
        size.is_none_or(|size| size <= i32::MAX as u64)
            .then_some(Self {
                space,
                storage,
                size,
                alignment,
            })
    }

    /// Emits the size in bytes, as an `i32`.
    pub(crate) fn emit_size(&self, builder: &Builder, target: Target) -> Value {
        let module = builder.module;
        match self.size {
            Some(size) => module.i32(size as u32),
            None if self.space == Space::Shared => target.dynamic_lds_size(builder),
            None => {
                let element = module.size_of(self.storage.allocated_type()) as u32;
                builder.mul(
                    builder.resize(self.storage.operand(0), module.int(32)),
                    module.i32(element),
                )
            }
        }
    }
}

/// clang turns `__managed__ T x` into a pointer `x`, which HIP fills in, and a `T x.managed`.
pub(crate) fn managed_template(module: Module, pointer: Value) -> Option<Value> {
    pointer
        .is_variable()
        .then(|| module.variable(&format!("{}.managed", pointer.name())))?
}

fn is_exempt(root: Value) -> bool {
    // LLVM only indexes its switch tables after testing the range.
    root.is_variable()
        && (root.has_no_address_flag()
            || is_reserved(root)
            || root.name().starts_with("switch.table."))
}

/// The dispatch packet, the hidden arguments and all that they point to belong to the runtime.
fn is_launch_data(module: Module, root: Value) -> bool {
    const MAX_LOADS: usize = 4;
    let source = |value: &Value| match value.opcode()? {
        Opcode::LLVMLoad => Some(Address::of(module, value.operand(0)).anchor),
        Opcode::LLVMIntToPtr => Some(value.operand(0)),
        _ => None,
    };
    let names = [
        "dispatch.ptr",
        "implicitarg.ptr",
        "queue.ptr",
        "kernarg.segment.ptr",
    ];
    let provides = |value: Value| {
        let name = value.callee().map(Value::name).unwrap_or_default();
        name.strip_prefix("llvm.amdgcn.")
            .is_some_and(|name| names.contains(&name))
    };
    std::iter::successors(Some(root), source)
        .take(MAX_LOADS + 1)
        .any(provides)
}

/// Whether `root` certainly leads neither to the stack nor to LDS.
pub(crate) fn is_global_memory(module: Module, root: Value) -> bool {
    match root.address_space() {
        Some(space::GLOBAL | space::CONSTANT) => true,
        Some(space::FLAT) => {
            root.is_constant()
                || is_kernel_argument(module, root)
                || place_in_argument(module, root).is_some()
        }
        _ => false,
    }
}
