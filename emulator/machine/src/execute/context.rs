//! What a step of a compiled instruction is, and what it can reach.

use std::sync::atomic::AtomicU64;

use super::watcher::Watch;
use crate::barrier::Barrier;
use crate::decode::Kind;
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
    /// The reference machine takes none.
    pub(crate) takes_short_cuts: bool,
    /// A flat or scalar access is made only if the bounds check has cleared its memory, and otherwise declined.
    pub(crate) is_guarded: bool,
}

/// Which states of a wave a step must be right in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// Operands count as they are.
    Usual,
    /// Denormal singles may count as zero.
    Flushing,
    /// Any.
    General,
}

impl Style {
    pub(crate) const COUNT: usize = 3;

    #[inline(always)]
    pub(crate) fn of(wave: &Wave) -> Self {
        if (wave.register_offsets != [0; 4]) | wave.mode.saturates() {
            Self::General
        } else if wave.mode.flushes_f32_inputs() | wave.mode.flushes_f32_results() {
            Self::Flushing
        } else {
            Self::Usual
        }
    }

    /// Whether an operand of this kind is just what its register holds.
    pub(super) fn leaves_alone(self, kind: Kind) -> bool {
        self == Self::Usual || self == Self::Flushing && kind != Kind::F32
    }
}

/// Working space for one instruction, kept between instructions so that it need not be cleared.
pub(crate) struct Staging {
    /// What goes to memory, and what comes from it.
    pub(super) data: [Data; 2],
    pub(super) addresses: [u64; LANES],
    /// From the start of a window.
    pub(super) offsets: Row,
    /// Of a matrix product, unpacked.
    pub(super) single_factors: [Vec<f32>; 2],
    pub(super) double_factors: [Vec<f64>; 2],
}

impl Default for Staging {
    fn default() -> Self {
        Self {
            offsets: Row::ZERO,
            single_factors: Default::default(),
            double_factors: Default::default(),
            data: [[Row::ZERO; 4]; 2],
            addresses: [0; LANES],
        }
    }
}

multiversion! {
    /// Boxes a step whose loops are worth vectorising.
    fn vectorised(wave: &mut Wave, context: &mut Context<'_, '_>, watch: Watch<'_>) -> Step as Execute
}

/// A step that changes registers and cannot fail.
pub(super) fn on_wave(body: impl Fn(&mut Wave) + Send + Sync + 'static) -> Execute {
    Box::new(move |wave, _, _| {
        body(wave);
        Ok(())
    })
}
