//! Decides whether a kernel meant to jump from one object into another.
//!
//! Two idioms look like an overflow from an object's start that lands in a live object. One is a
//! stride that is the distance between two allocations. The other is a biased pointer, such as
//! `chunk - first`, that happens to equal another chunk's start. In both the index is made of the
//! distance to the start of what is hit, which a stray index has nothing to do with.

use std::collections::BTreeSet;

use hipsan_abi::finding::Record;

use crate::LaunchShape;

/// Sums and products are tried only among this many different numbers.
const MAX_COMBINED: usize = 128;
/// An index this large that divides the distance does not do so by chance.
const LARGE_INDEX: u64 = 1 << 20;
/// A process's addresses lie below this.
const ADDRESS_LIMIT: u64 = 1 << 47;
/// Its mappings lie this close to each other.
const MAPPING_REACH: u64 = 1 << 40;

/// A launch that the jump may have been made in.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub shape: LaunchShape,
    /// Its block of arguments.
    pub arguments: &'a [u8],
}

/// How much benefit of the doubt a jump gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Only the arguments excuse it.
    Strict,
    /// No biased pointer is likely to equal this object's start.
    Little,
    /// One may: the object lies among others in a pool, a heap or a code object.
    Some,
    /// One easily does: the object lies among other allocations, which all start on a page.
    Much,
}

/// `record` is the first of a `Fault::Jump` from one object to another, which has `hit_size` bytes
/// if the host knows it.
pub fn is_meant(record: &Record, hit_size: Option<u64>, launches: &[Launch], doubt: Doubt) -> bool {
    let (root, distance) = (record.object_base, record.distance as i64);
    // With no red zone between the two, this is what the commonest overflow looks like.
    if record.distance == record.object_size {
        return false;
    }
    let has_root = |launch: &&Launch| words::<8>(launch.arguments).any(|it| it == root as i64);
    let is_argument = launches.iter().any(|launch| has_root(&launch));
    let possible = || launches.iter().filter(|it| !is_argument || has_root(it));
    let own_offsets = |launch: &Launch| {
        own_indices(record, launch.shape).map(|index| index.wrapping_mul(record.length) as i64)
    };
    let stray = record.address.wrapping_sub(root) as i64;
    let is_explained = possible().any(|launch| {
        carries(launch.arguments, distance, record.length)
            || doubt != Doubt::Strict && own_offsets(launch).contains(&stray.wrapping_sub(distance))
    });
    // The chunks of a domain are biased by whole chunks. And of a pointer that was loaded from
    // memory, the arguments say nothing.
    let is_whole_chunks = distance.unsigned_abs().is_multiple_of(record.object_size);
    // Any small power of two divides the distance between two pages, so that alone says little.
    let are_chunks = is_whole_chunks && hit_size.is_none_or(|size| size == record.object_size);
    let has_stray_argument = |launch: &Launch| {
        let numbers = without_pointers(launch.arguments, root);
        let mut offsets = own_offsets(launch).into_iter();
        offsets.any(|own| carries(&numbers, stray.wrapping_sub(own), record.length))
    };
    is_explained
        || match doubt {
            Doubt::Strict | Doubt::Little => false,
            Doubt::Some => is_whole_chunks || !is_argument,
            Doubt::Much => are_chunks || !is_argument || !possible().any(has_stray_argument),
        }
}

/// The elements of an array that a thread would take first.
fn own_indices(record: &Record, shape: LaunchShape) -> [u64; 4] {
    let [x, y, z] = record.thread.map(u64::from);
    let [width, height, _] = shape.block.map(u64::from);
    let in_block = z.wrapping_mul(height).wrapping_add(y).wrapping_mul(width);
    let in_grid = u64::from(record.block[0]) * width + x;
    [0, x, in_block.wrapping_add(x), in_grid]
}

/// The arguments with zeros for whatever looks like an address, as `root` is one. The upper half of
/// a pointer is a number near 32,700, which would pass for an index.
fn without_pointers(arguments: &[u8], root: u64) -> Vec<u8> {
    let mut numbers = arguments.to_vec();
    for bytes in numbers.as_chunks_mut::<8>().0 {
        let word = u64::from_le_bytes(*bytes);
        if word < ADDRESS_LIMIT && word.abs_diff(root) < MAPPING_REACH {
            *bytes = [0; 8];
        }
    }
    numbers
}

