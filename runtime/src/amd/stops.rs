//! Asks where a kernel stopped. Only a device with [the extension](hipsan_abi::stop) can say.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use hipsan_abi::stop::Reason;
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Finding, Frame, demangle};

use super::emulator::with_current_stop;
use crate::process::with_registry;
use crate::session::Session;

const PLACES_SHOWN: usize = 8;

pub(super) const NO_TEXTURES: &str =
    "textures, surfaces and arrays are unsupported on the emulator; run this program on a GPU";

pub(super) struct Stop {
    pub(super) reason: Reason,
    /// What the fault was.
    pub(super) description: String,
    packet: u64,
    /// `None` for HIP's own.
    kernel: Option<String>,
    block: [u32; 3],
    thread: [u32; 3],
    /// Inlined frames, and the number of waves there.
    places: Vec<(Vec<Frame>, u64)>,
}

impl Stop {
    /// The stop that the calling error handler is being told of.
    pub(super) fn current() -> Option<Self> {
        with_current_stop(|stop, description, places| {
            let mut symbolizers = BTreeMap::new();
            let places = places.iter().filter_map(|place| {
                let read = || Symbolizer::new(place.file).ok();
                let symbolizer = symbolizers.entry(place.code_object).or_insert_with(read);
                Some((symbolizer.as_ref()?.frames(place.offset), place.waves))
            });
            let symbol = with_registry(|it| {
                let loaded = it.amd.kernels.get(&stop.kernel_object);
                loaded.map(|loaded| loaded.kernel.symbol.clone())
            });
            Self {
                reason: stop.reason,
                description,
                packet: stop.packet,
                kernel: symbol.as_deref().map(demangle),
                block: stop.block,
                thread: stop.thread,
                places: places.collect(),
            }
        })
    }

    /// Adds the kernel, the thread and the line of a fault.
    pub(super) fn locate(&self, session: &Session, finding: &mut Finding) {
        finding.block = Some(self.block);
        finding.thread = Some(self.thread);
        finding.stack = self.frames().to_vec();
        self.name_launch(session, finding);
    }

    /// Of a fault's instruction.
    pub(super) fn frames(&self) -> &[Frame] {
        self.places.first().map_or(&[], |(frames, _)| frames)
    }

    pub(super) fn name_launch(&self, session: &Session, finding: &mut Finding) {
        if self.kernel.is_some() {
            session.name_launch(self.packet, finding);
        }
    }

    /// Whether the fault is in one of HIP's functions for textures and surfaces.
    pub(super) fn is_in_texture_access(&self) -> bool {
        const HEADERS: [&str; 2] = ["/amd_detail/texture_", "/amd_detail/amd_surface_"];
        let mut frames = self.places.iter().flat_map(|(frames, _)| frames);
        frames.any(|Frame { function, file, .. }| {
            function
                .as_ref()
                .is_some_and(|name| name.starts_with("__ockl_image_"))
                || file
                    .as_ref()
                    .is_some_and(|path| HEADERS.iter().any(|it| path.contains(it)))
        })
    }

    /// Says that the kernel `ended` so, and lists its waves by source line.
    pub(super) fn waves(&self, session: &Session, ended: &str) -> String {
        let mut lines = BTreeMap::<String, u64>::new();
        for (frames, waves) in &self.places {
            *lines.entry(session.reporter.place(frames)).or_default() += waves;
        }
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|&(_, waves)| Reverse(waves));

        let kernel = self.kernel.as_deref().unwrap_or("one of HIP's kernels");
        let mut text = format!("{kernel} {ended}; its waves were:");
        for (place, waves) in lines.iter().take(PLACES_SHOWN) {
            let _ = write!(text, "\n{waves} in {place}");
        }
        let rest: u64 = lines.iter().skip(PLACES_SHOWN).map(|line| line.1).sum();
        if rest > 0 {
            let _ = write!(text, "\n{rest} elsewhere");
        }
        text
    }
}
