//! Puts stacks, objects and launches into the words of a finding.

use std::sync::Arc;

use hipsan_abi::info::{self, ModuleInfo};
use hipsan_host::decode::{self, Program};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Argument, Finding, Frame, Object, Pointee, Space, arguments, demangle};

use super::Session;
use crate::launches::Launch;
use crate::objects::{self, ObjectId};
use crate::stack::Stack;

impl Program for Session {
    fn module(&self, number: u32) -> Option<&ModuleInfo> {
        self.modules.get(number as usize).map(|module| &module.info)
    }

    fn object_at(&self, base: u64, size: u64) -> Option<Object> {
        // The start of an allocation may lie in a marked block.
        let ids = [self.objects.owner(base), self.objects.below_marks(base)];
        let objects = ids.into_iter().filter_map(|id| self.objects.get(id?));
        let starting_there = objects.filter(|object| object.base == base);
        let object = starting_there.min_by_key(|object| object.size != size)?;
        let mut described = self.describe_object(object, base)?;
        // To a kernel, a block whose free is still queued is live.
        if object.is_freeing() {
            described.freed.clear();
        }
        Some(described)
    }

    fn holder_of(&self, address: u64) -> Option<Object> {
        self.report_of(self.objects.owner(address)?, address)
    }
}

impl Session {
    /// Symbolizing takes a millisecond, and thousands of findings may share a launch.
    pub(crate) fn frames(&self, stack: &Stack) -> Vec<Frame> {
        let mut known = self.symbolized.borrow_mut();
        let frames = known.entry(stack.clone());
        let symbolize = || {
            let mut frames = match &stack.python {
                Some(python) => self.symbols.frames_with_python(&stack.addresses, python),
                None => self.symbols.frames(&stack.addresses),
            };
            if let Some(call) = frames.first_mut().filter(|it| it.file.is_some()) {
                call.line = call.line.or(stack.line);
            }
            frames
        };
        frames.or_insert_with(symbolize).clone()
    }

    /// Whether the function that called the vendor has `name` in its own.
    pub(crate) fn is_called_by(&self, stack: &Stack, name: &str) -> bool {
        let function = self
            .symbols
            .caller(&stack.addresses)
            .and_then(|frame| frame.function);
        function.is_some_and(|function| function.contains(name))
    }

    /// Of the code object with this number, which is read only once: a kernel that is launched in a
    /// loop is reported every time.
    pub(crate) fn symbolizer(&mut self, code_object: u64, file: &[u8]) -> Option<&Symbolizer> {
        let known = self.symbolizers.entry(code_object);
        known.or_insert_with(|| Symbolizer::new(file).ok()).as_ref()
    }

    /// What a finding at `address` says of an object.
    pub(crate) fn report_of(&self, id: ObjectId, address: u64) -> Option<Object> {
        self.describe_object(self.objects.get(id)?, address)
    }

    pub(super) fn describe_object(&self, object: &objects::Object, address: u64) -> Option<Object> {
        let described = match object.source() {
            Some(objects::Source::Kernel { allocated, freed }) => {
                let block = decode::heap_block([allocated, freed], object.size, self);
                let name = object.name.as_deref().map(str::to_owned).or(block.name);
                Object { name, ..block }
            }
            _ => {
                let freed = object.block().and_then(objects::Block::freed);
                Object {
                    allocated: self.frames(&object.allocated),
                    freed: freed.map_or(Vec::new(), |stack| self.frames(stack)),
                    ..self.describe_without_history(object)?
                }
            }
        };
        Some(Object {
            offset: address.wrapping_sub(object.base) as i64,
            ..described
        })
    }

