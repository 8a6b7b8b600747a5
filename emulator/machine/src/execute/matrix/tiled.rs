//! The quick way for a dense product with 32-bit results: whole registers are unpacked at once, and
//! tiles of sums stay in the host's registers. Each sum has the same terms in the same order as in `by_elements`.

use std::array::from_fn;

use super::layout::Slot;
use super::{decode, encode};
use crate::decode::{Element, Matrix, MatrixOp, Shape, Word};
use crate::execute::context::{Execute, Staging, vectorised};
use crate::execute::value::Value;
use crate::lanes::LANES;
use crate::simd::Simd;
use crate::target::Vgpr;
use crate::wave::Wave;

/// Of a tile. So many columns lie in neighbouring lanes.
const COLUMNS: usize = 16;
const ROWS: usize = 4;

/// What the sums are kept in.
trait Sum: Copy + Default + Send + Sync + 'static {
    fn of_single(value: f32) -> Self;
    fn of_double(value: f64) -> Self;
    fn plus_product(self, a: Self, b: Self) -> Self;
    fn room(staging: &mut Staging) -> &mut [Vec<Self>; 2];
}

macro_rules! sum {
    ($type:ty, $room:ident) => {
        impl Sum for $type {
            #[inline(always)]
            fn of_single(value: f32) -> Self {
                value.into()
            }

            #[inline(always)]
            fn of_double(value: f64) -> Self {
                value as Self
            }

            /// The product of narrower elements is exact, so to fuse it changes nothing.
            #[inline(always)]
            fn plus_product(self, a: Self, b: Self) -> Self {
                a.mul_add(b, self)
            }

            #[inline(always)]
            fn room(staging: &mut Staging) -> &mut [Vec<Self>; 2] {
                &mut staging.$room
            }
        }
    };
}
sum!(f32, single_factors);
sum!(f64, double_factors);

struct Tile {
    /// For each step along the rows: where their elements of A are, and the first of B's.
    terms: Box<[([u16; ROWS], u16)]>,
    /// The first of each row.
    results: [Slot; ROWS],
}

/// Where an unpacked factor has it.
fn position(slot: Slot) -> u16 {
    (slot.item * LANES + slot.lane) as u16
}

/// `None` if the instruction is not of the kind.
pub(super) fn compile(op: &MatrixOp, [a, b, results]: &[Vec<Slot>; 3]) -> Option<Execute> {
    let Shape {
        blocks,
        size,
        depth,
    } = op.shape;
    let is_plain =
        |it: &Matrix| !it.absolute && it.negated == [false; 2] && 32 % it.element.width() == 0;
    let is_apart = match op.addend.first {
        Word::Vector(first) => {
            first == op.to || usize::from(first.0.abs_diff(op.to.0)) >= op.addend.registers
        }
        _ => true,
    };
    let is_simple = op.positions.is_none()
        && op.scales.is_none()
        && op.factors.iter().chain([&op.addend]).all(is_plain);
    if !is_simple || !is_apart || op.addend.element.width() != 32 || size % COLUMNS != 0 {
        return None;
    }
    let [Word::Vector(first_a), Word::Vector(first_b)] = op.factors.map(|it| it.first) else {
        return None;
    };
    // The first of a tile's columns, if the others follow it.
    let strip = |slots: &[Slot], first: usize, stride: usize| {
        let follows =
            |it: usize| position(slots[first + it * stride]) == position(slots[first]) + it as u16;
        (slots[first].lane.is_multiple_of(COLUMNS) && (0..COLUMNS).all(follows))
            .then_some(slots[first])
    };
    let mut tiles = Vec::new();
    for row in (0..blocks * size).step_by(ROWS) {
        for column in (0..size).step_by(COLUMNS) {
            let term = |k: usize| {
                let of_b = strip(b, (row / size * size + column) * depth + k, depth)?;
                Some((
                    from_fn(|it| position(a[(row + it) * depth + k])),
                    position(of_b),
                ))
            };
            let firsts = (row..row + ROWS).map(|row| strip(results, row * size + column, 1));
            tiles.push(Tile {
                terms: (0..depth).map(term).collect::<Option<_>>()?,
                results: firsts.collect::<Option<Vec<_>>>()?.try_into().ok()?,
            });
        }
    }
    let factor = |index: usize, first, slots: &[Slot]| Factor {
        first,
        element: op.factors[index].element,
        items: slots.iter().map(|it| it.item + 1).max().unwrap_or(0),
        lanes: slots.iter().map(|it| it.lane + 1).max().unwrap_or(0),
    };
    let factors = [factor(0, first_a, a), factor(1, first_b, b)];
    let (result, saturates) = (op.addend.element, op.saturates);
    Some(match (op.factors[0].element, result) {
        (Element::F32, _) => multiply(op, factors, tiles, f32::from_bits, |sum| sum.to_words()[0]),
        (_, Element::F32) => multiply(
            op,
            factors,
            tiles,
            |bits| f64::from(f32::from_bits(bits)),
            |sum| (sum as f32).to_words()[0],
        ),
        _ => multiply(
            op,
            factors,
            tiles,
            |bits| f64::from(bits as i32),
            move |sum| encode(result, sum, saturates) as u32,
        ),
    })
}

