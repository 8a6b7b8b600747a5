//! The memory accesses that an instruction makes.

use hipsan_abi::info::Action;

use crate::analysis::probe::Probe;
use crate::ir::{Opcode, Value};
use crate::target::space;

/// On an access of a vector that needs no more alignment than its elements.
pub(crate) const ALIGNED_AS_ELEMENT: &str = "hipsan.elements";
/// No instruction needs more, whatever its type declares.
const MAX_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub(crate) instruction: Value,
    /// Which operand is the address.
    pub(crate) operand: usize,
    /// In bytes: an integer, which is constant except for memory intrinsics and probes.
    pub(crate) length: Value,
    pub(crate) alignment: u64,
    pub(crate) action: Action,
}

impl Access {
    /// None, one, or for a copy the read and then the write.
    pub(crate) fn all_of(instruction: Value) -> Vec<Self> {
        if instruction.is_memory_intrinsic() {
            let length = instruction.operand(2);
            let bytes = |operand, action| Self {
                instruction,
                operand,
                length,
                alignment: 1,
                action,
            };
            let source = instruction
                .operand(1)
                .ty()
                .is_pointer()
                .then(|| bytes(1, Action::Read));
            return source
                .into_iter()
                .chain([bytes(0, Action::Write)])
                .collect();
        }
        if let Some(probe) = Probe::of(instruction) {
            let (length, alignment) = (
                instruction.operand(1),
                instruction.operand(2).as_integer().unwrap_or(1) as u64,
            );
            return vec![Self {
                instruction,
                operand: 0,
                length,
                alignment,
                action: probe.action(instruction),
            }];
        }
        Self::typed(instruction).into_iter().collect()
    }

    /// Whether the two can change places.
    pub(crate) fn commutes_with(self, other: Self) -> bool {
        let is_plain = |it: Self| {
            let it = it.instruction;
            (it.is(Opcode::LLVMLoad) || it.is(Opcode::LLVMStore))
                && !it.is_atomic()
                && !it.is_volatile()
        };
        let is_load = |it: Self| it.instruction.is(Opcode::LLVMLoad);
        let spaces = [self, other].map(|it| it.pointer().address_space().unwrap_or(space::FLAT));
        let are_apart = spaces[0] != spaces[1]
            && !spaces.contains(&space::FLAT)
            && spaces
                .iter()
                .any(|it| [space::SHARED, space::PRIVATE].contains(it));
        is_plain(self) && is_plain(other) && (are_apart || is_load(self) && is_load(other))
    }

    fn typed(instruction: Value) -> Option<Self> {
        let plain = |action| {
            if instruction.is_atomic() {
                Action::Atomic
            } else {
                action
            }
        };
        let (operand, ty, action) = match instruction.opcode()? {
            Opcode::LLVMLoad => (0, instruction.ty(), plain(Action::Read)),
            Opcode::LLVMStore => (1, instruction.operand(0).ty(), plain(Action::Write)),
            Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => {
                (0, instruction.operand(1).ty(), Action::Atomic)
            }
            Opcode::LLVMCall if is_atomic_intrinsic(instruction) => {
                (0, instruction.operand(1).ty(), Action::Atomic)
            }
            _ => return None,
        };
        let module = instruction.function().module();
        let size = ty.has_fixed_size().then(|| module.stored_size_of(ty))?;
        let alignment = match action {
            Action::Atomic => size.next_power_of_two(),
            _ if ty != ty.scalar() && instruction.metadata(ALIGNED_AS_ELEMENT).is_some() => {
                module.stored_size_of(ty.scalar())
            }
            // Any more is what the optimiser has worked out, not what the access needs.
            _ => instruction.alignment().min(size.next_power_of_two()),
        };
        let (length, alignment) = (module.i64(size), alignment.min(MAX_ALIGNMENT));
        Some(Self {
            instruction,
            operand,
            length,
            alignment,
            action,
        })
    }

    pub(crate) fn is_probe(&self) -> bool {
        Probe::of(self.instruction).is_some()
    }

    pub(crate) fn pointer(&self) -> Value {
        self.instruction.operand(self.operand)
    }

    /// The length, if it is constant and of a size that any object could have.
    pub(crate) fn fixed_length(&self) -> Option<u64> {
        self.length
            .as_integer()
            .and_then(|length| u32::try_from(length).ok())
            .map(u64::from)
    }
}

/// The atomics that `atomicrmw` cannot express: they take the address and then the value.
fn is_atomic_intrinsic(call: Value) -> bool {
    let prefixes = [
        "llvm.amdgcn.global.atomic.",
        "llvm.amdgcn.flat.atomic.",
        "llvm.nvvm.atomic.",
    ];
    prefixes.iter().any(|prefix| call.calls(prefix)) && call.operand(0).ty().is_pointer()
}
