//! Data-parallel primitives: the first source of an instruction is read from another lane.

use crate::decode::syntax::{Assembly, Decoded, Unsupported};
use crate::lanes::{LANES, has_lane, lanes_where};

const ROW: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Dpp {
    /// For each lane, the lane that it reads, if there is one.
    from: [Option<u8>; LANES],
    /// The lanes that the row and bank masks let write.
    writable: u64,
    /// A lane with nothing to read takes zero. Otherwise it is not written.
    zero_if_invalid: bool,
    reads_disabled_lanes: bool,
}

type Pattern = Box<dyn Fn(usize) -> Option<usize>>;

impl Dpp {
    pub(super) fn parse(assembly: &mut Assembly<'_>) -> Decoded<Option<Self>> {
        let Some(pattern) = pattern(assembly)? else {
            return Ok(None);
        };
        let rows = assembly.number("row_mask")?;
        let banks = assembly.number("bank_mask")?.unwrap_or(0xf);
        Ok(Some(Self {
            from: std::array::from_fn(|lane| pattern(lane).map(|from| from as u8)),
            writable: lanes_where(u64::MAX, |lane| {
                rows.unwrap_or(0xf) >> (lane / ROW) & banks >> (lane / 4 % 4) & 1 != 0
            }),
            // DPP8, which has no row mask, always takes zero.
            zero_if_invalid: assembly.number("bound_ctrl")?.is_some() || rows.is_none(),
            reads_disabled_lanes: assembly.number("fi")? == Some(1),
        }))
    }

    /// The lane that `lane` reads. With `None` it takes zero, if it is written at all.
    #[inline(always)]
    pub(crate) fn source_of(&self, lane: usize, exec: u64) -> Option<usize> {
        let from = self.from[lane].map(usize::from);
        from.filter(|&from| self.reads_disabled_lanes || has_lane(exec, from))
    }

    pub(crate) fn written_lanes(&self, exec: u64) -> u64 {
        lanes_where(exec & self.writable, |lane| {
            self.zero_if_invalid || self.source_of(lane, exec).is_some()
        })
    }
}

fn pattern(assembly: &mut Assembly<'_>) -> Decoded<Option<Pattern>> {
    for name in ["quad_perm", "dpp8"] {
        if let Some(order) = assembly.list(name)? {
            return Ok(Some(Box::new(move |lane| {
                Some(lane - lane % order.len() + order[lane % order.len()])
            })));
        }
    }
    for (name, flipped) in [("row_mirror", 15), ("row_half_mirror", 7)] {
        if assembly.flag(name) {
            return Ok(Some(Box::new(move |lane| Some(lane ^ flipped))));
        }
    }
    type Counted = fn(usize, usize) -> Option<usize>;
    let counted: [(&str, Counted); 11] = [
        ("row_shl", |lane, n| {
            (lane % ROW + n < ROW).then_some(lane + n)
        }),
        ("row_shr", |lane, n| (lane % ROW >= n).then(|| lane - n)),
        ("row_ror", |lane, n| {
            Some(lane - lane % ROW + (lane + ROW - n) % ROW)
        }),
        ("wave_shl", |lane, n| (lane + n < LANES).then_some(lane + n)),
        ("wave_shr", |lane, n| lane.checked_sub(n)),
        ("wave_rol", |lane, n| Some((lane + n) % LANES)),
        ("wave_ror", |lane, n| Some((lane + LANES - n) % LANES)),
        ("row_bcast", |lane, n| {
            if n == 15 {
                (lane - lane % ROW).checked_sub(1)
            } else {
                (lane > n).then_some(n)
            }
        }),
        ("row_share", |lane, n| Some(lane - lane % ROW + n)),
        ("row_newbcast", |lane, n| Some(lane - lane % ROW + n)),
        ("row_xmask", |lane, n| Some(lane ^ n)),
    ];
    for (name, from) in counted {
        if let Some(count) = assembly.number(name)? {
            let count =
                usize::try_from(count).map_err(|_| Unsupported::Modifier(name.to_owned()))?;
            return Ok(Some(Box::new(move |lane| from(lane, count))));
        }
    }
    Ok(None)
}
