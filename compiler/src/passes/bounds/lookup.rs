//! Emits the search for the object that a pointer leads to.

use std::mem::offset_of;

use hipsan_abi::state::Binding;
use hipsan_abi::symbols;
use hipsan_abi::table::{CACHE_ADDRESS_SHIFT, CACHE_HASH_SHIFT, CACHE_MULTIPLIER, CacheEntry};

use crate::ir::{Builder, Predicate, Value};
use crate::state::load_binding;
use crate::target::Target;

/// Both are `i64`s.
#[derive(Clone, Copy)]
pub(super) struct Found {
    /// How far into its object the root points.
    pub(super) position: Value,
    pub(super) size: Value,
}

pub(super) struct Lookup {
    pub(super) target: Target,
    /// A flat address.
    pub(super) root: Value,
    pub(super) frame: Value,
    /// The root is the same in every lane.
    pub(super) uniform: bool,
}

impl Lookup {
    /// Asks device-lib.
    pub(super) fn call(&self, builder: &Builder) -> Found {
        let module = builder.module;
        let both = builder.call_named(symbols::LOOKUP, module.int(128), &[self.root, self.frame]);
        both.write_only_hidden_memory();
        let halves = [both, builder.shift_right(both, both.ty().constant(64))];
        let [base, size] = halves.map(|half| {
            let half = builder.resize(half, module.int(64));
            if self.uniform {
                self.target.uniform(builder, half)
            } else {
                half
            }
        });
        Found {
            position: builder.sub(self.root, base),
            size,
        }
    }

    /// Reads the base cache with `probe`, and asks device-lib before `at` if that misses. Keeping
    /// the two apart lets the loads for all of a kernel's arguments overlap.
    pub(super) fn through_cache(&self, probe: &Builder, at: Value) -> Found {
        let module = probe.module;
        let (word, half) = (module.int(64), module.int(32));
        let table = module.pointer(self.target.table_space());
        let cache = load_binding(probe, self.target, offset_of!(Binding, cache), table);
        let mask = load_binding(probe, self.target, offset_of!(Binding, cache_mask), half);
        let key = probe.resize(
            probe.shift_right(self.root, module.i64(CACHE_ADDRESS_SHIFT.into())),
            half,
        );
        let hash = probe.mul(key, module.i32(CACHE_MULTIPLIER));
        let slot = probe.and(probe.shift_right(hash, module.i32(CACHE_HASH_SHIFT)), mask);
        let entry = probe.offset(cache, probe.resize(slot, word));
        let base = probe.invariant_load(word, probe.field(entry, offset_of!(CacheEntry, base)));
        base.set_alignment(size_of::<CacheEntry>() as u64);
        let size = probe.invariant_load(word, probe.field(entry, offset_of!(CacheEntry, size)));

        let head = at.block();
        let tail = at.split_block_here();
        let miss = head.function().append_block();
        let builder = Builder::replacing_terminator(head);
        builder.branch_likely(
            builder.compare(Predicate::LLVMIntEQ, base, self.root),
            tail,
            miss,
        );
        let builder = Builder::at_end(miss, at.debug_location());
        let found = self.call(&builder);
        builder.jump(tail);
        let builder = Builder::before(at);
        Found {
            position: builder.phi(word, &[(word.zero(), head), (found.position, miss)]),
            size: builder.phi(word, &[(size, head), (found.size, miss)]),
        }
    }
}
