//! Matches the process's GPU code with a device: chooses one where there is a choice, and says so
//! where no kernel can run.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::OnceLock;

use anyhow::Result;
use hipsan_abi::models::{self, Table};
use hipsan_abi::stop::Array;
use hipsan_host::{Target, fatbin};

use super::hsa::{self, Handle, SUCCESS, Status, Visitor, attribute, check};
use super::stops::elements;
use crate::interpose::imports;
use crate::loaded::LoadedFile;
use crate::process::fail_soon;

pub(super) const NO_GPU: &str = "there is no usable AMD GPU, so nothing was checked; start the program \
                                 with `hipsan run`, which has an emulator, or see `hipsan doctor`";

const ISA_NAME_LENGTH: u32 = 0;
const ISA_NAME: u32 = 1;
/// A library of ROCm's has hundreds, all for the same targets, and each takes time to expand.
const BUNDLES_READ_OF_A_FILE: usize = 8;

imports! {
    from &[c"libhsa-runtime64.so.1"];
    fn hsa_agent_iterate_isas(agent: Handle, visit: Visitor, data: *mut c_void) -> Status;
    fn hsa_isa_get_info_alt(isa: Handle, attribute: u32, value: *mut c_void) -> Status;
}

/// The models that the devices could have been. Hardware has none.
static OFFER: OnceLock<Vec<Target>> = OnceLock::new();
static DEVICES: OnceLock<Vec<Target>> = OnceLock::new();

/// The targets of one bundle.
struct Unit {
    targets: Vec<Target>,
    is_in_program: bool,
}

impl Unit {
    fn runs_on(&self, device: &Target) -> bool {
        self.targets.iter().any(|target| target.runs_on(device))
    }

    /// Goes by the files, since a constructor may start HIP before any bundle is registered.
    fn all_loaded() -> Vec<Self> {
        let mut units = Vec::new();
        LoadedFile::visit_all(|file| {
            let bundles = fatbin::bundles(file.bundles().unwrap_or_default());
            units.extend(
                bundles
                    .take(BUNDLES_READ_OF_A_FILE)
                    .flatten()
                    .map(|bundle| Self {
                        targets: bundle.targets().cloned().collect(),
                        is_in_program: file.is_program(),
                    }),
            );
        });
        units
    }
}

/// Call it before HSA starts.
pub(super) fn choose_model() {
    let mut table = Table::default();
    // SAFETY: the table has the stated size. AMD's HSA answers that it has not been started.
    let status = unsafe {
        hsa::hsa_system_get_major_extension_table(
            models::EXTENSION,
            models::MAJOR_VERSION,
            size_of::<Table>(),
            (&raw mut table).cast(),
        )
    };
    if status == SUCCESS
        && OFFER.get().is_none()
        && let Table {
            offer: Some(offer),
            choose: Some(choose),
            listen: Some(listen),
        } = table
    {
        listen(falls_short);
        // SAFETY: the offer is text that lasts.
        let ids = String::from_utf8_lossy(unsafe { elements(offer()) });
        let offer = OFFER.get_or_init(|| ids.split(' ').map(Target::new).collect());
        choose(best(offer, &Unit::all_loaded()));
    }
}

extern "C" fn falls_short(message: Array) {
    // SAFETY: the text lasts for this call.
    fail_soon(String::from_utf8_lossy(unsafe { elements(message) }).into_owned());
}

/// The first model that runs the most of the program's own code, and then of its libraries'.
fn best(offer: &[Target], units: &[Unit]) -> usize {
    let score = |model| {
        let running = || units.iter().filter(|unit| unit.runs_on(model));
        (
            running().filter(|unit| unit.is_in_program).count(),
            running().count(),
        )
    };
    let best = (0..offer.len()).min_by_key(|&position| Reverse(score(&offer[position])));
    best.unwrap_or(0)
}

/// Call it once HSA has started.
pub(super) fn learn_devices(gpus: &[Handle]) -> Result<()> {
    let mut devices = BTreeSet::new();
    for &gpu in gpus {
        // SAFETY: the visitor and its data belong together.
        let isas = hsa::handles(|visit, data| unsafe { hsa_agent_iterate_isas(gpu, visit, data) })?;
        // The first is the processor's own. Its generic target follows.
        if let Some(&isa) = isas.first() {
            devices.extend(target_of(isa)?);
        }
    }
    DEVICES.get_or_init(|| devices.into_iter().collect());
    Ok(())
}

fn target_of(isa: Handle) -> Result<Option<Target>> {
    // SAFETY: the length is a `u32`.
    let length: u32 =
        unsafe { attribute(|value| hsa_isa_get_info_alt(isa, ISA_NAME_LENGTH, value)) }?;
    let mut name = vec![0u8; length as usize + 1];
    // SAFETY: the buffer holds the name, and the terminator that some versions write.
    let status = unsafe { hsa_isa_get_info_alt(isa, ISA_NAME, name.as_mut_ptr().cast()) };
    check(status, "name an instruction set")?;
    Ok(Target::named_in(&name))
}

pub(super) fn has_devices() -> bool {
    DEVICES.get().is_some_and(|devices| !devices.is_empty())
}

/// Whether code for one of these targets runs on a device of this process.
pub(super) fn any_runs(targets: &[Target]) -> bool {
    let mut devices = DEVICES.get().into_iter().flatten();
    devices.any(|device| targets.iter().any(|target| target.runs_on(device)))
}

/// Says why no kernel can run, if the process has GPU code and none of it is for its devices.
pub(super) fn obstacle() -> Option<String> {
    let units = Unit::all_loaded();
    let targets = Vec::from_iter(units.into_iter().flat_map(|unit| unit.targets));
    (!targets.is_empty() && !any_runs(&targets)).then(|| lack_of_code("the program", &targets))
}

/// Says that `what`, which was built for `targets`, has no code for the devices.
pub(super) fn lack_of_code(what: &str, targets: &[Target]) -> String {
    let list = |targets: &[Target]| {
        let names = BTreeSet::from_iter(targets.iter().map(Target::to_string));
        Vec::from_iter(names).join(", ")
    };
    let devices = DEVICES.get().map_or(&[][..], Vec::as_slice);
    let processor = devices.first().map_or("", Target::processor);
    let or_choose = match OFFER.get() {
        Some(_) => ", or choose another device with `hipsan run --arch`",
        None => "",
    };
    format!(
        "{what} has no code for {}, only for {}; build it with --offload-arch={processor}{or_choose}",
        list(devices),
        list(targets),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_own_code_decides_before_its_libraries() {
        let offer = ["gfx942:xnack-", "gfx942:xnack+", "gfx90a:xnack-", "gfx1100"].map(Target::new);
        let unit = |ids: &str, is_in_program| Unit {
            targets: ids.split(' ').map(Target::new).collect(),
            is_in_program,
        };
        let library = || unit("gfx942 gfx90a", false);
        assert_eq!(best(&offer, &[]), 0);
        assert_eq!(best(&offer, &[unit("gfx906", true)]), 0);
        assert_eq!(best(&offer, &[unit("gfx942:xnack+", true)]), 1);
        assert_eq!(best(&offer, &[unit("gfx1100 gfx90a", true), library()]), 2);
        assert_eq!(
            best(&offer, &[library(), library(), unit("gfx1100", true)]),
            3
        );
    }
}