    fn describe_without_history(&self, object: &objects::Object) -> Option<Object> {
        let unnamed = |space| Object::new(space, object.size, 0);
        let described = match &object.kind {
            objects::Kind::Pinned => unnamed(Space::Pinned),
            objects::Kind::Zone
            | objects::Kind::Coarse
            | objects::Kind::Mapped
            | objects::Kind::Heap => unnamed(Space::Device),
            objects::Kind::Variable { module, object: id } => {
                decode::variable(self.module(*module)?, *id, object.size)?
            }
            objects::Kind::Block(block) => match block.source {
                objects::Source::Kernel { .. } => unnamed(Space::DeviceHeap),
                _ if block.section.is_some() => unnamed(Space::Section),
                _ => unnamed(block.space),
            },
        };
        Some(Object {
            name: object.name.as_deref().map(str::to_owned).or(described.name),
            ..described
        })
    }

    /// Adds the kernel and the launch that had this token.
    pub(crate) fn name_launch(&self, token: u64, finding: &mut Finding) {
        if let Some(launch) = self.launches.get(&token) {
            self.describe_launch(launch, finding);
        }
    }

    pub(crate) fn describe_launch(&self, launch: &Launch, finding: &mut Finding) {
        finding.kernel = Some(demangle(&launch.kernel.symbol));
        finding.launch = Some(launch.shape);
        self.name_call(&launch.stack, finding);
        finding.arguments = self.arguments_of(launch, None);
    }

    /// The object that has the address `freed` is shown as freed, whatever its state.
    pub(crate) fn arguments_of(&self, launch: &Launch, freed: Option<u64>) -> Vec<Argument> {
        self.arguments(&launch.kernel.arguments, &launch.arguments, freed)
    }

    /// Whether the two are one in the source, as the copies in an unrolled loop are.
    #[cfg(feature = "cuda")]
    pub(crate) fn is_same_call(&self, a: &Stack, b: &Stack) -> bool {
        let in_source = |stack| {
            let frames = self.frames(stack).into_iter();
            frames.map(|it| Frame {
                offset: it.offset.filter(|_| it.line.is_none()),
                ..it
            })
        };
        a.region == b.region && in_source(a).eq(in_source(b))
    }

    /// Adds the call that made the launch.
    pub(crate) fn name_call(&self, stack: &Stack, finding: &mut Finding) {
        finding.launched = self.frames(stack);
        finding.launch_name = stack.region.as_deref().map(str::to_owned);
    }

    /// For a kernel that others built, whose `block` of arguments only the emulator knows. The pair
    /// is its code object's number and bytes.
    pub(crate) fn name_binary_arguments(
        &mut self,
        token: u64,
        (number, file): (u64, &[u8]),
        block: &[u8],
        finding: &mut Finding,
    ) {
        let Some(launch) = self
            .launches
            .get(&token)
            .filter(|it| it.kernel.module.is_none())
        else {
            return;
        };
        let layout = self.binary_layout((number, file), launch.kernel.symbol.clone());
        finding.arguments = self.arguments(&layout, block, None);
    }

    /// Of the kernel with this symbol, as its code object's metadata has it.
    pub(crate) fn binary_layout(
        &mut self,
        (number, file): (u64, &[u8]),
        symbol: Arc<str>,
    ) -> Vec<info::Argument> {
        let known = self.binary_arguments.entry((number, symbol));
        let read = |(_, symbol): &(u64, Arc<str>)| {
            arguments::layout_in_binary(file, symbol).unwrap_or_default()
        };
        known.or_insert_with_key(read).clone()
    }

    fn arguments(
        &self,
        layout: &[info::Argument],
        block: &[u8],
        freed: Option<u64>,
    ) -> Vec<Argument> {
        let freed = freed.and_then(|address| self.objects.owner(address));
        arguments::read(layout, block, |address| {
            let id = self.objects.owner(address)?;
            let object = self.objects.get(id)?;
            let described = self.describe_without_history(object)?;
            Some(Pointee {
                space: described.space,
                name: described.name,
                size: object.size,
                offset: address - object.base,
                freed: Some(id) == freed || object.is_freed() && !object.is_freeing(),
            })
        })
    }
}
