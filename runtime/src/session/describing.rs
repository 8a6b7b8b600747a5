//! Puts stacks, objects and launches into the words of a finding.

use hipsan_abi::info::ModuleInfo;
use hipsan_host::decode::{self, Program};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Finding, Frame, Object, Space, demangle};

use super::Session;
use crate::objects::{self, ObjectId};
use crate::stack::Stack;

impl Program for Session {
    fn module(&self, number: u32) -> Option<&ModuleInfo> {
        self.modules.get(number as usize).map(|module| &module.info)
    }

    fn object_at(&self, base: u64) -> Option<Object> {
        // The start of an allocation may lie in a marked block.
        let ids = [self.objects.owner(base), self.objects.below_marks(base)];
        let mut objects = ids.into_iter().filter_map(|id| self.objects.get(id?));
        let object = objects.find(|object| object.base == base)?;
        let mut described = self.describe_object(object, base)?;
        // To a kernel, a block whose free is still queued is live.
        if object.is_freeing() {
            described.freed.clear();
        }
        Some(described)
    }
}

impl Session {
    /// Symbolizing takes a millisecond, and thousands of findings may share a launch.
    pub(crate) fn frames(&self, stack: &Stack) -> Vec<Frame> {
        let mut known = self.symbolized.borrow_mut();
        let frames = known.entry(stack.clone());
        let symbolize = || match &stack.python {
            Some(python) => self.symbols.frames_with_python(&stack.addresses, python),
            None => self.symbols.frames(&stack.addresses),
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
        let size = object.size;
        let described = match &object.kind {
            objects::Kind::Pinned => Object::new(Space::Pinned, size, 0),
            objects::Kind::Coarse | objects::Kind::Mapped | objects::Kind::Heap => {
                Object::new(Space::Device, size, 0)
            }
            objects::Kind::Variable { module, object } => {
                decode::variable(self.module(*module)?, *object, size)?
            }
            objects::Kind::Block(objects::Block {
                source: objects::Source::Kernel { allocated, freed },
                ..
            }) => {
                let offset = address.wrapping_sub(object.base) as i64;
                return Some(Object {
                    allocated: decode::frames(*allocated, self),
                    freed: decode::frames(*freed, self),
                    ..Object::new(Space::DeviceHeap, size, offset)
                });
            }
            objects::Kind::Block(block) => Object {
                freed: block.freed().map_or(Vec::new(), |stack| self.frames(stack)),
                ..Object::new(block.space, size, 0)
            },
        };
        Some(Object {
            name: object.name.as_deref().map(str::to_owned).or(described.name),
            offset: address.wrapping_sub(object.base) as i64,
            allocated: self.frames(&object.allocated),
            ..described
        })
    }

    /// Adds the kernel and the launch that had this token.
    pub(crate) fn name_launch(&self, token: u64, finding: &mut Finding) {
        if let Some(launch) = self.launches.get(&token) {
            finding.kernel = Some(demangle(&launch.kernel.symbol));
            finding.launch = Some(launch.shape);
            finding.launched = self.frames(&launch.stack);
        }
    }
}
