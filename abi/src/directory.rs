//! How an NVIDIA kernel finds its [answers](crate::answers), for which its launch has no room.
//!
//! They depend only on the kernel's questions and on its pointers. So the kernel hashes those into a
//! *tag*, and looks that up in the device's *directory*, where the host has filed the answers before the
//! launch. A launch that is repeated, or replayed in a graph, writes nothing. A kernel that does not
//! find its tag reads zeros, which admit no access.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use crate::answers::Questions;

/// The kernel reads both words with one load. They are zero in a free slot.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub tag: u64,
    /// The address of the first answer, which is aligned as a slot is. There is no seal.
    pub answers: u64,
}

pub const SLOT_BYTES: u32 = size_of::<Slot>() as u32;
pub const BYTES: u32 = 1 << 22;
pub const MASK: u32 = BYTES - SLOT_BYTES;
/// The bits of a tag from here on choose its slot. With higher ones, `p + 1` would have the slot of `p`.
pub const SLOT_SHIFT: u64 = 24;
/// A tag lies in one of so many neighbouring slots.
pub const WAYS: u32 = 4;

/// How one kernel computes its tag.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hash {
    /// Stands for the questions.
    pub salt: u64,
    pub terms: Vec<Term>,
}

/// What one pointer adds to the tag: two multiplications of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    /// Where it lies in the launch's block of arguments.
    pub pointer: u32,
    /// For its lower half. The whole product counts.
    pub low: u32,
    /// For its upper half. The product is added to the tag's upper half.
    pub high: u32,
}

impl Hash {
    pub fn of(questions: &Questions) -> Self {
        let bytes = postcard::to_allocvec(questions).unwrap_or_default();
        let term = |pointer: u32| {
            let factors = scramble(pointer.into());
            Term {
                pointer,
                low: factors as u32 | 1 << 31 | 1,
                high: (factors >> 32) as u32 | 1,
            }
        };
        Self {
            salt: (bytes.into_iter()).fold(0, |salt, byte| scramble(salt ^ u64::from(byte))),
            terms: Vec::from_iter(
                BTreeSet::from_iter(questions.pointers())
                    .into_iter()
                    .map(term),
            ),
        }
    }

    /// `pointers` has one for each term.
    pub fn tag(&self, pointers: &[u64]) -> u64 {
        let add = |tag: u64, (term, &pointer): (&Term, &u64)| {
            let low = u64::from(pointer as u32) * u64::from(term.low);
            let high = ((pointer >> 32) as u32).wrapping_mul(term.high);
            tag.wrapping_add(low).wrapping_add(u64::from(high) << 32)
        };
        self.terms.iter().zip(pointers).fold(self.salt, add)
    }
}

/// The byte offsets of the slots that may have this tag, in the order in which a kernel tries them.
pub fn offsets(tag: u64) -> impl Iterator<Item = u32> {
    (0..WAYS).map(move |way| ((tag >> SLOT_SHIFT) as u32).wrapping_add(way * SLOT_BYTES) & MASK)
}

/// One step of Steele, Lea and Flood's SplitMix.
fn scramble(seed: u64) -> u64 {
    let mix = |word: u64, shift: u32, factor: u64| (word ^ word >> shift).wrapping_mul(factor);
    let word = mix(
        seed.wrapping_add(0x9e37_79b9_7f4a_7c15),
        30,
        0xbf58_476d_1ce4_e5b9,
    );
    mix(mix(word, 27, 0x94d0_49bb_1331_11eb), 31, 1)
}
