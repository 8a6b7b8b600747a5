//! `--check sync`: mistakes in how lanes, waves and loads wait for each other.

mod barriers;
mod lane_masks;
mod scoreboard;
#[cfg(test)]
mod tests;

pub(super) use barriers::Barriers;
pub(super) use lane_masks::LaneMasks;
pub(super) use scoreboard::Scoreboard;
