//! Emits the search for the object that a pointer leads to.

use std::mem::offset_of;

use hipsan_abi::state::Binding;
use hipsan_abi::symbols;
use hipsan_abi::table::{CACHE_MULTIPLIER, CacheEntry};

use super::call::call_check;
use crate::ir::{Builder, Predicate, Value};
use crate::state::load_binding;
use crate::target::Target;

/// The bytes that may be reached from a root. Both are `i64`s, in the form that the base cache has
/// them, so that a hit needs no arithmetic.
#[derive(Clone, Copy)]
pub(super) struct Found {
    /// The address of the first.
    pub(super) base: Value,
    /// How many lie from the root on.
    pub(super) room: Value,
    pub(super) source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    /// The base cache, which holds only starts, and only aligned ones. The values count only if
    /// this `i1` holds.
    Cache {
        is_hit: Value,
    },
    /// The values are phis: of the cache's, and then of those after a miss.
    CacheOrDetour,
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Lookup {
    pub(super) target: Target,
    /// A flat address.
    pub(super) root: Value,
    pub(super) frame: Value,
    /// The root is the same in every lane.
    pub(super) uniform: bool,
    /// After a miss of the cache nothing may be reached, and the verdict finds the object.
    pub(super) leaves_misses: bool,
}

impl Lookup {
    /// Asks device-lib.
    pub(super) fn call(&self, builder: &Builder) -> Found {
        let module = builder.module;
        let both = call_check(
            builder,
            symbols::LOOKUP,
            module.int(128),
            &[self.root],
            self.frame,
        );
        let halves = [both, builder.shift_right(both, both.ty().constant(64))];
        let [base, room] = halves.map(|half| {
            let half = builder.resize(half, module.int(64));
            if self.uniform {
                self.target.uniform(builder, half)
            } else {
                half
            }
        });
        Found {
            base,
            room,
            source: Source::Other,
        }
    }

    /// Reads the base cache before `at`, and sees to a miss.
    pub(super) fn through_cache(&self, at: Value) -> Found {
        let cached = self.read_cache(&Builder::before(at));
        match self.needs_detour() {
            true => self.unless_cached(cached, at),
            false => cached,
        }
    }

    /// A scalar branch costs less than one more condition of a fork, and any other costs more.
    fn needs_detour(&self) -> bool {
        !self.leaves_misses || self.uniform && self.target == Target::Amdgcn
    }

    fn read_cache(&self, builder: &Builder) -> Found {
        const _: () = assert!(offset_of!(Binding, cache_mask) == offset_of!(Binding, cache) + 8);
        let module = builder.module;
        let (word, half) = (module.int(64), module.int(32));
        // Each load of its own would compute the variable's address anew.
        let both = load_binding(
            builder,
            self.target,
            offset_of!(Binding, cache),
            half.vector(4),
        );
        both.set_alignment(align_of::<Binding>() as u64);
        let table = module.pointer(self.target.table_space());
        let cache = builder.cast(builder.element(both, word, 0), table);
        let mask = builder.element(both, half, 2);

        let key = builder.resize(builder.resize(self.root, half), word);
        let product = builder.mul(key, module.i64(CACHE_MULTIPLIER.into()));
        let hash = builder.resize(builder.shift_right(product, module.i64(32)), half);
        let entry = builder.offset(cache, builder.resize(builder.and(hash, mask), word));
        let field = |offset| builder.invariant_load(word, builder.field(entry, offset));
        let base = field(offset_of!(CacheEntry, base));
        base.set_alignment(size_of::<CacheEntry>() as u64);
        let room = field(offset_of!(CacheEntry, size));
        let is_hit = builder.compare(Predicate::LLVMIntEQ, base, self.root);
        Found {
            base,
            room,
            source: Source::Cache { is_hit },
        }
    }

    fn nothing(&self) -> Found {
        Found {
            base: self.root,
            room: self.root.ty().zero(),
            source: Source::Other,
        }
    }

    fn unless_cached(&self, cached: Found, at: Value) -> Found {
        let is_hit = Builder::before(at).compare(Predicate::LLVMIntEQ, cached.base, self.root);
        let detour = Detour::unless(is_hit, at);
        let found = match self.leaves_misses {
            true => self.nothing(),
            false => self.call(&Builder::before(detour.back)),
        };
        detour.merge(cached, found)
    }
}

/// A block that is seldom run, on the way to the code after it.
struct Detour {
    /// The branch that may take it.
    fork: Value,
    /// Its last instruction.
    back: Value,
}

impl Detour {
    fn unless(condition: Value, at: Value) -> Self {
        let head = at.block();
        let back = at.add_cold_block_unless(condition);
        Self {
            fork: head.terminator(),
            back,
        }
    }

    fn merge(&self, direct: Found, by_detour: Found) -> Found {
        let builder = Builder::before(self.back.block().successors()[0].first());
        let phi = |direct: Value, by_detour| {
            let incoming = [(direct, self.fork.block()), (by_detour, self.back.block())];
            builder.phi(direct.ty(), &incoming)
        };
        Found {
            base: phi(direct.base, by_detour.base),
            room: phi(direct.room, by_detour.room),
            source: Source::CacheOrDetour,
        }
    }
}

/// The lookups of roots that come together. They share one test for a miss, so that their loads overlap.
pub(super) struct Batch {
    /// Compares with zero the bits in which any root differs from its cache entry.
    all_hit: Value,
    detour: Detour,
}

impl Batch {
    pub(super) fn before(at: Value) -> Self {
        let builder = Builder::before(at);
        // A constant would be folded, and leave no comparison to add to.
        let placeholder = builder.freeze(builder.module.i64(0));
        let all_hit = builder.is_zero(placeholder);
        placeholder.replace_with(builder.module.i64(0));
        Self {
            all_hit,
            detour: Detour::unless(all_hit, at),
        }
    }

    /// Answers as [`Lookup::through_cache`] does.
    pub(super) fn add(&self, lookup: Lookup) -> Found {
        let builder = Builder::before(self.all_hit);
        let cached = lookup.read_cache(&builder);
        let difference = builder.xor(cached.base, lookup.root);
        let all = builder.or(difference, self.all_hit.operand(0));
        self.all_hit.set_operand(0, all);
        let found = match lookup.leaves_misses {
            true => lookup.nothing(),
            false => lookup.unless_cached(cached, self.detour.back),
        };
        self.detour.merge(cached, found)
    }
}
