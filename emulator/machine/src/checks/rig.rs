//! For tests: runs single instructions under the checks, in whatever order the test chooses.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use hipsan_abi::checks::{Problem, Selection};
use hipsan_abi::table::{Class, Record};

use super::table_writer::TableWriter;
use super::{Checks, Kernel, Note, Observer};
use crate::barrier::Barrier;
use crate::decode::{
    Control, FlatAccess, Format, MemoryOp, Op, Part, Route, Segment, Transfer, Uniform,
};
use crate::descriptor::KernelDescriptor;
use crate::execute::{Context, Staging, Style, compile};
use crate::fault::Stop;
use crate::finding::Finding;
use crate::grid::Dispatch;
use crate::lanes::low_bits;
use crate::lock;
use crate::memory::{AddressSpace, Fill, GlobalView, Gpus, Lds, PAGE_SIZE};
use crate::side_table::SideTable;
use crate::target::{Arch, RegisterCounts, Sgpr, Vgpr};
use crate::wave::{Mode, Start, Wave};

const ARCH: Arch = Arch::Gfx942;
pub(super) const WAVES: usize = 3;
pub(super) const NO_CHECKS: Selection = Selection {
    race: false,
    init: false,
    sync: false,
    strict: false,
};

/// Releases and acquires, in code with no side table.
pub(super) const FENCE: Op = Op::Control(Control::Cache {
    reaches_device: true,
    acquires: true,
});

/// One workgroup.
pub(super) struct Rig<'a> {
    pub(super) waves: Vec<Wave>,
    /// A page that nothing has written.
    pub(super) buffer: u64,
    memory: &'a AddressSpace,
    pub(super) observer: Observer<'a>,
    lds: Lds,
    barrier: Barrier,
    waiting: u64,
    /// Each with its occurrences when it was first reported.
    found: &'a Mutex<Vec<(Finding, u64)>>,
}

