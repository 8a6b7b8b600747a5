//! Finds device memory for answers. It is used again in turn, except where a kernel may still be reading.

use std::collections::VecDeque;

use anyhow::Result;
use smallvec::{SmallVec, smallvec};

use crate::memory::DeviceMemory;

pub(super) const FIRST_BYTES: u64 = 4 << 20;
/// Answers take a multiple of this. So at first the ring holds one for every eight slots at most.
const BLOCK_BYTES: u64 = 128;

/// A launch of a kernel or a graph, by its place among those of its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Turn {
    pub(crate) stream: usize,
    pub(crate) number: u64,
}

/// The launch that is about to be queued.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) turn: Turn,
    /// Tells of earlier ones.
    pub(crate) may_be_running: &'a dyn Fn(Turn) -> bool,
}

struct Block {
    /// Counted through all laps of the ring.
    position: u64,
    bytes: u64,
    slot: u32,
    /// The last launch of each stream that was given it.
    readers: SmallVec<[Turn; 1]>,
}

pub(super) struct Ring {
    start: u64,
    bytes: u64,
    next_position: u64,
    /// Oldest first.
    blocks: VecDeque<Block>,
}

/// Memory for one launch's answers.
pub(super) struct Room {
    pub(super) position: u64,
    pub(super) address: u64,
    /// The positions and slots of answers that must be withdrawn before it is written.
    pub(super) expired: Vec<(u64, u32)>,
}

impl Ring {
    pub(super) fn new(memory: &dyn DeviceMemory, bytes: u64) -> Result<Self> {
        Ok(Self {
            start: memory.allocate_anywhere(bytes, <dyn DeviceMemory>::allocate)?,
            bytes,
            next_position: 0,
            blocks: VecDeque::new(),
        })
    }

    /// Whether these answers will last until a launch that is queued now has started.
    pub(super) fn is_fresh(&self, position: u64) -> bool {
        self.next_position - position < self.bytes / 2
    }

    pub(super) fn add_reader(&mut self, position: u64, turn: Turn) {
        if let Ok(index) = self
            .blocks
            .binary_search_by_key(&position, |it| it.position)
        {
            let readers = &mut self.blocks[index].readers;
            readers.retain(|it| it.stream != turn.stream);
            readers.push(turn);
        }
    }

    pub(super) fn take(
        &mut self,
        memory: &dyn DeviceMemory,
        slot: u32,
        bytes: u64,
        reader: Reader,
    ) -> Result<Room> {
        let bytes = bytes.next_multiple_of(BLOCK_BYTES);
        let (mut expired, last_chance) = (Vec::new(), self.next_position + self.bytes / 4);
        let mut may_grow = true;
        loop {
            if may_grow && self.next_position > last_chance {
                // So much is being read that it all stays, and a larger ring takes over.
                expired.extend(self.blocks.iter().map(|it| (it.position, it.slot)));
                *self = Self {
                    next_position: self.next_position,
                    ..Self::new(memory, 2 * self.bytes)?
                };
                may_grow = false;
            }
            if self.next_position % self.bytes + bytes > self.bytes {
                self.next_position = self.next_position.next_multiple_of(self.bytes);
            }
            let end = self.next_position + bytes;
            let is_in_the_way = |it: &mut Block| it.position + self.bytes < end;
            let Some(mut old) = self.blocks.pop_front_if(is_in_the_way) else {
                break;
            };
            expired.push((old.position, old.slot));
            old.readers.retain(|&mut it| (reader.may_be_running)(it));
            if !old.readers.is_empty() {
                old.position += self.bytes;
                self.next_position = self.next_position.max(old.position + old.bytes);
                self.blocks.push_back(old);
            }
        }
        let position = self.next_position;
        self.next_position += bytes;
        self.blocks.push_back(Block {
            position,
            bytes,
            slot,
            readers: smallvec![reader.turn],
        });
        Ok(Room {
            position,
            address: self.start + position % self.bytes,
            expired,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use proptest::prelude::*;

    use super::*;
    use crate::memory::FakeMemory;

    const SMALL: u64 = 32 * BLOCK_BYTES;

    fn turn(stream: usize, number: u64) -> Turn {
        Turn { stream, number }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn nothing_that_a_running_launch_reads_is_given_out(
            steps in prop::collection::vec((0..3usize, 1..400u64, 0..12usize), 1..300),
        ) {
            let memory = FakeMemory::default();
            let mut ring = Ring::new(&memory, SMALL).unwrap();
            let mut running: Vec<(Turn, Range<u64>)> = Vec::new();
            for (number, (stream, bytes, kind)) in (0..).zip(steps) {
                if kind < 4 * stream {
                    running.retain(|it| it.0.stream != stream);
                }
                let is_running = |turn| running.iter().any(|it| it.0 == turn);
                let reader = Reader { turn: turn(stream, number), may_be_running: &is_running };
                let room = ring.take(&memory, 0, bytes, reader).unwrap();
                let new = room.address..room.address + bytes;
                prop_assert!(ring.start <= new.start && new.end <= ring.start + ring.bytes);
                prop_assert!(running.iter().all(|(_, old)| old.end <= new.start || new.end <= old.start));
                running.push((turn(stream, number), new));
            }
        }
    }

    #[test]
    fn a_kernel_that_never_ends_keeps_only_its_own_answers() {
        let memory = FakeMemory::default();
        let mut ring = Ring::new(&memory, SMALL).unwrap();
        let mut launch = |stream, number| {
            let reader = Reader {
                turn: turn(stream, number),
                may_be_running: &|it| it.stream == 0,
            };
            ring.take(&memory, 0, 8, reader).unwrap().address
        };
        let first = launch(0, 0);
        for number in 0..1000 {
            assert_eq!(launch(1, number), first + (1 + number % 31) * BLOCK_BYTES);
        }
    }
}
