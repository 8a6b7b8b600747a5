//! Compares the checker with a model that keeps an owner for every byte.

use hipsan_abi::checks::{Problem, Subject};
use hipsan_abi::finding::Fault;
use hipsan_abi::table::Class;

use crate::checks::rig::{NO_CHECKS, access_at, launch_among, load, store};
use crate::lanes::{Row, lanes_of};
use crate::target::Vgpr;

/// The size of the rig's buffer.
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
struct Block {
    start: usize,
    size: usize,
    end_of_red_zone: usize,
    class: Class,
}

/// The last is a pool, on which the others may lie.
fn random_blocks(random: &mut fastrand::Rng) -> Vec<Block> {
    let (mut blocks, mut next) = (Vec::new(), random.usize(..64));
    while next < PAGE - 900 {
        let size = random.usize(1..600);
        let end_of_red_zone = next + size + [0, 0, 3, 100][random.usize(..4)];
        blocks.push(Block {
            start: next,
            size,
            end_of_red_zone,
            class: [Class::Live, Class::Live, Class::Freed][random.usize(..3)],
        });
        next = end_of_red_zone + [0, 0, 200][random.usize(..3)];
    }
    blocks.push(Block {
        start: 0,
        size: PAGE / 2,
        end_of_red_zone: PAGE / 2,
        class: Class::Live,
    });
    blocks
}

fn owner(blocks: &[Block], byte: usize) -> Option<&Block> {
    let owns = |block: &&Block| (block.start..block.end_of_red_zone).contains(&byte);
    blocks.iter().find(owns)
}

/// The fault of an access, if it has one.
fn model(blocks: &[Block], offset: usize, size: usize, is_read: bool) -> Option<Fault> {
    let Some(block) = owner(blocks, offset) else {
        return Some(Fault::Wild);
    };
    let has = |byte| (block.start..block.start + block.size).contains(&byte);
    if block.class == Class::Freed {
        return Some([Fault::OutOfBounds, Fault::Dead][usize::from(has(offset))]);
    }
    let may_be_widened = is_read && size >= 4 && offset.is_multiple_of(4);
    let step = if may_be_widened { 4 } else { 1 };
    let mut units = (offset..offset + size).step_by(step);
    (!units.all(|first| (first..first + step).any(has))).then_some(Fault::OutOfBounds)
}

#[test]
fn exactly_the_bad_lanes_are_reported_and_bad_stores_change_nothing() {
    let mut random = fastrand::Rng::with_seed(16);
    let (mut good, mut bad, mut stretches) = (0, 0, 0);
    for _ in 0..40 {
        let blocks = random_blocks(&mut random);
        let objects = blocks.iter().rev().map(|block| {
            let extent = block.start as u64..block.end_of_red_zone as u64;
            (extent, block.size as u64, block.class)
        });
        launch_among(
            &Vec::from_iter(objects),
            Default::default(),
            NO_CHECKS,
            |[mut rig, _]| {
                for pc in (0..200).map(|round| 4 * round) {
                    let (size, is_read) = ([1, 2, 4, 8, 16][random.usize(..5)], random.bool());
                    let (first, stride) =
                        (random.usize(..PAGE - 16), [0, size, 97][random.usize(..3)]);
                    let offset_of = |lane: usize| (first + lane * stride) % (PAGE - 16);
                    let exec = random.u64(..) >> random.u32(..64) | 1;
                    let (before, wave) = (rig.page(), &mut rig.waves[0]);
                    *wave.vgpr_mut(Vgpr(0)) =
                        Row::from_fn(|lane| rig.buffer as u32 + offset_of(lane) as u32);
                    *wave.vgpr_mut(Vgpr(1)) = Row::from_fn(|_| (rig.buffer >> 32) as u32);
                    let marker = 1 + (pc / 4) as u8;
                    for register in 2..6 {
                        *wave.vgpr_mut(Vgpr(register)) =
                            Row::from_fn(|_| u32::from_ne_bytes([marker; 4]));
                    }
                    let transfer = if is_read { load } else { store }(size, Vgpr(2));
                    rig.step(0, pc, exec, access_at(transfer, Vgpr(0)));

                    let fault_of = |lane| model(&blocks, offset_of(lane), size, is_read);
                    let mut expected_page = before;
                    for lane in lanes_of(exec).filter(|&lane| !is_read && fault_of(lane).is_none())
                    {
                        expected_page[offset_of(lane)..][..size].fill(marker);
                    }
                    assert!(rig.page() == expected_page, "at {pc}");
                    if let Some((_, cleared)) = rig.observer.take_cleared() {
                        let offsets = cleared.map(|address| (address - rig.buffer) as usize);
                        let start = |it| owner(&blocks, it).map(|block| (block.start, block.size));
                        assert!(
                            offsets
                                .clone()
                                .all(|it| model(&blocks, it, 1, false).is_none())
                        );
                        assert!(offsets.clone().map(start).min() == offsets.map(start).max());
                        stretches += 1;
                    }
                    // A use after free is one finding, and all else another. The first lane leads each.
                    let mut expected = Vec::<(Fault, u64, u64)>::new();
                    for lane in lanes_of(exec) {
                        let Some(fault) = fault_of(lane) else {
                            good += 1;
                            continue;
                        };
                        bad += 1;
                        let is_alike =
                            |known: Fault| (known == Fault::Dead) == (fault == Fault::Dead);
                        match expected.iter_mut().find(|known| is_alike(known.0)) {
                            Some(known) => known.2 += 1,
                            None => expected.push((fault, rig.buffer + offset_of(lane) as u64, 1)),
                        }
                    }
                    let found = rig.take_findings().into_iter().map(|(finding, count)| {
                        let Subject::Verdict { fault, .. } = finding.subject else {
                            panic!("{finding:?}");
                        };
                        assert_eq!(finding.problem, Problem::BadAccess);
                        (fault, finding.moments[0].address, count)
                    });
                    assert_eq!(Vec::from_iter(found), expected, "{size} bytes from {first}");
                }
            },
        );
    }
    assert!(good > 20_000 && bad > 20_000, "{good} good and {bad} bad");
    assert!(stretches > 500, "{stretches}");
}
