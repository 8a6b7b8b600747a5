//! Gives a launch the bounds of its pointer arguments. `hipsan_abi::answers` describes them.

use hipsan_abi::answers::Questions;

use super::Session;
use crate::answered::Given;
use crate::hsa::Slot;
use crate::objects::Bounds;

impl Session {
    /// Call it after [`Self::launch`], and before the doorbell rings.
    ///
    /// # Safety
    /// The slot's segment of arguments has room for the answers to its kernel's questions.
    #[allow(unsafe_code, reason = "writes to the launch's arguments")]
    pub(crate) unsafe fn answer(&mut self, slot: &Slot<'_>) {
        let Some(launch) = self.launches.get(&slot.address()) else {
            return;
        };
        let (questions, arguments) = (&launch.kernel.questions, &launch.arguments);
        let Some(module) = launch.kernel.module.filter(|_| !questions.is_empty()) else {
            return;
        };
        let Some(binding) = self.binding(module) else {
            return;
        };
        let mut found: Vec<(u64, Bounds)> = Vec::new();
        let block = questions.answer(arguments, &binding, |pointer| {
            let known = found.iter().rposition(|it| it.0 == pointer);
            let at = known.unwrap_or_else(|| {
                found.push((pointer, self.objects.bounds(pointer, &binding)));
                found.len() - 1
            });
            found[at].1.addresses.clone()
        });
        let offset = Questions::seal_offset(arguments.len() as u32);
        // SAFETY: passed on from the caller.
        let Some(seal) = (unsafe { slot.write_answers(offset, &block) }) else {
            return;
        };
        let found = found.into_iter().filter(|it| !it.1.addresses.is_empty());
        let given = found.map(|(pointer, bounds)| Given {
            index: slot.index(),
            seal,
            module,
            pointer,
            bounds,
        });
        self.answered.note(slot.progress(), given);
    }
}
