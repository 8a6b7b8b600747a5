//! Emits the bounds of roots, and carries them beside the pointers through phis and selects.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::iter::successors;

use hipsan_abi::access::Alignment;
use hipsan_abi::info::Space;

use super::cache_answer;
use super::call::Frame;
use super::lookup::{Batch, Cache, Found, Lookup, Source};
use super::plan::Mode;
use super::questions::Argument;
use crate::analysis::arguments::is_kernel_argument;
use crate::analysis::companions::Companions;
use crate::analysis::pointer::{Address, is_merge};
use crate::analysis::provenance::Tracer;
use crate::analysis::root::{Variable, is_global_memory};
use crate::analysis::uniformity::is_uniform_root;
use crate::context::Context;
use crate::ir::{Block, Builder, Opcode, Value};
use crate::passes::passed_roots::PassedRoots;
use crate::target::{Target, flat_pointer, space};

/// Each lookup of a batch holds four scalar registers until all are done.
const MAX_BATCHED: usize = 8;

/// The object that an anchor points into.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// How far from the root the anchor points.
    pub(super) position: Value,
    pub(super) object: Object,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Object {
    /// The root's flat address, an `i64`. With [`Mode::Known`] it is zero for a stack variable,
    /// because taking its address would keep it out of registers.
    pub(super) root: Value,
    /// As in [`Found`].
    pub(super) base: Value,
    pub(super) room: Value,
    /// An `i32`. With [`Mode::Known`] it is the variable's number, and otherwise one if the root is
    /// certainly a variable's address.
    pub(super) number: Value,
    /// That of `base` and `room`.
    pub(super) source: Source,
    /// It is a variable that is the same in all lanes, wherever they are.
    pub(super) is_uniform: bool,
    /// Where the host answers for the root, `base` and `room` are not known.
    pub(super) argument: Option<Argument>,
    /// The first instruction before which all of these are there.
    pub(super) ready: Value,
}

impl Object {
    fn with(self, Found { base, room, source }: Found, ready: Value) -> Self {
        Self {
            base,
            room,
            source,
            ready,
            ..self
        }
    }
}

/// The two ways from a root.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Side {
    Ahead,
    Behind,
}

/// A value that `compare` computes from an object, and shares between accesses.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Derived {
    Reach {
        object: Object,
        side: Side,
        alignment: Option<Alignment>,
    },
    Count {
        room: Value,
        unit: u64,
    },
    Limit {
        object: Object,
        room: Value,
        unit: u64,
        count: u64,
        is_whole: bool,
        bits: u32,
    },
}

