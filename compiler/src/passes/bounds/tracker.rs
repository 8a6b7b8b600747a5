//! Emits the bounds of roots, and carries them beside the pointers through phis and selects.

use std::collections::HashMap;

use hipsan_abi::info::Space;

use super::lookup::{Found, Lookup};
use super::plan::Mode;
use crate::analysis::pointer::{Address, Provenance, merged};
use crate::analysis::root::{Variable, is_global_memory, is_kernel_argument};
use crate::context::Context;
use crate::ir::{Builder, Opcode, Type, Value};
use crate::target::{Target, flat_pointer, space};

/// The object that an anchor points into.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    /// How far into the object the anchor points. With [`Mode::AtAccess`], how far from the root.
    pub(super) position: Value,
    pub(super) object: Object,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Object {
    /// An `i64`.
    pub(super) size: Value,
    /// The root's flat address, an `i64`. With [`Mode::Known`] it is zero for a stack variable,
    /// because taking its address would keep it out of registers.
    pub(super) root: Value,
    /// With [`Mode::Known`], the variable's number as an `i32`.
    pub(super) number: Value,
    /// `size` is a phi of the base cache's answer, and then of device-lib's.
    pub(super) is_from_cache: bool,
    /// The first instruction before which all of these are there.
    pub(super) ready: Value,
}

