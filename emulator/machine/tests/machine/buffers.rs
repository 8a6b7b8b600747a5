//! What a buffer resource puts out of range.

use hipsan_machine::Arch::{self, Gfx90a, Gfx942, Gfx1030, Gfx1100, Gfx1201};

use crate::support::{check_refused, lanes_after};

/// The last word of a resource, as libraries have it for Instinct.
const INSTINCT: u32 = 0x0002_0000;

/// For Radeon, with one of the four ways to check the range.
const fn radeon(check: u32) -> u32 {
    check << 28 | 0x0101_4000
}

/// `v1` in the first five lanes. Word `n` of the buffer starts as `n + 1`, and `s8` is 4.
fn after(arch: Arch, [stride, records, flags]: [u32; 3], access: &str) -> [u32; 5] {
    let body = format!(
        "v_add3_u32 v2, v0, 1, 0; global_store_dword v63, v2, s[62:63]; s_mov_b32 s4, s62; \
         s_or_b32 s5, s63, {:#x}; s_mov_b32 s6, {records}; s_mov_b32 s7, {flags:#x}; s_mov_b32 s8, 4; {access}",
        stride << 16
    );
    *lanes_after(arch, &body).first_chunk().unwrap()
}

const RAW: &str = "buffer_load_dword v1, v63, s[4:7], s8 offen";
const INDEXED: &str = "buffer_load_dword v1, v0, s[4:7], s8 idxen offset:4";

#[test]
fn on_instinct_the_instruction_decides_what_is_checked() {
    assert_eq!(after(Gfx942, [0, 15, INSTINCT], RAW), [2, 3, 0, 0, 0]);
    assert_eq!(after(Gfx942, [8, 3, INSTINCT], INDEXED), [3, 5, 7, 0, 0]);
    // A stride with the bit for swizzling caches changes no address.
    assert_eq!(after(Gfx942, [0x4040, 16, INSTINCT], RAW), [2, 3, 4, 0, 0]);
    assert_eq!(after(Gfx90a, [0, 16, 0], RAW), [0; 5]);
}

#[test]
fn on_radeon_the_resource_decides() {
    for arch in [Gfx1030, Gfx1100, Gfx1201] {
        for (resource, access, expected) in [
            ([0, 15, radeon(3)], RAW, [2, 3, 0, 0, 0]),
            ([0, 1, radeon(2)], RAW, [2, 3, 4, 5, 6]),
            ([0, 0, radeon(2)], RAW, [0; 5]),
            ([4, 2, radeon(1)], INDEXED, [3, 4, 0, 0, 0]),
            ([8, 2, radeon(0)], INDEXED, [3, 5, 0, 0, 0]),
            ([4, 2, radeon(0)], INDEXED, [0; 5]),
            // No offset fits into a stride of zero.
            ([0, 16, INSTINCT], RAW, [0; 5]),
        ] {
            assert_eq!(
                after(arch, resource, access),
                expected,
                "{arch} {resource:x?}"
            );
        }
    }
}

#[test]
fn each_word_of_a_wide_access_is_checked_alone() {
    for (arch, flags) in [(Gfx942, INSTINCT), (Gfx1201, radeon(3))] {
        let load = "buffer_load_dwordx3 v[4:6], v63, s[4:7], s8 offen; v_add3_u32 v1, v4, v5, v6";
        assert_eq!(after(arch, [0, 20, flags], load), [9, 12, 9, 5, 0]);
        let store = "v_mov_b32 v2, 70; v_mov_b32 v3, 80; buffer_store_dwordx2 v[2:3], off, s[4:7], s8 offset:4; \
                     global_load_dword v1, v63, s[62:63]";
        assert_eq!(after(arch, [0, 12, flags], store), [1, 2, 70, 4, 5]);
    }
}

#[test]
fn other_ways_to_address_a_buffer_are_refused() {
    for (arch, second, last) in [
        (Gfx942, 1 << 31, INSTINCT),
        (Gfx1100, 1 << 30, radeon(3)),
        (Gfx1030, 0u32, radeon(3) | 1 << 23),
    ] {
        let body = format!(
            "s_mov_b32 s5, {second:#x}; s_mov_b32 s7, {last:#x}; buffer_load_dword v1, off, s[4:7], 0"
        );
        check_refused(arch, &body, "buffers that");
    }
}
