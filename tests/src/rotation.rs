//! Chooses the GPUs that a test program runs on.
//!
//! Running everything everywhere takes too long for each change. So a program runs once at each
//! optimisation level: at one of them on the main GPU, and at the other on some other GPU. Its name
//! and a seed decide which, so a run can be repeated, and a new program moves no other.
//! The short run leaves out most of the unoptimised builds.

use std::env;

use anyhow::{Context, Result};
use hipsan_abi::finding::mix;
use hipsan_abi::gpus::Arch;

/// Golden reports are written from this one.
pub const MAIN: Target = Target {
    arch: Arch::Gfx942,
    level: "-O2",
};
const LEVELS: [&str; 2] = [MAIN.level, "-O0"];
/// Which programs also run unoptimised. The length must not divide the number of places, or this would follow the choice of GPU.
const IN_SHORT_RUN: [bool; 5] = [true, false, false, false, false];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub arch: Arch,
    pub level: &'static str,
}

pub enum Rotation {
    /// Each seed moves every program on by one place.
    Shares { seed: u64, is_short: bool },
    /// Every program at every level on these.
    Everything(Vec<Arch>),
}

/// One GPU of each instruction set.
fn gpus() -> impl Iterator<Item = Arch> {
    Arch::DISTINCT.into_iter()
}

pub(crate) fn at_each_level(arch: Arch) -> [Target; 2] {
    LEVELS.map(|level| Target { arch, level })
}

fn seed() -> Result<u64> {
    let seed = env::var("HIPSAN_SEED").map_or(Ok(0), |seed| seed.parse());
    seed.context("in HIPSAN_SEED")
}

fn choose<T: Copy>(places: &[T], name: &str, seed: u64) -> Option<T> {
    let start = name.bytes().fold(0, |hash, byte| mix(hash, byte.into())) >> 32;
    let place = start.wrapping_add(seed).checked_rem(places.len() as u64)?;
    Some(places[place as usize])
}

/// For a test with this name that runs in one place only.
pub fn one_of<T: Copy>(places: &[T], name: &str) -> Result<T> {
    choose(places, name, seed()?).context("there is no place to choose")
}

impl Rotation {
    pub fn from_env() -> Result<Self> {
        let arch = |name: &str| name.parse().context("in HIPSAN_TEST_GPUS");
        Ok(match env::var("HIPSAN_TEST_GPUS").as_deref() {
            Ok("all") => Self::Everything(gpus().collect()),
            Ok(list) => Self::Everything(list.split(',').map(arch).collect::<Result<_>>()?),
            Err(_) => Self::Shares {
                seed: seed()?,
                is_short: !crate::is_thorough(),
            },
        })
    }

    /// For the build with this name, which does not apply to the `excluded` targets.
    pub fn targets(&self, name: &str, excluded: &[Target]) -> Vec<Target> {
        let applies = |target: &Target| !excluded.contains(target);
        let (seed, is_short) = match self {
            Self::Everything(all) => {
                let targets = all.iter().copied().flat_map(at_each_level);
                return targets.filter(applies).collect();
            }
            Self::Shares { seed, is_short } => (*seed, *is_short),
        };
        let others = gpus().filter(|&arch| arch != MAIN.arch);
        let places = Vec::from_iter(others.flat_map(at_each_level).filter(applies));
        if !applies(&MAIN) {
            return places;
        }
        let away = choose(&places, name, seed);
        let has_both_levels = !is_short || choose(&IN_SHORT_RUN, name, seed) == Some(true);
        let at_home = at_each_level(MAIN.arch).into_iter();
        at_home
            .map(|home| away.filter(|it| it.level == home.level).unwrap_or(home))
            .filter(|it| it.level == MAIN.level || has_both_levels)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::Program;

    fn other_targets() -> Vec<Target> {
        let others = gpus().filter(|&arch| arch != MAIN.arch);
        others.flat_map(at_each_level).collect()
    }

    fn away(name: &str, seed: u64, excluded: &[Target]) -> Target {
        let targets = Rotation::Shares {
            seed,
            is_short: false,
        }
        .targets(name, excluded);
        assert_eq!([targets[0].level, targets[1].level], LEVELS);
        let (home, away): (Vec<Target>, _) = targets.iter().partition(|it| it.arch == MAIN.arch);
        assert_eq!((home.len(), away.len()), (1, 1));
        away[0]
    }

    #[test]
    fn every_gpu_has_a_share_of_the_programs_at_each_level() {
        let programs = Program::find_all(Path::new(env!("CARGO_MANIFEST_DIR"))).unwrap();
        let taken = Vec::from_iter(programs.iter().map(|it| away(&it.name, 0, &[])));
        for target in other_targets() {
            assert!(taken.contains(&target), "{target:?}");
        }
    }

    #[test]
    fn a_short_run_always_has_the_optimised_build_and_some_seed_the_other() {
        let targets = |seed| {
            Rotation::Shares {
                seed,
                is_short: true,
            }
            .targets("pass/a/b", &[])
        };
        let runs = Vec::from_iter((0..5).map(targets));
        assert!(runs.iter().all(|it| it[0].level == MAIN.level));
        assert_eq!(runs.concat().len(), 6);
    }

    #[test]
    fn the_seeds_take_a_program_everywhere_that_it_applies() {
        let excluded = at_each_level(Arch::Gfx90a)[1];
        let mut wanted = other_targets();
        wanted.retain(|&target| target != excluded);
        let seeds = 0..wanted.len() as u64;
        let taken = Vec::from_iter(seeds.map(|seed| away("pass/a/b", seed, &[excluded])));
        assert!(wanted.iter().all(|target| taken.contains(target)));
    }
}