pub(super) struct Tracker<'a> {
    pub(super) context: &'a mut Context,
    pub(super) frame: Value,
    /// Code that runs once per call goes before one of these two, and loads before the first.
    pub(super) first_setup: Value,
    second_setup: Value,
    known: HashMap<(Value, Mode), Bounds>,
    /// Values that `check` derives from an object and shares between accesses.
    pub(super) limits: HashMap<(Object, [u64; 3]), Value>,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(context: &'a mut Context, frame: Value, body: Value) -> Self {
        let split = || {
            let block = body.block();
            body.split_block_here();
            block.terminator()
        };
        let (first_setup, second_setup) = (split(), split());
        Self {
            context,
            frame,
            first_setup,
            second_setup,
            known: HashMap::new(),
            limits: HashMap::new(),
        }
    }

    pub(super) fn bounds(&mut self, anchor: Value, mode: Mode) -> Bounds {
        if let Some(&bounds) = self.known.get(&(anchor, mode)) {
            return bounds;
        }
        let bounds = match merged(anchor) {
            Some(choices) => self.merge(anchor, &choices, mode),
            None => self.root(anchor, mode),
        };
        self.known.insert((anchor, mode), bounds);
        bounds
    }

    /// Looks up `root`, a flat address, before `at`.
    pub(super) fn look_up_here(&self, root: Value, at: Value) -> Found {
        let lookup = Lookup {
            target: self.context.target,
            root,
            frame: self.frame,
            uniform: false,
        };
        match lookup.target {
            Target::Other => lookup.call(&Builder::before(at)),
            _ => lookup.through_cache(&Builder::before(at), at),
        }
    }

    fn root(&mut self, root: Value, mode: Mode) -> Bounds {
        let Context { module, target, .. } = *self.context;
        let once_per_call = !root.is_instruction() || root.is_static_alloca();
        let ready = if once_per_call {
            self.second_setup
        } else {
            root.next()
        };
        let builder = Builder::before(if once_per_call {
            self.first_setup
        } else {
            ready
        });
        let zero = module.i64(0);
        let mut position = zero;
        let mut object = Object {
            size: zero,
            root: zero,
            number: module.i32(0),
            is_from_cache: false,
            ready,
        };
        if root.is_undefined() {
            return Bounds { position, object };
        }
        let variable = Variable::at(module, root);
        if mode != Mode::Known || variable.is_some_and(|variable| variable.space != Space::Stack) {
            object.root = builder.flat_address(root);
        }
        if let Some(variable) = variable {
            object.size = builder.resize(variable.emit_size(&builder, target), zero.ty());
            object.number = module.i32(
                self.context
                    .info
                    .object_in(variable.space, variable.storage)
                    .0,
            );
        } else if mode == Mode::AtRoot {
            let global = is_global_memory(module, root);
            let lookup = Lookup {
                target,
                root: object.root,
                frame: if global {
                    flat_pointer(module).zero()
                } else {
                    self.frame
                },
                uniform: is_kernel_argument(module, root),
            };
            let found = match root.address_space() {
                Some(space::SHARED | space::PRIVATE) => lookup.call(&Builder::before(ready)),
                _ => lookup.through_cache(&builder, ready),
            };
            (position, object.size) = (found.position, found.size);
            object.is_from_cache = found.size.is(Opcode::LLVMPHI);
        }
        Bounds { position, object }
    }

    /// The bounds of any pointer, with the position as wide as `like`, emitted before `at`.
    fn of_pointer(
        &mut self,
        pointer: Value,
        mode: Mode,
        like: Value,
        at: impl Fn() -> Value,
    ) -> Bounds {
        let module = self.context.module;
        let address = Address::of(module, pointer);
        let Bounds { position, object } = self.bounds(address.anchor, mode);
        let position =
            address.emit_offset(&Builder::before(at()), position, module.address_type(like));
        Bounds { position, object }
    }

    /// The object that every choice of `merge` leads to, if there is just one.
    fn sole_object(&mut self, merge: Value, mode: Mode) -> Option<Object> {
        let module = self.context.module;
        let provenance = Provenance::of(module, &Address::of(module, merge));
        let [root] = provenance.roots[..] else {
            return None;
        };
        // Where a choice is undefined, the root need not have been computed.
        let is_everywhere = !root.is_instruction() || root.is_static_alloca();
        (is_everywhere || !provenance.may_be_undefined).then(|| self.bounds(root, mode).object)
    }

    fn merge(&mut self, merge: Value, choices: &[Value], mode: Mode) -> Bounds {
        let sole = self.sole_object(merge, mode);
        let fields = |bounds: Bounds| {
            let Object {
                size, root, number, ..
            } = bounds.object;
            let all = [bounds.position, size, root, number];
            all[..if sole.is_some() { 1 } else { all.len() }].to_vec()
        };
        let assemble = |fields: &[Value], ready| Bounds {
            position: fields[0],
            object: sole.unwrap_or_else(|| Object {
                size: fields[1],
                root: fields[2],
                number: fields[3],
                is_from_cache: false,
                ready,
            }),
        };
        if merge.is(Opcode::LLVMSelect) {
            let [then, otherwise] =
                [0, 1].map(|at| fields(self.of_pointer(choices[at], mode, merge, || merge)));
            let builder = Builder::before(merge);
            let select = |(then, otherwise)| builder.select(merge.operand(0), then, otherwise);
            return assemble(
                &then
                    .into_iter()
                    .zip(otherwise)
                    .map(select)
                    .collect::<Vec<_>>(),
                merge,
            );
        }

        // The phis come first and are filled in later, since a loop leads back to them.
        let module = self.context.module;
        let types = [
            module.address_type(merge),
            module.int(64),
            module.int(64),
            module.int(32),
        ];
        let builder = Builder::before(merge);
        let new_phi = |ty: &Type| {
            let blocks = (0..choices.len()).map(|at| (ty.poison(), merge.incoming_block(at)));
            builder.phi(*ty, &blocks.collect::<Vec<_>>())
        };
        let phis: Vec<_> = types[..if sole.is_some() { 1 } else { types.len() }]
            .iter()
            .map(new_phi)
            .collect();
        let bounds = assemble(&phis, merge.block().first_after_phis());
        self.known.insert((merge, mode), bounds);
        for (index, &choice) in choices.iter().enumerate() {
            let block = |at| merge.incoming_block(at);
            // A block that comes in twice must bring the same values both times.
            let values = match (0..index).find(|&earlier| block(earlier) == block(index)) {
                Some(earlier) => phis.iter().map(|phi| phi.operand(earlier)).collect(),
                None => fields(self.of_pointer(choice, mode, merge, || block(index).terminator())),
            };
            phis.iter()
                .zip(values)
                .for_each(|(phi, value)| phi.set_operand(index, value));
        }
        bounds
    }
}
