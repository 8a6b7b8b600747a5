//! The owner of all that lasts from one launch to the next: memory, code and checks.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use hipsan_abi::checks::Selection;

use crate::checks::{Checks, FootprintListener, Listener};
use crate::descriptor::KernelDescriptor;
use crate::dispatch::{CodeMap, CodeObject, LoadError, launch, load};
use crate::fault::{Cause, Fault};
use crate::grid::{Dispatch, Host};
use crate::memory::{AddressSpace, Fill, Gpus};
use crate::statistics::Statistics;
use crate::target::Arch;

/// Any number of GPUs of one architecture, which share an address space.
pub struct Machine {
    arch: Arch,
    memory: AddressSpace,
    code: CodeMap,
    checks: OnceLock<Checks>,
}

impl Machine {
    pub fn new(arch: Arch, memory: AddressSpace) -> Self {
        Self {
            arch,
            memory,
            code: CodeMap::default(),
            checks: OnceLock::new(),
        }
    }

    /// Makes it take no short cut: one instruction at a time, every operand through a staging row, and
    /// memory lane by lane. Tests hold the usual machine to this one.
    pub fn into_reference(mut self) -> Self {
        self.code.is_reference = true;
        self
    }

    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// For what neither code nor checks need to hear of.
    pub fn memory(&self) -> &AddressSpace {
        &self.memory
    }

    /// Checks the memory that is allocated and the code that is loaded from now on. Only the first
    /// call counts.
    pub fn start_checks(&self, selection: Selection, listener: Listener) {
        self.checks.get_or_init(|| Checks::new(selection, listener));
    }

    /// Has the race check say what each launch has touched. Only the first call counts.
    pub fn follow_footprints(&self, listener: FootprintListener) {
        if let Some(checks) = self.checks.get() {
            checks.follow_footprints(listener);
        }
    }

    /// Has the checks judge what is not instrumented by the object table with this root node, from
    /// the next launch on. Zero ends that.
    pub fn check_bounds(&self, table: u64) {
        if let Some(checks) = self.checks.get() {
            checks.use_table(table);
        }
    }

    /// Whether that reaches all that is not instrumented in the kernel with this descriptor.
    pub fn covers_kernel(&self, kernel_object: u64) -> bool {
        let descriptor = KernelDescriptor::read(&self.memory, kernel_object);
        descriptor.is_ok_and(|it| self.code.tells_what_is_unchecked(it.entry()))
    }

    /// Leaves that kernel's bounds unchecked, until its code object is unmapped.
    pub fn leave_out_kernel(&self, kernel_object: u64) {
        if let Some(checks) = self.checks.get() {
            checks.leave_out(kernel_object);
        }
    }

    /// Maps whole pages for `size` bytes, open to every GPU, and returns their address.
    pub fn allocate(&self, size: u64, fill: Fill) -> io::Result<u64> {
        self.allocate_for(Gpus::ALL, None, size, fill)
    }

    /// The same, open only to `gpus`. `pool` is the number of the GPU's pool that it is from, if any.
    pub fn allocate_for(
        &self,
        gpus: Gpus,
        pool: Option<u64>,
        size: u64,
        fill: Fill,
    ) -> io::Result<u64> {
        let checks = self.checks.get();
        let tracker = checks.filter(|checks| fill == Fill::Pattern && checks.follows_writes());
        let fill = tracker.map_or(fill, |_| Fill::Tracked);
        let pages = self.memory.allocate(gpus, pool, size, fill)?;
        if let Some(checks) = tracker {
            checks.allocated(pages.clone());
        }
        Ok(pages.start)
    }

    /// Frees an allocation or a code object. False if there is no such thing.
    pub fn unmap(&self, address: u64) -> bool {
        self.memory.unmap(address, |pages| {
            self.code.remove(pages);
            if let Some(checks) = self.checks.get() {
                checks.unmapped(pages);
            }
        })
    }

    /// Tells the checks that the host is about to write `to`, with a copy of `from` if that is given.
    pub fn note_written(&self, to: Range<u64>, from: Option<u64>) {
        if let Some(checks) = self.checks.get() {
            checks.written_by_host(&self.memory, to, from);
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Cause> {
        self.note_written(address..address.saturating_add(bytes.len() as u64), None);
        self.memory.write(address, bytes)
    }

    /// `external` gives the addresses of variables that the file uses without defining them.
    pub fn load(
        &self,
        file: &[u8],
        external: &dyn Fn(&str) -> Option<u64>,
    ) -> Result<CodeObject, LoadError> {
        let is_checked = self.checks.get().is_some();
        let (object, code) = load(&self.memory, self.arch, file, external, is_checked)?;
        self.code.add(code);
        Ok(object)
    }

    /// Runs every workgroup on `gpu`, or stops them all at the first fault. Adds what ran to `statistics`.
    pub fn run(
        &self,
        dispatch: &Dispatch,
        gpu: Gpus,
        host: &dyn Host,
        statistics: &mut Statistics,
    ) -> Result<(), Fault> {
        let (memory, checks) = (self.memory.seen_by(gpu), self.checks.get());
        launch(
            dispatch, self.arch, &memory, &self.code, checks, host, statistics,
        )
    }
}