pub(super) struct Tracker<'a> {
    pub(super) context: &'a mut Context,
    passed: &'a PassedRoots,
    used_once: HashSet<Value>,
    pub(super) frame: Frame,
    /// Code that runs once per call goes before one of these two, and loads before the first.
    pub(super) first_setup: Value,
    second_setup: Value,
    batch: Option<Batch>,
    batched: usize,
    /// The lookups of the pointers that one run has loaded, by their block, and what comes after them.
    loaded: HashMap<Block, (Batch, Value)>,
    /// Those that the answers give, by the block of the pointers that have shown their seal.
    caches: HashMap<Block, Cache>,
    tracer: Tracer,
    known: HashMap<(Value, Mode), Bounds>,
    pub(super) derived: HashMap<Derived, Value>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(
        context: &'a mut Context,
        passed: &'a PassedRoots,
        used_once: HashSet<Value>,
        frame: Frame,
        body: Value,
    ) -> Self {
        let split = || {
            let block = body.block();
            body.split_block_here();
            block.terminator()
        };
        let (first_setup, second_setup) = (split(), split());
        Self {
            tracer: Tracer::new(context.module),
            context,
            passed,
            used_once,
            frame,
            first_setup,
            second_setup,
            batch: None,
            batched: 0,
            loaded: HashMap::new(),
            caches: HashMap::new(),
            known: HashMap::new(),
            derived: HashMap::new(),
        }
    }

    pub(super) fn bounds(&mut self, anchor: Value, mode: Mode) -> Bounds {
        if let Some(&bounds) = self.known.get(&(anchor, mode)) {
            return bounds;
        }
        let bounds = match is_merge(anchor) {
            true => self.merge(anchor, mode),
            false => Bounds {
                position: self.context.module.i64(0),
                object: self.root(anchor, mode),
            },
        };
        self.known.insert((anchor, mode), bounds);
        bounds
    }

    /// Looks up the object's root anew, before `at`.
    pub(super) fn look_up_here(&self, object: Object, at: Value) -> Object {
        let lookup = Lookup {
            target: self.context.target,
            root: object.root,
            frame: self.frame.for_objects,
            uniform: false,
            leaves_misses: true,
            cache: None,
        };
        let found = match lookup.target {
            Target::Other => lookup.call(&Builder::before(at)),
            _ => lookup.through_cache(at),
        };
        object.with(found, at)
    }

    fn root(&mut self, root: Value, mode: Mode) -> Object {
        let Context { module, target, .. } = *self.context;
        let is_argument = mode == Mode::AtRoot && is_kernel_argument(module, root);
        let argument = Argument::of(module, root).filter(|_| is_argument);
        let leaves_misses = self.used_once.contains(&root);
        let is_batched =
            is_argument && argument.is_none() && !leaves_misses && self.batched < MAX_BATCHED;
        let root = if is_batched { self.early(root) } else { root };
        let is_among_loaded = mode == Mode::AtRoot && self.batch_loaded(root);
        let (start, ready) = if is_batched || !root.is_instruction() || root.is_static_alloca() {
            (self.first_setup, self.second_setup)
        } else if is_among_loaded {
            (root.next(), self.loaded[&root.block()].1)
        } else {
            (root.next(), root.next())
        };
        let builder = Builder::before(start);
        let zero = module.i64(0);
        let mut object = Object {
            root: zero,
            base: zero,
            room: zero,
            number: self.passed.certainty(root, start.function()),
            source: Source::Other,
            is_uniform: root.is_variable() || root.is_static_alloca(),
            argument,
            ready,
        };
        // In LDS and on the stack, zero is an address.
        let is_local = matches!(root.address_space(), Some(space::SHARED | space::PRIVATE));
        if root.is_undefined() || root.is_zero() && !is_local {
            return object;
        }
        let variable = Variable::at(module, root);
        if mode != Mode::Known || variable.is_some_and(|variable| variable.space != Space::Stack) {
            object.root = builder.flat_address(root);
            object.base = object.root;
        }
        if let Some(variable) = variable {
            let number = self
                .context
                .info
                .object_in(variable.space, variable.storage);
            object.room = builder.resize(variable.emit_size(&builder, target), zero.ty());
            if mode == Mode::Known {
                object.number = module.i32(number.0);
            }
            return object;
        }
        if mode != Mode::AtRoot || argument.is_some() {
            return object;
        }
        let lookup = Lookup {
            target,
            root: object.root,
            frame: if is_global_memory(module, root) {
                flat_pointer(module).zero()
            } else {
                self.frame.for_objects
            },
            uniform: is_uniform_root(module, root),
            leaves_misses,
            cache: self.cache_beside(root),
        };
        let found = match (is_local, is_batched) {
            (true, _) => lookup.call(&Builder::before(ready)),
            (false, true) => {
                self.batched += 1;
                let batch = self.batch.get_or_insert_with(|| Batch::before(ready));
                batch.add(lookup)
            }
            (false, false) if is_among_loaded => self.loaded[&root.block()].0.add(lookup),
            (false, false) => lookup.through_cache(ready),
        };
        object.with(found, ready)
    }

    fn cache_beside(&mut self, root: Value) -> Option<Cache> {
        let block = root.is(Opcode::LLVMFreeze).then(|| root.block())?;
        let known = self.caches.get(&block).copied();
        let cache = known.or_else(|| cache_answer::beside(root, &mut self.context.info))?;
        Some(*self.caches.entry(block).or_insert(cache))
    }

    /// Whether `root` is one of several pointers that a run has loaded for all lanes. It makes their batch.
    fn batch_loaded(&mut self, root: Value) -> bool {
        let module = self.context.module;
        let is_loaded = |it: &Value| it.is(Opcode::LLVMFreeze) && is_uniform_root(module, *it);
        if !root.is_instruction() || !is_loaded(&root) {
            return false;
        }
        if let Entry::Vacant(place) = self.loaded.entry(root.block()) {
            let from_first =
                successors(Some(root.block().first_after_phis()), |it| Some(it.next()));
            let all = Vec::from_iter(from_first.take_while(is_loaded));
            if !all.contains(&root) || !(2..=MAX_BATCHED).contains(&all.len()) {
                return false;
            }
            let after = all[all.len() - 1].next();
            place.insert((Batch::before(after), after));
        }
        true
    }

    /// A kernel's argument or a member of one, as the start of the kernel can read it.
    fn early(&self, argument: Value) -> Value {
        if argument.is_argument() {
            return argument;
        }
        let builder = Builder::before(self.first_setup);
        if argument.is(Opcode::LLVMIntToPtr) {
            return builder.cast(self.early(argument.operand(0)), argument.ty());
        }
        let address = Address::of(builder.module, argument.operand(0));
        let member = builder.field(address.anchor, address.constant as usize);
        let load = builder.invariant_load(argument.ty(), member);
        load.set_alignment(argument.alignment());
        load
    }

    /// The object that every choice of `merge` leads to, if there is just one.
    fn sole_object(&mut self, merge: Value, mode: Mode) -> Option<Object> {
        let module = self.context.module;
        let provenance = self.tracer.provenance(&Address::of(module, merge));
        let [root] = provenance.roots[..] else {
            return None;
        };
        // Where a choice is undefined, the root need not have been computed.
        let is_everywhere = !root.is_instruction() || root.is_static_alloca();
        (is_everywhere || !provenance.may_be_undefined).then(|| self.bounds(root, mode).object)
    }

    /// The bounds of a phi or a select. With a sole object, only the position has to follow it.
    fn merge(&mut self, merge: Value, mode: Mode) -> Bounds {
        let module = self.context.module;
        let sole = self.sole_object(merge, mode);
        let (position_type, word) = (module.address_type(merge), module.int(64));
        let types = [position_type, word, word, word, module.int(32)];
        let count = if sole.is_some() { 1 } else { types.len() };
        let companions = Companions::of(merge, &types[..count]);
        let ready = companions.ready();
        let assemble = |values: &[Value]| Bounds {
            position: values[0],
            object: sole.unwrap_or_else(|| Object {
                root: values[1],
                base: values[2],
                room: values[3],
                number: values[4],
                source: Source::Other,
                is_uniform: false,
                argument: None,
                ready,
            }),
        };
        self.known.extend(
            companions
                .phis()
                .map(|phis| ((merge, mode), assemble(phis))),
        );
        assemble(&companions.fill(|choice| {
            let address = Address::of(module, choice.pointer());
            let Bounds {
                position,
                mut object,
            } = self.bounds(address.anchor, mode);
            let is_provisional = matches!(object.source, Source::Cache { .. });
            assert!(
                !is_provisional,
                "a root that merges was taken to be used once"
            );
            if let Some(argument) = object.argument.filter(|_| sole.is_none()) {
                let (any, info) = (Alignment::new(1, 1), &mut self.context.info);
                let found = argument
                    .ask_before(choice.end(), any, info)
                    .reach(object.root);
                (object.base, object.room) = (found.base, found.room);
            }
            let position =
                address.emit_offset(&Builder::before(choice.end()), position, position_type);
            [
                position,
                object.root,
                object.base,
                object.room,
                object.number,
            ][..count]
                .to_vec()
        }))
    }
}
