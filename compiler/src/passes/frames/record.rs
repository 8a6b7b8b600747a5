//! One function's frame record: its layout, and the code that keeps it true.
//!
//! The record and the stack variables that it lists share one alloca of bytes, in which each
//! variable has an offset and a red zone.

use std::mem::offset_of;

use hipsan_abi::frame::{
    Frame, FrameObject, HAS_UNLISTED_OBJECTS, IS_KERNEL, MAY_BE_BIASED, MAY_HAVE_END_POINTER,
    NO_CALL, OUT_OF_SCOPE, STACK_RED_ZONE,
};
use hipsan_abi::info::Action;

use super::Threading;
use crate::analysis::bias::{Bias, Spread};
use crate::analysis::root::Variable;
use crate::analysis::scope::{LIFETIME_END, LIFETIME_START, markers};
use crate::context::Context;
use crate::ir::{Builder, Value};
use crate::passes::bounds::{self, Plan};
use crate::target::{flat_pointer, is_kernel};

struct Listed {
    variable: Variable,
    /// As in [`FrameObject::object`], while it is in scope.
    number: u32,
    /// The offset of its `FrameObject`.
    slot: usize,
    /// The offset of the variable itself, if it is a static alloca.
    home: Option<usize>,
}

pub(in crate::passes) struct FrameRecord {
    function: Value,
    /// The alloca. A function that has nothing to record has none, and passes its caller's on.
    storage: Option<Value>,
    pointer: Value,
    body: Option<Value>,
    listed: Vec<Listed>,
}

impl FrameRecord {
    /// Emits the record. The variables stay where they are until [`Self::close`], so that checks
    /// can still be traced to them.
    pub(in crate::passes) fn open(
        context: &mut Context,
        function: Value,
        plan: &Plan,
        shared: &[Value],
        threading: &Threading,
        bias: &Bias,
    ) -> Self {
        let module = context.module;
        let incoming = threading.incoming(function);
        let calls = function.call_instructions();
        let makes_calls = calls.iter().any(|&i| threading.passes_record(i));
        // Only with a whole list can a pointer that a callee hands back be shown to dangle.
        let calls_any = |value: &Value| {
            value
                .callee()
                .is_some_and(|callee| !callee.is_declaration())
        };
        let has_objects = !plan.listed.is_empty()
            || !shared.is_empty()
            || plan.has_unlisted
            || calls.iter().any(calls_any);
        if !(makes_calls || has_objects && plan.looks_up_local_memory) {
            return Self {
                function,
                storage: None,
                pointer: incoming,
                body: None,
                listed: Vec::new(),
            };
        }

        let roots = plan.listed.iter().chain(shared);
        let variables: Vec<_> = roots
            .filter_map(|&root| Variable::at(module, root))
            .collect();
        let mut size = size_of::<Frame>() + variables.len() * size_of::<FrameObject>();
        let alignment = variables
            .iter()
            .map(|variable| variable.alignment)
            .fold(8, u64::max);
        let mut place = |(index, variable): (usize, Variable)| Listed {
            variable,
            number: context.info.object_in(variable.space, variable.storage).0
                | match bias.spread(function, variable) {
                    Spread::Inside => 0,
                    Spread::ToEnd => MAY_HAVE_END_POINTER,
                    Spread::Anywhere => MAY_BE_BIASED,
                },
            slot: size_of::<Frame>() + index * size_of::<FrameObject>(),
            home: variable.storage.is_static_alloca().then(|| {
                let home = size.next_multiple_of(variable.alignment.max(8) as usize);
                size = home + variable.size.unwrap_or(0) as usize + STACK_RED_ZONE as usize;
                home
            }),
        };
        let listed: Vec<_> = variables.into_iter().enumerate().map(&mut place).collect();

        let builder = Builder::before(function.gather_static_allocas());
        let storage = builder.alloca(module.int(8).array(size as u64), alignment);
        storage.set_name("hipsan.frame");
        let pointer = builder.cast(storage, flat_pointer(module));
        let may_hide_objects = plan.has_unlisted || listed.iter().any(Listed::is_dynamic_alloca);
        let flags = if is_kernel(function) { IS_KERNEL } else { 0 }
            | if may_hide_objects {
                HAS_UNLISTED_OBJECTS
            } else {
                0
            };
        let set = |offset, value| builder.store(value, builder.field(storage, offset));
        set(offset_of!(Frame, parent), incoming);
        set(offset_of!(Frame, call), module.i32(NO_CALL));
        set(
            offset_of!(Frame, object_count),
            module.int(16).constant(listed.len() as u64),
        );
        let mut last = set(
            offset_of!(Frame, flags),
            module.int(16).constant(flags.into()),
        );
        for object in &listed {
            last = object.describe(context, &builder, storage, !object.is_dynamic_alloca());
        }
        for object in listed.iter().filter(|object| object.is_dynamic_alloca()) {
            object.describe(
                context,
                &Builder::before(object.variable.storage.next()),
                storage,
                true,
            );
        }
        Self {
            function,
            storage: Some(storage),
            pointer,
            body: Some(last.next()),
            listed,
        }
    }

