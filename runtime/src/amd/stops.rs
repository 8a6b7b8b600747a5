//! Asks where a kernel stopped. Only a device with [the extension](hipsan_abi::stop) can say.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::OnceLock;

use hipsan_abi::stop::{self, Array, Place, Reason, Table};
use hipsan_host::symbolize::Symbolizer;
use hipsan_host::{Finding, Frame, Options, demangle};

use super::{checks, executables, hsa};
use crate::session::Session;

const PLACES_SHOWN: usize = 8;

pub(super) const NO_TEXTURES: &str =
    "textures, surfaces and arrays are unsupported on the emulator; run this program on a GPU";

static TABLE: OnceLock<Table> = OnceLock::new();

/// Also starts the checks that only such a device has, or fails if there is none.
pub(super) fn look_for_extension(options: &Options) -> anyhow::Result<()> {
    let mut table = Table::default();
    // SAFETY: the table has the stated size.
    let status = unsafe {
        hsa::hsa_system_get_major_extension_table(
            stop::EXTENSION,
            stop::MAJOR_VERSION,
            size_of::<Table>(),
            (&raw mut table).cast(),
        )
    };
    let Some(start_checks) = table.start_checks.filter(|_| status == hsa::SUCCESS) else {
        return options.refuse_emulator_checks().map_err(Into::into);
    };
    TABLE.get_or_init(|| table);
    start_checks(options.emulator_checks(), checks::listen);
    Ok(())
}

pub(super) fn is_emulated() -> bool {
    TABLE.get().is_some()
}

/// Makes a call into HIP that can only take long by waiting for the device.
pub(super) fn waiting<T>(call: impl FnOnce() -> T) -> T {
    let Some((begin, end)) = TABLE
        .get()
        .and_then(|table| table.begin_wait.zip(table.end_wait))
    else {
        return call();
    };
    begin();
    let result = call();
    end(false);
    result
}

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
        // SAFETY: the stop and its arrays, of these types, last until the handler returns.
        let (stop, description, places) = unsafe {
            let stop = TABLE.get()?.current_stop?().as_ref()?;
            (
                stop,
                elements::<u8>(stop.description),
                elements::<Place>(stop.places),
            )
        };
        let mut symbolizers = BTreeMap::new();
        let places = places.iter().filter_map(|place| {
            let symbolizer = symbolizers.entry(place.file.address).or_insert_with(|| {
                // SAFETY: as above.
                Symbolizer::new(unsafe { elements::<u8>(place.file) }).ok()
            });
            Some((symbolizer.as_ref()?.frames(place.offset), place.waves))
        });
        Some(Self {
            reason: stop.reason,
            description: String::from_utf8_lossy(description).into_owned(),
            packet: stop.packet,
            kernel: executables::kernel(stop.kernel_object)
                .map(|loaded| demangle(&loaded.kernel.symbol)),
            block: stop.block,
            thread: stop.thread,
            places: places.collect(),
        })
    }

    /// Adds the kernel, the thread and the line of a fault.
    pub(super) fn locate(&self, session: &Session, finding: &mut Finding) {
        finding.block = Some(self.block);
        finding.thread = Some(self.thread);
        if let Some((frames, _)) = self.places.first() {
            finding.stack.clone_from(frames);
        }
        self.name_launch(session, finding);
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

/// # Safety
/// The array is of `T`, and outlives the result.
pub(super) unsafe fn elements<'a, T>(array: Array) -> &'a [T] {
    // SAFETY: passed on from the caller.
    unsafe { std::slice::from_raw_parts(array.address as *const T, array.length as usize) }
}