/// Whether the arguments make an index that goes exactly `distance` bytes, as `first`,
/// `row * width`, `row * width + column` and `plane * height * width` do.
fn carries(arguments: &[u8], distance: i64, length: u64) -> bool {
    let all = words::<4>(arguments).chain(words::<8>(arguments));
    let numbers: BTreeSet<i64> = all.filter(|&number| number != 0).collect();
    let is_given = |number: Option<i64>| number.is_some_and(|it| numbers.contains(&it));
    let quotient = |a: i64, b: i64| (a.checked_rem(b)? == 0).then(|| a / b);
    let mut factors = Vec::from_iter(numbers.iter().copied());
    factors.sort_by_key(|factor| factor.unsigned_abs());
    factors.truncate(MAX_COMBINED);
    let is_made = |index: i64| {
        let ends_it = |product: i64| {
            product == index
                || is_given(index.checked_sub(product))
                || is_given(quotient(index, product))
        };
        let products = |&a: &i64| factors.iter().filter_map(move |&b| a.checked_mul(b));
        numbers.contains(&index) || factors.iter().flat_map(products).any(ends_it)
    };
    let element_sizes = [1, 2, 4, 8, 12, 16, length as i64];
    let indices = element_sizes
        .into_iter()
        .filter_map(|size| quotient(distance, size));
    let is_large_divisor =
        |&index: &i64| index.unsigned_abs() >= LARGE_INDEX && quotient(distance, index).is_some();
    numbers.iter().any(is_large_divisor)
        || indices
            .flat_map(|index| [index, index.wrapping_neg()])
            .any(is_made)
}

/// The signed integers of `N` bytes that the arguments may hold.
fn words<const N: usize>(arguments: &[u8]) -> impl Iterator<Item = i64> {
    arguments.as_chunks::<N>().0.iter().map(|word| {
        let mut wide = [0; 8];
        wide[8 - N..].copy_from_slice(word);
        i64::from_le_bytes(wide) >> (64 - 8 * N)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: i64 = 0x7f00_0000_0000;
    /// In `int`s.
    const DISTANCE: i64 = 3 * 7 * 64;

    /// Thread 5 of block 2 goes from an object of 1000 bytes to this `int` of another.
    fn verdict(element: u64, arguments: &[i64], doubt: Doubt) -> bool {
        verdict_between([1000; 2], element, arguments, doubt)
    }

    fn verdict_between(sizes: [u64; 2], element: u64, arguments: &[i64], doubt: Doubt) -> bool {
        let record = Record {
            object_base: ROOT as u64,
            object_size: sizes[0],
            distance: DISTANCE as u64 * 4,
            address: (ROOT + DISTANCE * 4) as u64 + element * 4,
            length: 4,
            thread: [5, 0, 0],
            block: [2, 0, 0],
            ..Record::EMPTY
        };
        let launch = Launch {
            shape: LaunchShape {
                grid: [4, 1, 1],
                block: [32, 1, 1],
            },
            arguments: &Vec::from_iter(arguments.iter().flat_map(|it| it.to_le_bytes())),
        };
        is_meant(&record, Some(sizes[1]), &[launch], doubt)
    }

    #[test]
    fn arguments_that_lead_to_the_start_excuse_a_jump_and_others_do_not() {
        let meant: [&[i64]; 6] = [
            &[DISTANCE],
            &[-DISTANCE],
            &[DISTANCE * 4],
            &[21, 64],
            &[13, 100, 44],
            &[3, 7, 64],
        ];
        for doubt in [Doubt::Strict, Doubt::Little, Doubt::Some, Doubt::Much] {
            for numbers in meant {
                assert!(
                    verdict(10, &[&[ROOT], numbers].concat(), doubt),
                    "{numbers:?}"
                );
            }
            assert!(!verdict(10, &[ROOT, DISTANCE + 10, 10], doubt));
            assert_eq!(verdict(10, &[ROOT], doubt), doubt == Doubt::Much);
        }
    }

    #[test]
    fn a_stray_argument_is_excused_only_between_equal_chunks() {
        let excused = |sizes| verdict_between(sizes, 10, &[ROOT, DISTANCE + 10], Doubt::Much);
        assert_eq!([[256, 256], [256, 384]].map(excused), [true, false]);
    }

    #[test]
    fn half_of_a_pointer_is_no_stray_index() {
        let index = ROOT >> 32;
        let element = (index - DISTANCE) as u64;
        assert!(verdict(element, &[ROOT, ROOT + 4096], Doubt::Much));
        assert!(!verdict(element, &[ROOT, index], Doubt::Much));
    }

    #[test]
    fn a_thread_may_go_to_its_own_element() {
        let excused = |doubt| Vec::from_iter((0..200).filter(|&it| verdict(it, &[ROOT], doubt)));
        assert_eq!(excused(Doubt::Little), [0, 5, 69]);
        assert!(excused(Doubt::Strict).is_empty());
    }

    #[test]
    fn a_loaded_root_is_excused_only_in_a_crowd() {
        assert!(verdict(10, &[], Doubt::Some));
        assert!(!verdict(10, &[], Doubt::Little));
    }
}
