//! The shape of what a copy or a fill touches.

use std::ops::Range;

/// A row of bytes that is repeated along up to two axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rows {
    width: u64,
    /// Each is a count and a pitch.
    axes: [[u64; 2]; 2],
}

impl Rows {
    pub(crate) const fn one(width: u64) -> Self {
        let axes = [[1, 0]; 2];
        Self { width, axes }
    }

    /// `count` times, each `pitch` bytes after the last.
    pub(crate) fn repeated(self, count: u64, pitch: u64) -> Self {
        if count == 0 || self.width == 0 {
            Self::one(0)
        } else if count == 1 {
            self
        } else if !self.is_one() {
            let axes = [self.axes[0], [count, pitch]];
            Self { axes, ..self }
        } else if pitch <= self.width {
            Self::one((count - 1).saturating_mul(pitch).saturating_add(self.width))
        } else {
            let axes = [[count, pitch], [1, 0]];
            Self { axes, ..self }
        }
    }

    pub(crate) fn is_one(self) -> bool {
        self.axes[0][0] == 1
    }

    /// From the first byte to the last.
    pub(crate) fn length(self) -> u64 {
        let before_last = self
            .axes
            .map(|[count, pitch]| (count - 1).saturating_mul(pitch));
        before_last
            .into_iter()
            .fold(self.width, u64::saturating_add)
    }

    pub(crate) fn ranges(self, start: u64) -> impl Iterator<Item = Range<u64>> {
        let along = |[count, pitch]: [u64; 2], start: u64| {
            (0..count).map(move |index| start.wrapping_add(index.wrapping_mul(pitch)))
        };
        let starts = along(self.axes[1], start).flat_map(move |slice| along(self.axes[0], slice));
        starts.map(move |start| start..start.saturating_add(self.width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_ends_with_its_last_row_and_never_wraps() {
        let rows = Rows::one(2).repeated(5, 2).repeated(3, 16);
        assert_eq!((rows.length(), rows.repeated(2, 64).length()), (42, 106));
        let starts = rows
            .repeated(2, 64)
            .ranges(100)
            .map(|row| (row.start, row.end - row.start));
        assert!(starts.eq([100, 116, 132, 164, 180, 196].map(|start| (start, 10))));
        assert_eq!(rows.repeated(0, 64).length(), 0);
        assert_eq!(Rows::one(0).repeated(3, 16).length(), 0);
        assert_eq!(rows.repeated(u64::MAX, 64).length(), u64::MAX);
    }
}
