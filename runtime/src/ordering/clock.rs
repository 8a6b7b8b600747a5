//! Vector clocks for queued work.
//!
//! A clock has an entry for each *track*: a chain of works, each ordered after the one before. A new
//! work joins any track whose last work it knows. So there are about as many tracks as things that can
//! run at once, however many streams and graphs come and go.

/// A work's track, and its number among all works, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tick {
    pub(crate) track: usize,
    pub(crate) serial: u64,
}

/// For each track, the last of its works that is known to be complete.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clock(Vec<u64>);

impl Clock {
    fn get(&self, track: usize) -> u64 {
        self.0.get(track).copied().unwrap_or(0)
    }

    pub(crate) fn knows(&self, tick: Tick) -> bool {
        self.get(tick.track) >= tick.serial
    }

    /// The last that it knows of each track.
    pub(super) fn ticks(&self) -> impl Iterator<Item = Tick> {
        (self.0.iter().enumerate()).map(|(track, &serial)| Tick { track, serial })
    }

    pub(super) fn learn(&mut self, tick: Tick) {
        self.0.resize(self.0.len().max(tick.track + 1), 0);
        self.0[tick.track] = self.0[tick.track].max(tick.serial);
    }

    pub(crate) fn join(&mut self, other: &Self) {
        other.ticks().for_each(|tick| self.learn(tick));
    }

    /// Keeps only what both know.
    pub(super) fn meet(&mut self, other: &Self) {
        for (track, serial) in self.0.iter_mut().enumerate() {
            *serial = other.get(track).min(*serial);
        }
    }
}

#[derive(Default)]
pub(super) struct Tracks {
    /// Knows every work so far.
    pub(super) all: Clock,
    works: u64,
}

impl Tracks {
    /// For a new work that comes after all that `clock` knows. That then knows it too.
    pub(super) fn extend(&mut self, clock: &mut Clock) -> Tick {
        let known = self.all.ticks().find(|&last| clock.knows(last));
        self.works += 1;
        let tick = Tick {
            track: known.map_or(self.all.0.len(), |last| last.track),
            serial: self.works,
        };
        self.all.learn(tick);
        clock.learn(tick);
        tick
    }
}
