//! The bounds of a kernel's pointer arguments, which the host works out once for each launch.
//!
//! For `y[i] = v` the compiler leaves a [`Question`]: for which `i` do the four bytes at `y + 4 * i`
//! lie in `y`'s object? The host answers with their number, and the shift that takes the first to zero.
//! The kernel tests `i + shift < count`. The answers follow the launch's hidden arguments, so the loads that
//! fetch `y` fetch them too. For `y[i] = x[i]` it asks about both at once, and one test serves.
//!
//! HIP leaves that memory as it finds it. So the answers count only behind the [`SEAL`], and without
//! it device-lib judges every access. Breaking the seal takes them back. On NVIDIA they are found through a
//! [directory](crate::directory) instead.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::access::Alignment;
use crate::state::Binding;

/// The first word of the answers. The second is all ones, for the kernel to mask the counts with.
pub const SEAL: u32 = 0x5ea1_b0d5;
/// Those of these two words.
pub const SEAL_BYTES: u32 = 8;
/// The bytes of hidden arguments that lie between a kernel's own and the answers.
pub const HIDDEN_BYTES: u32 = 256;

/// Its answer is the `Binding`'s `cache` and `cache_mask`, which the kernel then need not fetch.
pub const WHERE_IS_THE_CACHE: &[Question] = &[];

/// All that one kernel asks. The questions of each inner list share an answer, which admits what
/// all of them would. They have one kind of index. An empty list is [`WHERE_IS_THE_CACHE`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Questions(Vec<Vec<Question>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Question {
    /// Where the pointer lies in the launch's block of arguments.
    pub pointer: u32,
    /// Nothing can be reached from a pointer that lacks it.
    pub alignment: Alignment,
    pub topic: Topic,
}

/// Each is answered with two numbers of [`Topic::bits`] bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Topic {
    /// The bytes of the object before the pointer, and those from it on.
    Reach,
    /// The shift and the count of the addresses for which `length` bytes fit at `address + constant`.
    Addresses { constant: i64, length: u32 },
    /// The same of the indices for which `length` bytes fit at `pointer + constant + index * scale`.
    Indices {
        index: Index,
        scale: i64,
        constant: i64,
        length: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Index {
    I32,
    U32,
    I64,
}

impl Questions {
    /// The offset from the seal of the answer that `joint` share. Asking twice gives the same.
    pub fn ask(&mut self, joint: &[Question]) -> u32 {
        if !self.contains(joint) {
            self.0.push(joint.to_vec());
        }
        let place = self.places().find(|&(asked, _)| asked == joint);
        place.map_or(0, |(_, bytes)| bytes.start)
    }

    pub fn contains(&self, joint: &[Question]) -> bool {
        self.0.iter().any(|asked| asked == joint)
    }

    pub fn iter(&self) -> impl Iterator<Item = Question> {
        self.0.iter().flatten().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Where the pointers lie among the arguments. One may come several times.
    pub fn pointers(&self) -> impl Iterator<Item = u32> {
        self.iter().map(|question| question.pointer)
    }

    /// Those of the seal and all answers.
    pub fn bytes(&self) -> u32 {
        self.places().last().map_or(0, |(_, bytes)| bytes.end)
    }

    /// Where the seal lies in a block whose own arguments take this many bytes.
    pub fn seal_offset(argument_bytes: u32) -> u32 {
        argument_bytes.next_multiple_of(8) + HIDDEN_BYTES
    }

    /// The seal and the answers. `bounds` gives addresses at which any access through a pointer is
    /// certain to be no error.
    pub fn answer(
        &self,
        arguments: &[u8],
        binding: &Binding,
        mut bounds: impl FnMut(u64) -> Range<u64>,
    ) -> Vec<u8> {
        let mut block = vec![0; self.bytes().max(SEAL_BYTES) as usize];
        block[..4].copy_from_slice(&SEAL.to_le_bytes());
        block[4..8].fill(0xff);
        let mut pointer_and_bounds = |question: &Question| {
            let pointer = arguments
                .get(question.pointer as usize..)
                .and_then(<[u8]>::first_chunk)
                .map_or(0, |&bytes| u64::from_le_bytes(bytes));
            let alignment = question.alignment;
            let declared = alignment.declared_mask() & binding.declared_alignment_mask;
            match pointer as u32 & (alignment.required_mask() | declared) {
                0 => (pointer, bounds(pointer)),
                _ => (pointer, 0..0),
            }
        };
        for (joint, place) in self.places() {
            let mut admitted = |it: &Question| it.topic.admitted(pointer_and_bounds(it));
            let numbers = match joint {
                [] => [binding.cache, binding.cache_mask.into()],
                [only] if only.topic == Topic::Reach => reach(pointer_and_bounds(only)),
                _ => shift_and_count(joint.iter().map(&mut admitted), bits(joint)),
            };
            let halves =
                block[place.start as usize..place.end as usize].chunks_mut(place.len() / 2);
            for (half, number) in halves.zip(numbers) {
                half.copy_from_slice(&number.to_le_bytes()[..half.len()]);
            }
        }
        block
    }

    fn places(&self) -> impl Iterator<Item = (&[Question], Range<u32>)> {
        self.0.iter().scan(SEAL_BYTES, |next, joint| {
            let start = *next;
            *next += bits(joint) / 4;
            Some((&joint[..], start..*next))
        })
    }
}

/// Those of each of the two numbers that answer `joint`.
pub fn bits(joint: &[Question]) -> u32 {
    joint.first().map_or(64, |first| first.topic.bits())
}

fn reach((pointer, bounds): (u64, Range<u64>)) -> [u64; 2] {
    match (bounds.start..=bounds.end).contains(&pointer) {
        true => [pointer - bounds.start, bounds.end - pointer],
        false => [0, 0],
    }
}

/// Of the numbers that lie in all `ranges`.
fn shift_and_count(ranges: impl Iterator<Item = RangeInclusive<i128>>, bits: u32) -> [u64; 2] {
    let common = ranges.map(RangeInclusive::into_inner);
    let common = common.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)));
    let (first, last) = common.unwrap_or((1, 0));
    // One index is given up where all would fit, since their number would not.
    let count = (last - first + 1).clamp(0, (1 << bits) - 1);
    [-first as u64, count as u64]
}

