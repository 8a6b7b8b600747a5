//! All that differs between the GPUs that we compile for.

use hipsan_abi::info::Action;
use hipsan_abi::symbols;

use crate::analysis::access::Access;
use crate::analysis::pointer::Address;
use crate::ir::{Builder, Module, Opcode, Type, Value};
use crate::settings::Passes;

/// The address spaces. amdgcn and nvptx64 number them alike.
pub(crate) mod space {
    pub(crate) const FLAT: u32 = 0;
    pub(crate) const GLOBAL: u32 = 1;
    pub(crate) const SHARED: u32 = 3;
    pub(crate) const CONSTANT: u32 = 4;
    pub(crate) const PRIVATE: u32 = 5;
}

/// Another name for dynamic LDS, which lowering leaves in place.
const DYNAMIC_LDS: &str = "__hipsan_dynamic_lds";
/// The offset of `group_segment_size` in an HSA dispatch packet.
const PACKET_GROUP_SEGMENT_SIZE: usize = 28;

/// What an amdgcn function can be told that it does not need, and added code may need.
const NEEDED_INPUTS: [&str; 9] = [
    "amdgpu-no-workitem-id-x",
    "amdgpu-no-workitem-id-y",
    "amdgpu-no-workitem-id-z",
    "amdgpu-no-workgroup-id-x",
    "amdgpu-no-workgroup-id-y",
    "amdgpu-no-workgroup-id-z",
    "amdgpu-no-dispatch-ptr",
    "amdgpu-no-flat-scratch-init",
    "amdgpu-no-lds-kernel-id",
];

