//! The GPUs that we compile for, and the facts in which they differ. `code` has the instructions in
//! which they do.

mod code;

pub(crate) use self::code::is_dynamic_lds_size;
use crate::ir::{Module, Type, Value};
use crate::settings::Passes;

/// The address spaces. amdgcn and nvptx64 number them alike.
pub(crate) mod space {
    pub(crate) const FLAT: u32 = 0;
    pub(crate) const GLOBAL: u32 = 1;
    pub(crate) const SHARED: u32 = 3;
    pub(crate) const CONSTANT: u32 = 4;
    pub(crate) const PRIVATE: u32 = 5;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Amdgcn,
    Nvptx,
    /// Not a GPU of ours. Only the stack pass applies.
    Other,
}

impl Target {
    pub(crate) fn of(module: Module) -> Self {
        match module.triple().split('-').next() {
            Some("amdgcn") => Self::Amdgcn,
            Some("nvptx64") => Self::Nvptx,
            _ => Self::Other,
        }
    }

    pub(crate) fn accepts(self, module: Module, passes: Passes) -> Result<(), String> {
        let triple = module.triple();
        match self {
            Self::Other if !Passes::STACK.contains(passes) => Err(format!(
                "the module's target is `{triple}`, and every pass but `stack` needs amdgcn or nvptx64"
            )),
            Self::Nvptx if passes.lower_lds() => Err(format!(
                "shared memory cannot be moved to the heap on `{triple}`; it is checked in place"
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn device_lib(self) -> &'static [u8] {
        match self {
            Self::Amdgcn => include_bytes!(concat!(env!("OUT_DIR"), "/amdgcn-amd-amdhsa.bc")),
            Self::Nvptx => include_bytes!(concat!(env!("OUT_DIR"), "/nvptx64-nvidia-cuda.bc")),
            Self::Other => &[],
        }
    }

    /// Whether `pointer` is an address that has a flat equivalent. Buffer resources have none.
    pub(crate) fn can_check(self, pointer: Value) -> bool {
        use space::{CONSTANT, FLAT, GLOBAL, PRIVATE, SHARED};
        match pointer.address_space() {
            Some(GLOBAL | SHARED | CONSTANT | PRIVATE) => self != Self::Other,
            space => space == Some(FLAT),
        }
    }

    /// Where variables that we add live.
    pub(crate) fn data_space(self) -> u32 {
        if self == Self::Other {
            space::FLAT
        } else {
            space::GLOBAL
        }
    }

    /// The address space whose invariant loads are the cheapest: scalar ones on amdgcn.
    pub(crate) fn table_space(self) -> u32 {
        if self == Self::Amdgcn {
            space::CONSTANT
        } else {
            self.data_space()
        }
    }

    /// The alignment below which a plain access is an error. AMD GPUs allow unaligned vectors.
    pub(crate) fn required_alignment(self, declared: u64) -> u64 {
        if self == Self::Nvptx {
            declared
        } else {
            declared.min(4)
        }
    }

    /// A red zone must hide behind an alias to keep the symbol's size, and PTX has no such alias.
    pub(crate) fn pads_globals(self) -> bool {
        self == Self::Amdgcn
    }
}

pub(crate) fn is_kernel(function: Value) -> bool {
    const PTX_KERNEL: u32 = 71;
    const AMDGPU_KERNEL: u32 = 91;
    matches!(function.calling_convention(), PTX_KERNEL | AMDGPU_KERNEL)
}

pub(crate) fn flat_pointer(module: Module) -> Type {
    module.pointer(space::FLAT)
}

pub(crate) fn is_shared_variable(value: Value) -> bool {
    value.is_variable() && value.address_space() == Some(space::SHARED)
}

/// Whether `value` is an `extern __shared__` array.
pub(crate) fn is_dynamic_lds(value: Value) -> bool {
    is_shared_variable(value) && value.module().size_of(value.value_type()) == 0
}
