//! Global memory, LDS and scratch, by every way of addressing them.

use hipsan_machine::{AddressSpace, Arch, Fill, Machine};

use crate::support::{Kernel, lanes_after};

const FRESH: u32 = 0xbebe_bebe;

#[test]
fn what_was_never_written_is_not_zero() {
    for read in [
        "s_nop 0",
        "v_mov_b32 v1, s40",
        "ds_read_b32 v1, v63",
        "scratch_load_dword v1, off, off offset:60",
    ] {
        assert_eq!(lanes_after(Arch::Gfx942, read), [FRESH; 64], "{read}");
    }
}

#[test]
fn large_allocations_are_aligned_filled_and_private() {
    const SIZE: u64 = (1 << 30) + 4096;
    let machine = Machine::new(Arch::Gfx942, AddressSpace::default());
    let address = machine.allocate(SIZE, Fill::Pattern).unwrap();
    assert_eq!(address % (2 << 20), 0);
    machine.write(address, &[1; 4]).unwrap();
    for offset in [4, 2 << 20, SIZE - 4] {
        let mut word = [0; 4];
        machine.memory().read(address + offset, &mut word).unwrap();
        assert_eq!(u32::from_le_bytes(word), FRESH);
    }
    assert!(machine.memory().read(address + SIZE, &mut [0]).is_err());
}

#[test]
fn lds_beyond_the_allocation_reads_as_zero() {
    let lanes = lanes_after(
        Arch::Gfx942,
        "ds_write_b32 v63, v0 offset:1000; ds_read_b32 v1, v63 offset:1000",
    );
    assert_eq!(lanes[..8], [0, 1, 2, 3, 4, 5, 0, 0]);
}

#[test]
fn a_paired_load_may_overwrite_its_address() {
    let body = "ds_write_b32 v63, v0; v_mov_b32 v0, 8; ds_read2_b32 v[0:1], v0 offset0:1 offset1:5";
    assert_eq!(lanes_after(Arch::Gfx942, body), [7; 64]);
}

#[test]
fn unaligned_scratch_accesses_cross_words() {
    let body = "v_mov_b32 v2, 0x84332211; scratch_store_dword off, v2, off offset:3; scratch_load_sshort v1, off, off offset:5";
    assert_eq!(lanes_after(Arch::Gfx942, body), [0xffff_8433; 64]);
}

#[test]
fn half_register_loads_keep_the_other_half_on_radeon() {
    let body = "v_mov_b32 v1, 0x1234; ds_store_b8 v63, v1; ds_load_u8_d16_hi v1, v63";
    assert_eq!(lanes_after(Arch::Gfx1100, body), [0x0034_1234; 32]);
}

#[test]
fn atomics_take_effect_in_lane_order() {
    let source = "
        SHARED u32 shared;
        KERNEL k(u32 *words) {
            shared = 100;
            SYNC();
            u32 expected = THREAD;
            words[2 + THREAD] = __atomic_exchange_n(words, THREAD, __ATOMIC_RELAXED)
                + __atomic_exchange_n(&shared, THREAD, __ATOMIC_RELAXED);
            __atomic_compare_exchange_n(words + 1, &expected, THREAD + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        }";
    for arch in Arch::DISTINCT {
        let words =
            Kernel::compile(arch, "-O2", source).transform(1, 8, &[50, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(words, [7, 8, 150, 0, 2, 4, 6, 8, 10, 12], "{arch}");
    }
}

#[test]
fn atomics_from_many_workgroups_all_count() {
    let source = "
        KERNEL k(u32 *words) {
            int id = BLOCK * 64 + THREAD;
            __atomic_fetch_add((u64 *)words, 0x80000000ul, __ATOMIC_RELAXED);
            __atomic_fetch_min((int *)words + 2, -id, __ATOMIC_RELAXED);
            __atomic_fetch_max(words + 3, id, __ATOMIC_RELAXED);
            __atomic_fetch_add((float *)words + 4, 1.0f, __ATOMIC_RELAXED);
        }";
    for arch in Arch::DISTINCT {
        let words = Kernel::compile(arch, "-O2", source).transform(200, 64, &[0; 5]);
        assert_eq!(
            words,
            [0, 6400, -12799i32 as u32, 12799, 12800f32.to_bits()],
            "{arch}"
        );
    }
}

#[test]
fn one_flat_access_reaches_all_three_memories() {
    let source = "
        SHARED u32 shared[64];
        NOINLINE void add(u32 *word, u32 amount) { *word += amount; }
        KERNEL k(u32 *words) {
            u32 local = 2000, id = THREAD;
            shared[id] = 10000;
            add(id % 3 == 0 ? words + id : id % 3 == 1 ? (u32 *)shared + id : &local, id);
            words[id] += 2 * shared[id] + 3 * local;
        }";
    let expected: Vec<u32> = (0..64).map(|id| 26000 + id * (id % 3 + 1)).collect();
    for arch in Arch::DISTINCT {
        for optimisation in ["-O0", "-O2"] {
            assert_eq!(
                Kernel::compile(arch, optimisation, source).transform(1, 64, &[0; 64]),
                expected,
                "{arch}"
            );
        }
    }
}