/// Calls `test` with two workgroups of one launch.
pub(super) fn with_launch<T>(selection: Selection, test: impl FnOnce([Rig<'_>; 2]) -> T) -> T {
    launch_of(SideTable::default(), selection, test).0
}

/// The same for any code object. Also gives all that was found when the launch had ended.
pub(super) fn launch_of<T>(
    table: SideTable,
    selection: Selection,
    test: impl FnOnce([Rig<'_>; 2]) -> T,
) -> (T, Vec<Problem>) {
    launch_among(
        &[(0..PAGE_SIZE, PAGE_SIZE, Class::Live)],
        table,
        selection,
        test,
    )
}

/// The same, with these objects in the buffer. Each has the offsets that it owns, its size and its
/// class, and hides those before it. With none, the buffer has two pages and no bounds are checked.
pub(super) fn launch_among<T>(
    objects: &[(Range<u64>, u64, Class)],
    table: SideTable,
    selection: Selection,
    test: impl FnOnce([Rig<'_>; 2]) -> T,
) -> (T, Vec<Problem>) {
    let (memory, found) = (AddressSpace::default(), Arc::new(Mutex::new(Vec::new())));
    let listed = Arc::clone(&found);
    let checks = Checks::new(
        selection,
        Box::new(move |_, it, count| lock(&listed).push((it.clone(), count))),
    );
    let size = if objects.is_empty() { 2 * PAGE_SIZE } else { 1 };
    let [zeros, buffer] = [Fill::Zero, Fill::Tracked]
        .map(|fill| memory.allocate(Gpus::ALL, None, size, fill).unwrap());
    checks.allocated(buffer.clone());
    let writer = TableWriter::new(&memory);
    for (extent, size, class) in objects.iter().cloned() {
        let extent = buffer.start + extent.start..buffer.start + extent.end;
        writer.add(Record::new(extent.start, size, class), extent);
    }
    if !objects.is_empty() {
        checks.use_table(writer.root);
    }
    let threads = (WAVES * ARCH.wave_size()) as u32;
    let dispatch = Dispatch {
        kernel_object: zeros.start,
        kernarg: zeros.start,
        grid_size: [2 * threads, 1, 1],
        workgroup_size: [threads, 1, 1],
        group_segment_size: 256,
        private_segment_size: 64,
        packet: zeros.start,
        queue: 0,
        id: 0,
    };
    let descriptor = KernelDescriptor::read(&memory, zeros.start).unwrap();
    let launch = checks.of_launch(Kernel {
        arch: ARCH,
        dispatch: &dispatch,
        descriptor: &descriptor,
        memory: &memory,
        table: &table,
    });
    let launch = launch.unwrap();
    let result = test([0, 1].map(|index| {
        let registers = RegisterCounts {
            ordinary: 16,
            accumulation: 0,
        };
        let mut rig = Rig {
            waves: Vec::from_iter((0..WAVES).map(|index| Wave::new(index, 64, registers, 64))),
            buffer: buffer.start,
            memory: &memory,
            observer: launch.observer(),
            lds: Lds::default(),
            barrier: Barrier::default(),
            waiting: 0,
            found: &found,
        };
        rig.waves
            .iter_mut()
            .for_each(|wave| wave.reset(&Start::new(0, Mode(0xf0), &[]), u64::MAX, &[]));
        rig.lds.reset(dispatch.group_segment_size, 1);
        rig.observer.start(dispatch.group(index, 64), &rig.waves);
        rig
    }));
    launch.finish();
    (result, lock(&found).iter().map(|it| it.0.problem).collect())
}

impl<'a> Rig<'a> {
    pub(super) fn replace_checkers(
        &mut self,
        checkers: Vec<Box<dyn super::checker::Checker + 'a>>,
    ) {
        self.observer = Observer::new(ARCH, None, checkers);
        self.observer
            .start(crate::grid::Group::default(), &self.waves);
    }

    pub(super) fn found(&self) -> Vec<Problem> {
        lock(self.found).iter().map(|it| it.0.problem).collect()
    }

    pub(super) fn take_findings(&self) -> Vec<(Finding, u64)> {
        std::mem::take(&mut lock(self.found))
    }

    /// What the buffer holds.
    pub(super) fn page(&self) -> Vec<u8> {
        let mut bytes = vec![0; PAGE_SIZE as usize];
        self.memory.read(self.buffer, &mut bytes).unwrap();
        bytes
    }

    pub(super) fn is_waiting(&self, wave: usize) -> bool {
        self.waiting >> wave & 1 != 0
    }

    /// Runs `op` at `pc` on the lanes of `exec`.
    pub(super) fn step(&mut self, index: usize, pc: u64, exec: u64, op: Op) {
        let (wave, mut steps) = (&mut self.waves[index], Vec::new());
        compile(&op, Style::of(wave), &mut steps);
        let note = Note::new(pc, op, &SideTable::default());
        wave.pc = pc;
        wave.set_mask(Sgpr::EXEC, exec);
        let mut context = Context {
            global: &mut GlobalView::new(self.memory),
            lds: &mut self.lds,
            barrier: &mut self.barrier,
            staging: &mut Staging::default(),
            host: &(),
            grid_arrivals: &AtomicU64::new(0),
            takes_short_cuts: true,
            is_guarded: false,
        };
        self.observer.switch_to(index);
        self.observer.before(wave, &note);
        match steps
            .iter()
            .try_for_each(|step| step(wave, &mut context, Some(&mut self.observer)))
        {
            Ok(()) => self.observer.after(wave, &note),
            Err(Stop::Barrier) => self.waiting |= 1 << index,
            Err(_) => panic!("the wave stopped"),
        }
        let all = low_bits(WAVES as u32);
        if let Some(signalled) = self.barrier.complete(all, self.waiting) {
            self.observer
                .barrier(signalled, all & !std::mem::take(&mut self.waiting));
        }
    }
}

pub(super) fn load(size: usize, to: Vgpr) -> Transfer {
    Transfer::Load {
        to,
        format: format(size),
    }
}

pub(super) fn store(size: usize, from: Vgpr) -> Transfer {
    Transfer::Store {
        from,
        format: format(size),
    }
}

fn format(size: usize) -> Format {
    Format {
        size,
        signed: false,
        part: Part::Whole,
        clears_other_half: false,
    }
}

/// A global access to the address in two vector registers.
pub(super) fn access_at(transfer: Transfer, address: Vgpr) -> Op {
    let route = Route::Flat(FlatAccess {
        transfer,
        segment: Segment::Global,
        base: Uniform::ZERO,
        immediate: 0,
        vector: Some(address),
        is_vector_wide: true,
    });
    Op::Memory(MemoryOp {
        route,
        is_coherent: false,
    })
}

/// A flat access to `address` plus each lane's `offset`, if that is given.
pub(super) fn access(
    transfer: Transfer,
    address: u64,
    offset: Option<Vgpr>,
    is_coherent: bool,
) -> Op {
    let route = Route::Flat(FlatAccess {
        transfer,
        segment: Segment::Flat,
        base: Uniform::Constant(address),
        immediate: 0,
        vector: offset,
        is_vector_wide: false,
    });
    Op::Memory(MemoryOp { route, is_coherent })
}
