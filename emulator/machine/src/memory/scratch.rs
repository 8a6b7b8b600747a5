//! The stacks of a wave's lanes.
//!
//! As in hardware they are interleaved word by word, so when all lanes use the same offset, which
//! is usual, an access is a copy of whole rows. Rows are added as the stack is first touched.

use super::{Access, Data, Memory, Space, update_unshared};
use crate::fault::{Cause, Step, Stop};
use crate::lanes::{LANES, Row, lanes_of, lanes_where};

#[derive(Clone, PartialEq)]
pub(crate) struct Scratch {
    /// Bytes for each lane.
    limit: u32,
    rows: Vec<Row>,
}

impl Scratch {
    pub(crate) fn new(size: u32) -> Self {
        Self {
            limit: size.saturating_add(3) & !3,
            rows: Vec::new(),
        }
    }

    pub(crate) fn reset(&mut self) {
        self.rows.clear();
    }

    /// Checks one lane's access, makes room for it and returns its offset.
    #[inline(always)]
    fn reach(&mut self, access: Access<'_>, lane: usize) -> Result<usize, Stop> {
        let offset = access.addresses[lane] as u32;
        let end = offset as usize + access.size;
        if end > self.limit as usize {
            return Err(Cause::StackOverflow {
                offset,
                limit: self.limit,
            }
            .in_lane(lane));
        }
        if end > self.rows.len() * 4 {
            self.rows.resize(end.div_ceil(4), Row::FRESH);
        }
        Ok(offset as usize)
    }

    /// The rows that `access` covers, if it is to the same whole words in every lane.
    #[inline(always)]
    fn uniform_rows(&mut self, access: Access<'_>) -> Result<Option<&mut [Row]>, Stop> {
        let offset = self.reach(access, access.lanes.trailing_zeros() as usize % LANES)?;
        let others = lanes_where(access.lanes, |lane| {
            access.addresses[lane] as u32 != offset as u32
        });
        let uniform = others == 0 && (offset | access.size).is_multiple_of(4);
        Ok(uniform.then(|| &mut self.rows[offset / 4..][..access.size / 4]))
    }

    fn load_lanes(&mut self, access: Access<'_>, data: &mut Data) -> Step {
        for lane in lanes_of(access.lanes) {
            let offset = self.reach(access, lane)?;
            let width = access.size.min(4);
            for (word, row) in data[..access.size.div_ceil(4)].iter_mut().enumerate() {
                let (first, shift) = (offset / 4 + word, offset % 4 * 8);
                let mut window = u64::from(self.rows[first][lane]);
                if offset % 4 + width > 4 {
                    window |= u64::from(self.rows[first + 1][lane]) << 32;
                }
                row[lane] = (window >> shift) as u32 & (u32::MAX >> (32 - width * 8));
            }
        }
        Ok(())
    }

    fn store_lanes(&mut self, access: Access<'_>, data: &Data) -> Step {
        for lane in lanes_of(access.lanes) {
            let offset = self.reach(access, lane)?;
            let width = access.size.min(4);
            for (word, row) in data[..access.size.div_ceil(4)].iter().enumerate() {
                let (first, shift) = (offset / 4 + word, offset % 4 * 8);
                let mask = u64::from(u32::MAX >> (32 - width * 8)) << shift;
                let bits = u64::from(row[lane]) << shift & mask;
                let low = &mut self.rows[first][lane];
                *low = *low & !(mask as u32) | bits as u32;
                if mask >> 32 != 0 {
                    let high = &mut self.rows[first + 1][lane];
                    *high = *high & !((mask >> 32) as u32) | (bits >> 32) as u32;
                }
            }
        }
        Ok(())
    }
}

impl Memory for Scratch {
    const SPACE: Space = Space::Scratch;

    #[inline(always)]
    fn load(&mut self, access: Access<'_>, data: &mut Data) -> Step {
        let Some(rows) = self.uniform_rows(access)? else {
            return self.load_lanes(access, data);
        };
        for (to, from) in data.iter_mut().zip(rows) {
            to.blend(from, access.lanes);
        }
        Ok(())
    }

    #[inline(always)]
    fn store(&mut self, access: Access<'_>, data: &Data) -> Step {
        let Some(rows) = self.uniform_rows(access)? else {
            return self.store_lanes(access, data);
        };
        for (to, from) in rows.iter_mut().zip(data) {
            to.blend(from, access.lanes);
        }
        Ok(())
    }

    fn update(
        &mut self,
        access: Access<'_>,
        change: &dyn Fn(usize, u64) -> u64,
        old: &mut Data,
    ) -> Step {
        update_unshared(self, access, change, old)
    }
}
