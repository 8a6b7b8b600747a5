//! What a compiled instruction is, and what it can reach.

use std::sync::atomic::AtomicU64;

use super::watcher::Watch;
use crate::barrier::Barrier;
use crate::fault::Step;
use crate::grid::Host;
use crate::lanes::{LANES, Row};
use crate::memory::{Data, GlobalView, Lds};
use crate::simd::multiversion;
use crate::wave::Wave;

pub(crate) type Execute =
    Box<dyn Fn(&mut Wave, &mut Context<'_, '_>, Watch<'_>) -> Step + Send + Sync>;

/// What an instruction can reach besides its wave.
pub(crate) struct Context<'a, 'space> {
    pub(crate) global: &'a mut GlobalView<'space>,
    pub(crate) lds: &'a mut Lds,
    pub(crate) barrier: &'a mut Barrier,
    pub(crate) staging: &'a mut Staging,
    pub(crate) host: &'a dyn Host,
    /// How many waves have come to the dispatch's barriers between workgroups.
    pub(crate) grid_arrivals: &'a AtomicU64,
}

/// What a computation gives for each lane.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) words: [Row; 2],
    pub(super) flags: u64,
}

/// Working space for one instruction, kept between instructions so that it need not be cleared.
pub(crate) struct Staging {
    pub(super) sources: [[Row; 2]; 3],
    pub(super) outputs: [Output; 2],
    /// What goes to memory, and what comes from it.
    pub(super) data: [Data; 2],
    pub(super) addresses: [u64; LANES],
}

impl Default for Staging {
    fn default() -> Self {
        Self {
            sources: [[Row::ZERO; 2]; 3],
            outputs: [Output {
                words: [Row::ZERO; 2],
                flags: 0,
            }; 2],
            data: [[Row::ZERO; 4]; 2],
            addresses: [0; LANES],
        }
    }
}

multiversion! {
    /// Boxes an instruction whose loops are worth vectorising.
    fn vectorised(wave: &mut Wave, context: &mut Context<'_, '_>, watch: Watch<'_>) -> Step as Execute
}

/// An instruction that changes registers and cannot fail.
pub(super) fn on_wave(body: impl Fn(&mut Wave) + Send + Sync + 'static) -> Execute {
    Box::new(move |wave, _, _| {
        body(wave);
        Ok(())
    })
}
