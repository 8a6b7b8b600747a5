//! Emits the search for the object that a pointer leads to.

use std::mem::offset_of;

use hipsan_abi::state::Binding;
use hipsan_abi::symbols;
use hipsan_abi::table::{CACHE_MULTIPLIER, COUNTED_UNITS, CacheEntry, MAX_COUNT};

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

/// Where the base cache is.
#[derive(Clone, Copy)]
pub(super) struct Cache {
    /// An `i64`.
    pub(super) address: Value,
    /// An `i32`, for offsets into it.
    pub(super) mask: Value,
}

impl Cache {
    pub(super) fn from_binding(builder: &Builder, target: Target) -> Self {
        const _: () = assert!(offset_of!(Binding, cache_mask) == offset_of!(Binding, cache) + 8);
        let (word, half) = (builder.module.int(64), builder.module.int(32));
        // Each load of its own would compute the variable's address anew.
        let both = load_binding(builder, target, offset_of!(Binding, cache), half.vector(4));
        both.set_alignment(align_of::<Binding>() as u64);
        Self {
            address: builder.element(both, word, 0),
            mask: builder.element(both, half, 2),
        }
    }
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
    /// If it is at hand.
    pub(super) cache: Option<Cache>,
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
        let builder = Builder::before(at);
        let cached = self.read_cache(&builder);
        let is_hit = builder.compare(Predicate::LLVMIntEQ, cached.base, self.root);
        // A scalar branch costs less than one more condition of a fork, and any other costs more.
        if self.leaves_misses && !(self.uniform && self.target == Target::Amdgcn) {
            let source = Source::Cache { is_hit };
            return Found { source, ..cached };
        }
        let detour = Detour::unless(is_hit, at);
        detour.merge(cached, self.after_miss(detour.back))
    }

    fn after_miss(&self, at: Value) -> Found {
        if !self.leaves_misses {
            return self.call(&Builder::before(at));
        }
        Found {
            base: self.root,
            room: self.root.ty().zero(),
            source: Source::Other,
        }
    }

    /// The values count only if the base is the root.
    fn read_cache(&self, builder: &Builder) -> Found {
        let module = builder.module;
        let (word, half) = (module.int(64), module.int(32));
        let Cache { address, mask } =
            (self.cache).unwrap_or_else(|| Cache::from_binding(builder, self.target));
        let cache = builder.cast(address, module.pointer(self.target.table_space()));

        let key = builder.resize(builder.resize(self.root, half), word);
        let product = builder.mul(key, module.i64(CACHE_MULTIPLIER.into()));
        let hash = builder.resize(builder.shift_right(product, module.i64(32)), half);
        let entry = builder.offset(cache, builder.resize(builder.and(hash, mask), word));
        let field = |offset| builder.invariant_load(word, builder.field(entry, offset));
        let room = field(offset_of!(CacheEntry, size));
        room.set_alignment(align_of::<CacheEntry>() as u64);
        Found {
            base: field(offset_of!(CacheEntry, base)),
            room,
            source: Source::Other,
        }
    }
}

/// An `i32`: how many elements of `unit` bytes fit in `room`, up to [`MAX_COUNT`]. The cache has that
/// ready for the commonest units. `room` is what may be reached ahead, from an object of this `source`.
pub(super) fn count_in(room: Value, source: Source, unit: u64) -> Option<Value> {
    let place = COUNTED_UNITS.iter().position(|&it| it == unit)?;
    let module = room.function().module();
    let beside = |cached_room: Value| {
        let builder = Builder::before(cached_room.next());
        let distance = offset_of!(CacheEntry, counts) - offset_of!(CacheEntry, size);
        // The back end joins this load with that of the base only if it is as wide.
        let both = builder.field(cached_room.operand(0), distance);
        let both = builder.invariant_load(room.ty(), both);
        let count = builder.shift_right(both, module.i64(32 * place as u64));
        builder.resize(count, module.int(32))
    };
    match source {
        Source::Cache { .. } => Some(beside(room)),
        Source::CacheOrDetour => {
            let [hit, miss] = [0, 1].map(|index| room.incoming_block(index));
            let builder = Builder::before(miss.terminator());
            let units = builder.shift_right(room.operand(1), module.i64(unit.ilog2().into()));
            let count = Target::of(module).least(&builder, units, module.i64(MAX_COUNT));
            let count = builder.resize(count, module.int(32));
            let incoming = [(beside(room.operand(0)), hit), (count, miss)];
            Some(Builder::before(room).phi(count.ty(), &incoming))
        }
        Source::Other => None,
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
        let back = self.detour.back;
        // It may be another root that has missed.
        let found = match lookup.leaves_misses {
            true => lookup.after_miss(back),
            false => {
                let own = Detour::unless(Builder::before(back).is_zero(difference), back);
                own.merge(cached, lookup.after_miss(own.back))
            }
        };
        self.detour.merge(cached, found)
    }
}