    pub(in crate::passes) fn frame(&self) -> bounds::Frame {
        let none = self.pointer.ty().zero();
        bounds::Frame {
            for_objects: self.pointer,
            for_callers: if is_kernel(self.function) {
                none
            } else {
                self.pointer
            },
        }
    }

    /// The first instruction after the record is complete, if there is a record.
    pub(in crate::passes) fn body(&self) -> Option<Value> {
        self.body
    }

    /// Passes the record on in calls, tracks scopes, and moves the listed variables into it.
    pub(in crate::passes) fn close(self, context: &mut Context, threading: &Threading) {
        let Some(storage) = self.storage else { return };
        let module = context.module;
        let set = |before, offset, value| {
            let builder = Builder::before(before);
            builder.store(module.i32(value), builder.field(storage, offset));
        };
        for instruction in self.function.call_instructions() {
            if threading.passes_record(instruction) {
                let site = context.info.site(instruction, Action::Call);
                instruction.set_operand(instruction.arguments().len() - 1, self.pointer);
                set(instruction, offset_of!(Frame, call), site.0);
                set(instruction.next(), offset_of!(Frame, call), NO_CALL);
            } else if instruction.calls("llvm.stackrestore") {
                for object in self
                    .listed
                    .iter()
                    .filter(|object| object.is_dynamic_alloca())
                {
                    object.describe(context, &Builder::before(instruction), storage, false);
                }
            }
        }
        let mut moved = Vec::new();
        for object in &self.listed {
            let alloca = object.variable.storage;
            if !alloca.is_instruction() {
                continue;
            }
            for (name, state) in [(LIFETIME_START, 0), (LIFETIME_END, OUT_OF_SCOPE)] {
                for marker in markers(alloca, name) {
                    set(
                        marker,
                        object.slot + offset_of!(FrameObject, object),
                        object.number | state,
                    );
                    marker.erase();
                }
            }
            moved.push((alloca, object.new_home(context, storage)));
        }
        moved
            .into_iter()
            .for_each(|(alloca, home)| alloca.replace_with(home));
    }
}

impl Listed {
    fn is_dynamic_alloca(&self) -> bool {
        self.home.is_none() && self.variable.storage.is_instruction()
    }

    /// Fills in its `FrameObject`, or one that matches no address. Returns the last store.
    fn describe(
        &self,
        context: &Context,
        builder: &Builder,
        storage: Value,
        exists: bool,
    ) -> Value {
        let module = context.module;
        let (base, size) = match exists {
            true => {
                let size = self.variable.emit_size(builder, context.target);
                (builder.flat_address(self.variable.storage), size)
            }
            false => (module.i64(0), module.i32(0)),
        };
        let set = |offset, value| builder.store(value, builder.field(storage, self.slot + offset));
        set(offset_of!(FrameObject, base), base);
        set(offset_of!(FrameObject, size), size);
        set(offset_of!(FrameObject, object), module.i32(self.number))
    }

    /// Emits the address that the stack variable has from now on, with a red zone after it.
    fn new_home(&self, context: &Context, storage: Value) -> Value {
        let alloca = self.variable.storage;
        let builder = Builder::before(if self.home.is_some() {
            storage.next()
        } else {
            alloca
        });
        let home = match self.home {
            Some(home) => builder.field(storage, home),
            None => {
                let size = self.variable.emit_size(&builder, context.target);
                let padded = builder.add(size, context.module.i32(STACK_RED_ZONE));
                builder.dynamic_alloca(padded, self.variable.alignment)
            }
        };
        builder.cast(home, alloca.ty())
    }
}