/// What device-lib never needs, so that no caller has to pass it.
const UNNEEDED_INPUTS: [&str; 12] = [
    "amdgpu-no-queue-ptr",
    "amdgpu-no-dispatch-id",
    "amdgpu-no-implicitarg-ptr",
    "amdgpu-no-lds-kernel-id",
    "amdgpu-no-hostcall-ptr",
    "amdgpu-no-heap-ptr",
    "amdgpu-no-multigrid-sync-arg",
    "amdgpu-no-default-queue",
    "amdgpu-no-completion-action",
    "amdgpu-no-cluster-id-x",
    "amdgpu-no-cluster-id-y",
    "amdgpu-no-cluster-id-z",
];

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

    /// Tells the back end that `value`, an `i64`, is the same in every lane.
    pub(crate) fn uniform(self, builder: &Builder, value: Value) -> Value {
        match self {
            Self::Amdgcn => builder.intrinsic("llvm.amdgcn.readfirstlane", &[value.ty()], &[value]),
            _ => value,
        }
    }

    /// Whether all of `conditions` hold, in all lanes that must take a branch together. Programs for
    /// AMD rely on the lanes of a wave running in step, and a branch that they agree on is cheaper.
    pub(crate) fn in_every_lane(self, builder: &Builder, conditions: &[Value]) -> Value {
        let module = builder.module;
        let always = module.int(1).constant(1);
        let conditions = conditions.iter().copied().filter(|&each| each != always);
        if self != Self::Amdgcn {
            let all = conditions.reduce(|all, each| builder.and(all, each));
            // It may be computed from values that the program itself would not have used.
            return all.map_or(always, |all| builder.freeze(all));
        }
        let function = builder.function();
        function.add_attribute("convergent");
        let features = function.attribute_value("target-features");
        let is_narrow = features.is_some_and(|features| features.contains("+wavefrontsize32"));
        let mask = module.int(if is_narrow { 32 } else { 64 });
        let failing_lanes = |condition: Value| match condition.inverse_predicate() {
            // A ballot of a comparison in another block takes two more instructions.
            Some(inverse)
                if [32, 64]
                    .map(|bits| module.int(bits))
                    .contains(&condition.operand(0).ty()) =>
            {
                let (left, right) = (condition.operand(0), condition.operand(1));
                let arguments = [left, right, module.i32(inverse as u32)];
                builder.intrinsic("llvm.amdgcn.icmp", &[mask, left.ty()], &arguments)
            }
            _ => builder.intrinsic("llvm.amdgcn.ballot", &[mask], &[builder.is_zero(condition)]),
        };
        let failing = conditions
            .map(failing_lanes)
            .reduce(|any, each| builder.or(any, each));
        failing.map_or(always, |lanes| builder.is_zero(lanes))
    }

    pub(crate) fn program_counter(self, builder: &Builder) -> Value {
        match self {
            Self::Amdgcn => builder.intrinsic("llvm.amdgcn.s.getpc", &[], &[]),
            _ => builder.module.i64(0),
        }
    }

    /// The bytes of dynamic LDS that the launch asked for, as an `i32`.
    pub(crate) fn dynamic_lds_size(self, builder: &Builder) -> Value {
        let module = builder.module;
        if self == Self::Nvptx {
            return builder.assembly(module.int(32), "mov.u32 $0, %dynamic_smem_size;", "=r");
        }
        // Dynamic LDS runs from its own address to the end of the group segment. The hidden
        // argument that holds its size is missing from older code objects.
        let start = module.variable(DYNAMIC_LDS).unwrap_or_else(|| {
            let start = module.declare_variable(DYNAMIC_LDS, module.int(8).array(0), space::SHARED);
            start.set_alignment(1);
            start
        });
        let packet = builder.intrinsic("llvm.amdgcn.dispatch.ptr", &[], &[]);
        let end = builder.field(packet, PACKET_GROUP_SEGMENT_SIZE);
        builder.sub(
            builder.invariant_load(module.int(32), end),
            builder.cast(start, module.int(32)),
        )
    }

    /// Takes back what LLVM has concluded about inputs that no function needs.
    pub(crate) fn restore_inputs(self, module: Module) {
        if self == Self::Amdgcn {
            for function in module.definitions() {
                NEEDED_INPUTS
                    .iter()
                    .for_each(|input| function.remove_attribute(input));
            }
        }
    }

    /// On gfx11, LLVM 22 loses its place when it expands a trap that ends its block, and leaves the
    /// calls in later blocks unexpanded. So each trap is followed by an instruction that emits no
    /// code. Says whether there were any.
    pub(crate) fn ready_traps_for_back_end(self, module: Module) -> bool {
        let mut traps = ["llvm.trap", "llvm.ubsantrap"]
            .map(|name| module.calls_to(name))
            .concat();
        traps.retain(|trap| self == Self::Amdgcn && trap.next().is(Opcode::LLVMUnreachable));
        for trap in &traps {
            Builder::before(trap.next()).intrinsic("llvm.amdgcn.unreachable", &[], &[]);
        }
        !traps.is_empty()
    }

    /// Fits the device-lib module to this target.
    pub(crate) fn adapt_device_lib(self, library: Module) {
        if self != Self::Amdgcn {
            return;
        }
        for call in library.calls_to(symbols::DISPATCH_ADDRESS) {
            let builder = Builder::before(call);
            let packet = builder.intrinsic("llvm.amdgcn.dispatch.ptr", &[], &[]);
            call.replace_with(builder.cast(packet, call.ty()));
        }
        for function in library.definitions() {
            UNNEEDED_INPUTS
                .iter()
                .for_each(|input| function.add_attribute(input));
            function.set_attribute("amdgpu-agpr-alloc", "0");
            let accesses = function.instructions().into_iter().flat_map(Access::all_of);
            accesses.for_each(|access| tell_what_rust_cannot(library, access));
            if !function
                .instructions()
                .iter()
                .any(|instruction| instruction.calls("llvm.amdgcn.work"))
            {
                NEEDED_INPUTS[..7]
                    .iter()
                    .for_each(|input| function.add_attribute(input));
            }
        }
    }
}

/// In device-lib, atomics are on global memory, and the module's state is constant.
fn tell_what_rust_cannot(library: Module, access: Access) {
    let instruction = access.instruction;
    if access.action == Action::Atomic {
        let builder = Builder::before(instruction);
        let global = builder.cast(access.pointer(), library.pointer(space::GLOBAL));
        instruction.set_operand(access.operand, global);
    } else if Some(Address::of(library, access.pointer()).anchor)
        == library.variable(symbols::MODULE)
    {
        instruction.set_metadata("invariant.load", &[]);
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
