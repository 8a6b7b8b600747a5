//! Matches the process's GPU code with a device: chooses one where there is a choice, and says so
//! where no kernel can run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use hipsan_host::{Target, fatbin};

use super::emulator;
use crate::hsa::Agent;
use crate::os::loaded::LoadedFile;
use crate::process::{with_registry, with_session};

pub(super) const NO_GPU: &str = "there is no usable AMD GPU, so nothing was checked; start the program \
                                 with `hipsan run`, which has an emulator, or see `hipsan doctor`";

/// A library of ROCm's has hundreds, all for the same targets.
const BUNDLES_READ_OF_A_FILE: usize = 8;

/// The targets of one bundle, or of a file's OpenMP regions.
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
            let bundles = fatbin::targets_of_bundles(file.bundles().unwrap_or_default());
            let images = file.section(fatbin::OPENMP_SECTION).unwrap_or_default();
            let of_openmp = Vec::from_iter(fatbin::openmp_images(images).map(|it| it.0));
            let of_openmp = Some(of_openmp).filter(|targets| !targets.is_empty());
            units.extend(
                bundles
                    .take(BUNDLES_READ_OF_A_FILE)
                    .chain(of_openmp)
                    .map(|targets| Self {
                        targets,
                        is_in_program: file.is_program(),
                    }),
            );
        });
        units
    }
}

/// Call it before HSA starts.
pub(super) fn choose_model() {
    emulator::choose_model(|offer| best(offer, &Unit::all_loaded()));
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
pub(super) fn learn_devices(gpus: &[Agent]) -> Result<()> {
    let mut devices = BTreeSet::new();
    for gpu in gpus {
        devices.extend(gpu.target()?);
    }
    with_registry(|it| it.amd.devices = devices.into_iter().collect());
    Ok(())
}

/// Also before HSA has started. Empty if they are real, and not known yet.
pub(super) fn expected_devices() -> Vec<Target> {
    choose_model();
    with_registry(|it| match it.amd.devices.is_empty() {
        true => Vec::from_iter(it.amd.model.clone()),
        false => it.amd.devices.clone(),
    })
}

pub(super) fn has_devices() -> bool {
    with_registry(|it| !it.amd.devices.is_empty())
}

/// Whether code for one of these targets runs on a device of this process.
pub(super) fn any_runs(targets: &[Target]) -> bool {
    let is_served = |device| targets.iter().any(|target| target.runs_on(device));
    with_registry(|it| it.amd.devices.clone())
        .iter()
        .any(is_served)
}

/// Says why no kernel can run, if there is no GPU, or none that any of the process's code is for.
pub(super) fn note_obstacle(has_hsa: bool) {
    let obstacle = if has_hsa && with_registry(|it| !it.amd.arch.is_empty()) {
        let units = Unit::all_loaded();
        let targets = Vec::from_iter(units.into_iter().flat_map(|unit| unit.targets));
        if targets.is_empty() || any_runs(&targets) {
            return;
        }
        lack_of_code("the program", &targets)
    } else {
        NO_GPU.to_owned()
    };
    with_session(|session| {
        session.reporter.set_obstacle(obstacle);
        Ok(())
    });
}

/// Says that `what`, which was built for `targets`, has no code for the devices.
pub(super) fn lack_of_code(what: &str, targets: &[Target]) -> String {
    let (devices, has_choice) =
        with_registry(|it| (it.amd.devices.clone(), it.amd.offer.is_some()));
    let processor = devices.first().map_or("", Target::processor);
    let or_choose = match has_choice {
        true => ", or choose another device with `hipsan run --arch`",
        false => "",
    };
    format!(
        "{what} has no code for {}, only for {}; build it with --offload-arch={processor}{or_choose}",
        list(&devices),
        list(targets),
    )
}

/// The same of a library of ROCm's, which its user does not build.
pub(super) fn lack_of_code_in_library(library: &str, targets: &[Target]) -> String {
    let (devices, has_choice) =
        with_registry(|it| (it.amd.devices.clone(), it.amd.offer.is_some()));
    let remedy = match has_choice {
        true => "build the program for one of those, and run it on that",
        false => "use a ROCm that supports this GPU",
    };
    let (devices, targets) = (list(&devices), list(targets));
    format!("{library} has no code for {devices}, only for {targets}; {remedy}")
}

fn list(targets: &[Target]) -> String {
    let names = BTreeSet::from_iter(targets.iter().map(Target::to_string));
    Vec::from_iter(names).join(", ")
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
