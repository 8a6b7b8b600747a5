//! The instructions in which the GPUs differ.

use super::{Target, space};
use crate::ir::{Builder, Opcode, Value};

/// Another name for dynamic LDS, which lowering leaves in place.
const DYNAMIC_LDS: &str = "__hipsan_dynamic_lds";
const READ_DYNAMIC_SIZE: &str = "mov.u32 $0, %dynamic_smem_size;";
/// Far more shared memory than any NVIDIA GPU gives a block.
const SHARED_WINDOW: u32 = 1 << 24;
/// On a comparison with zero of the lanes in which some condition fails.
const AGREED: &str = "hipsan.agreed";
/// The offset of `group_segment_size` in an HSA dispatch packet.
const PACKET_GROUP_SEGMENT_SIZE: usize = 28;

impl Target {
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
        // For shim/forks.cpp.
        function.add_attribute("hipsan-forks");
        let features = function.attribute_value("target-features");
        let is_narrow = features.is_some_and(|features| features.contains("+wavefrontsize32"));
        let mask = module.int(if is_narrow { 32 } else { 64 });
        let failing_lanes = |condition: Value| match condition.inverse_predicate() {
            Some(_) if condition.metadata(AGREED).is_some() => condition.operand(0),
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
        let Some(none_fail) = failing.map(|lanes| builder.is_zero(lanes)) else {
            return always;
        };
        none_fail.set_metadata(AGREED, &[]);
        none_fail
    }

    /// Has the back end compute `value` as it stands, and no later than here. See `shim/sinking.cpp`.
    pub(crate) fn pin(self, builder: &Builder, value: Value) {
        if self == Self::Amdgcn {
            let pin = builder.intrinsic("llvm.fake.use", &[], &[value]);
            pin.set_metadata("hipsan.pin", &[]);
        }
    }

    /// The lesser of two unsigned numbers, which are mostly the same in every lane.
    pub(crate) fn least(self, builder: &Builder, a: Value, b: Value) -> Value {
        if let Some((x, y)) = a.as_integer().zip(b.as_integer()) {
            return if x as u64 <= y as u64 { a } else { b };
        }
        // The limits of lookups are zero after a miss, so one merge serves all of a batch.
        let ways = |it: Value| {
            let is_limit =
                it.is(Opcode::LLVMPHI) && matches!(it.operands()[..], [_, miss] if miss.is_zero());
            is_limit.then(|| [it.block(), it.incoming_block(0), it.incoming_block(1)])
        };
        if let Some([_, hit, miss]) = ways(a).filter(|&it| Some(it) == ways(b)) {
            let (x, y) = (a.operand(0), b.operand(0));
            // Any later, it would overwrite the flag that the test for a miss leaves.
            let last = (hit.instructions().into_iter()).rfind(|it| [x, y].contains(it));
            let last = last.filter(|it| !it.is(Opcode::LLVMPHI));
            let at = last.map_or(hit.terminator(), Value::next);
            let least = self.least(&Builder::before(at), x, y);
            return Builder::before(a).phi(a.ty(), &[(least, hit), (a.ty().zero(), miss)]);
        }
        // With no other use, the back end would find the least of three in a vector register.
        if a.calls("llvm.umin.") {
            self.pin(builder, a);
        }
        builder.intrinsic("llvm.umin", &[a.ty()], &[a, b])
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
            let size = builder.assembly(module.int(32), READ_DYNAMIC_SIZE, "=r");
            let range = [0, SHARED_WINDOW].map(|it| module.i32(it).as_metadata());
            size.set_metadata("range", &range);
            size.make_pure();
            return size;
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
}

/// Whether this is what [`Target::dynamic_lds_size`] gives on NVIDIA.
pub(crate) fn is_dynamic_lds_size(value: Value) -> bool {
    value.pure_assembly().as_deref() == Some(READ_DYNAMIC_SIZE)
}