/// The part of some registers that holds A or B.
struct Factor {
    first: Vgpr,
    element: Element,
    items: usize,
    lanes: usize,
}

impl Factor {
    #[inline(always)]
    fn unpack<T: Sum>(&self, simd: Simd, wave: &Wave, values: &mut Vec<T>) {
        match self.element {
            Element::F32 => self.convert(wave, values, |bits| {
                map(bits, |it| T::of_single(f32::from_bits(it)))
            }),
            Element::Bf16 => self.convert(wave, values, |bits| {
                map(bits, |it| T::of_single(f32::from_bits(it << 16)))
            }),
            Element::F16 => self.convert(
                wave,
                values,
                #[inline(always)]
                |bits| map(simd.widen(map(bits, |it| it as u16)), T::of_single),
            ),
            Element::Integer {
                width,
                signed: true,
            } => self.convert(wave, values, |bits| {
                map(bits, |it| {
                    T::of_double(((it << (32 - width)) as i32 >> (32 - width)).into())
                })
            }),
            other => self.convert(wave, values, |bits| convert_rare(other, bits)),
        }
    }

    #[inline(always)]
    fn convert<T: Sum>(
        &self,
        wave: &Wave,
        values: &mut Vec<T>,
        convert: impl Fn([u32; COLUMNS]) -> [T; COLUMNS],
    ) {
        if values.len() < self.items * LANES {
            values.resize(self.items * LANES, T::default());
        }
        let width = self.element.width();
        for (item, values) in values.as_chunks_mut::<LANES>().0[..self.items]
            .iter_mut()
            .enumerate()
        {
            let (words, shift) = (
                wave.vgpr(self.first.plus(item * width / 32)),
                item * width % 32,
            );
            let (values, words) = (values.as_chunks_mut::<COLUMNS>().0, words.as_chunks().0);
            for strip in 0..self.lanes.div_ceil(COLUMNS).min(LANES / COLUMNS) {
                values[strip] = convert(map(words[strip], |word: u32| word >> shift));
            }
        }
    }
}

/// Unlike the standard one, it is sure to be inlined.
#[inline(always)]
fn map<T: Copy, U: Copy + Default>(from: [T; COLUMNS], change: impl Fn(T) -> U) -> [U; COLUMNS] {
    let mut to = [U::default(); COLUMNS];
    for column in 0..COLUMNS {
        to[column] = change(from[column]);
    }
    to
}

#[inline(never)]
fn convert_rare<T: Sum>(element: Element, bits: [u32; COLUMNS]) -> [T; COLUMNS] {
    bits.map(|it| T::of_double(decode(element, it.into())))
}

/// `start` makes a sum of an addend's bits, and `finish` a result's bits of a sum.
fn multiply<T: Sum>(
    op: &MatrixOp,
    factors: [Factor; 2],
    tiles: Vec<Tile>,
    start: impl Fn(u32) -> T + Copy + Send + Sync + 'static,
    finish: impl Fn(T) -> u32 + Copy + Send + Sync + 'static,
) -> Execute {
    let (addend, to) = (op.addend.first, op.to);
    vectorised(
        #[inline(always)]
        move |simd, wave, context, _| {
            let room = T::room(context.staging);
            for (factor, values) in factors.iter().zip(&mut *room) {
                factor.unpack(simd, wave, values);
            }
            let (a, b) = (&room[0][..], &room[1][..]);
            for tile in &tiles {
                let mut sums = [[T::default(); COLUMNS]; ROWS];
                if let Word::Vector(first) = addend {
                    for (sums, Slot { lane, item }) in sums.iter_mut().zip(tile.results) {
                        *sums = map(
                            wave.vgpr(first.plus(item)).as_chunks().0[lane / COLUMNS],
                            start,
                        );
                    }
                } else {
                    sums = [[start(wave.word(addend, 0)); COLUMNS]; ROWS];
                }
                let sums = add_terms(sums, &tile.terms, a, b);
                for (row, Slot { lane, item }) in tile.results.into_iter().enumerate() {
                    wave.vgpr_mut(to.plus(item)).as_chunks_mut().0[lane / COLUMNS] =
                        map(sums[row], finish);
                }
            }
            Ok(())
        },
    )
}

#[inline(always)]
fn add_terms<T: Sum>(
    mut sums: [[T; COLUMNS]; ROWS],
    terms: &[([u16; ROWS], u16)],
    a: &[T],
    b: &[T],
) -> [[T; COLUMNS]; ROWS] {
    for (of_a, of_b) in terms {
        let b = &b[usize::from(*of_b)..][..COLUMNS];
        for row in 0..ROWS {
            let a = a[usize::from(of_a[row])];
            for column in 0..COLUMNS {
                sums[row][column] = sums[row][column].plus_product(a, b[column]);
            }
        }
    }
    sums
}