impl Topic {
    pub fn bits(self) -> u32 {
        match self {
            Self::Indices {
                index: Index::I32 | Index::U32,
                ..
            } => 32,
            _ => 64,
        }
    }

    /// The indices or the addresses that are in bounds.
    fn admitted(self, (pointer, bounds): (u64, Range<u64>)) -> RangeInclusive<i128> {
        let (index, scale, origin, length) = match self {
            Self::Reach => return RangeInclusive::new(1, 0),
            Self::Addresses { constant, length } => (Index::I64, 1, i128::from(constant), length),
            Self::Indices {
                index,
                scale,
                constant,
                length,
            } => {
                // A pointer that is biased by more than its own address has wrapped.
                let origin = pointer.wrapping_add_signed(constant) as i64;
                (index, scale.into(), origin.into(), length)
            }
        };
        let lowest = i128::from(bounds.start) - origin;
        let highest = i128::from(bounds.end) - i128::from(length) - origin;
        let (first, last) = factors_within(lowest..=highest, scale).into_inner();
        let (least, most) = index.range().into_inner();
        first.max(least)..=last.min(most)
    }
}

impl Index {
    fn range(self) -> RangeInclusive<i128> {
        match self {
            Self::I32 => i32::MIN.into()..=i32::MAX.into(),
            Self::U32 => 0..=u32::MAX.into(),
            Self::I64 => i64::MIN.into()..=i64::MAX.into(),
        }
    }
}

/// The numbers whose product with `scale` lies in `products`.
fn factors_within(products: RangeInclusive<i128>, scale: i128) -> RangeInclusive<i128> {
    let (low, high) = (*products.start(), *products.end());
    match scale {
        0 if products.contains(&0) => i128::MIN..=i128::MAX,
        0 => RangeInclusive::new(1, 0),
        1.. => -(-low).div_euclid(scale)..=high.div_euclid(scale),
        _ => factors_within(-high..=-low, -scale),
    }
}
