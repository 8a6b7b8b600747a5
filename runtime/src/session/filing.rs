//! Gives an NVIDIA launch the bounds of its pointer arguments, through its device's directory.

use anyhow::Result;

use super::Session;
use crate::directory::{Key, Reader};
use crate::launches::{Kernel, word_at};

impl Session {
    /// Call it before the kernel is queued, and before each launch of a graph that has it.
    pub(crate) fn file_answers(
        &mut self,
        kernel: &Kernel,
        arguments: &[u8],
        reader: Reader,
    ) -> Result<()> {
        // This takes back the answers that no longer hold.
        self.publish()?;
        self.seed(kernel, arguments)?;
        let module = kernel.module.filter(|_| !kernel.questions.is_empty());
        let Some(module) = module.and_then(|it| self.modules.get(it as usize)) else {
            return Ok(());
        };
        let (Some(binding), Some(device)) =
            (module.binding(), self.devices.get_mut(&module.device))
        else {
            return Ok(());
        };
        let terms = kernel.hash.terms.iter();
        let pointers = Vec::from_iter(terms.map(|it| word_at(arguments, it.pointer).unwrap_or(0)));
        let tag = kernel.hash.tag(&pointers);
        let bounds = |pointer| self.objects.bounds(pointer, &binding);
        device
            .directory
            .file(&*device.memory, Key { tag, pointers }, reader, |pointers| {
                let answers = kernel
                    .questions
                    .answer(arguments, &binding, |it| bounds(it).addresses);
                (answers, pointers.iter().copied().map(bounds).collect())
            })
    }
}
