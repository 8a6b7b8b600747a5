//! Loads into LDS, transposing loads, blocks, and the other accesses that only some GPUs have.

use hipsan_machine::Arch::{self, Gfx90a, Gfx908, Gfx942, Gfx950, Gfx1030, Gfx1100, Gfx1201};

use crate::support::{Kernel, Random, check_all, check_lanes, check_refused, f};

const FRESH: u32 = 0xbebe_bebe;
/// Gives word `n` of the buffer the value 0x8000 + `n`, for each lane.
const FILL: &str = "v_or_b32 v2, 0x8000, v0; global_store_dword v63, v2, s[62:63]";

#[test]
fn a_load_into_lds_puts_each_lane_at_its_own_place() {
    for (arch, load, high_bits) in [
        (Gfx942, "global_load_lds_dword v63, s[62:63]", 0x8000),
        (Gfx942, "global_load_lds_ubyte v63, s[62:63]", 0),
        (Gfx942, "global_load_lds_sshort v63, s[62:63]", 0xffff_8000),
        (Gfx90a, "global_load_dword v63, s[62:63] lds", 0x8000),
        (Gfx908, "global_load_ushort v63, s[62:63] lds", 0x8000),
        (Gfx1030, "global_load_dword v63, s[62:63] lds", 0x8000),
        (
            Gfx950,
            "scratch_store_dword off, v2, off; scratch_load_lds_dword off, off",
            0x8000,
        ),
    ] {
        let body = format!("{FILL}; s_mov_b32 m0, 8; {load}; ds_read_b32 v1, v63 offset:8");
        check_lanes(arch, &body, |lane| high_bits | lane);
    }
    // The offset counts on both sides, and a disabled lane leaves a gap.
    let body = "s_mov_b32 m0, 0; s_mov_b64 exec, 5; global_load_lds_dword v63, s[62:63] offset:4; s_mov_b64 exec, -1";
    check_lanes(
        Gfx942,
        &format!("{FILL}; {body}; ds_read_b32 v1, v63"),
        |lane| match lane {
            1 | 3 => 0x8000 + lane,
            _ => FRESH,
        },
    );
    for words in [3, 4] {
        let body = format!(
            "{FILL}; s_mov_b32 m0, 0; global_load_lds_dwordx{words} v63, s[62:63]; ds_read_b32 v1, v63"
        );
        check_lanes(Gfx950, &body, |lane| {
            if lane % 4 < words {
                0x8000 + lane / 4 + lane % 4
            } else {
                FRESH
            }
        });
    }
    let resource =
        "s_mov_b64 s[4:5], s[62:63]; s_mov_b32 s6, 12; s_mov_b32 s7, 0x20000; s_mov_b32 m0, 0";
    let body = format!(
        "{FILL}; {resource}; buffer_load_dword v63, s[4:7], 0 offen lds; ds_read_b32 v1, v63"
    );
    check_lanes(
        Gfx90a,
        &body,
        |lane| if lane < 3 { 0x8000 + lane } else { 0 },
    );
}

#[test]
fn a_load_into_lds_reaches_all_of_gfx950s() {
    let source = "
        SHARED u32 shared[40000];
        KERNEL k(u32 *words) {
            __builtin_amdgcn_global_load_lds(
                (__attribute__((address_space(1))) void *)(words + 63 - THREAD), shared + 39000, 4, 0, 0);
            SYNC();
            words[THREAD] = shared[39000 + THREAD];
        }";
    let words = Kernel::compile(Gfx950, "-O2", source).transform(1, 64, &Vec::from_iter(0..64));
    assert_eq!(words, Vec::from_iter((0..64).rev()));
}

/// Each group of lanes loads a matrix that is stored row by row, and each lane gets a column.
#[test]
fn a_transposing_load_gives_each_lane_a_column() {
    for (arch, load, width, words, columns) in [
        (Gfx950, "ds_read_b64_tr_b4 v[4:5], v2", 4, 2, 16),
        (Gfx950, "ds_read_b96_tr_b6 v[4:6], v2", 6, 3, 16),
        (Gfx950, "ds_read_b64_tr_b8 v[4:5], v2", 8, 2, 16),
        (Gfx950, "ds_read_b64_tr_b16 v[4:5], v2", 16, 2, 16),
        (Gfx1201, "global_load_tr_b64 v[4:5], v2, s[4:5]", 8, 2, 8),
        (Gfx1201, "global_load_tr_b128 v[4:7], v2, s[4:5]", 16, 4, 8),
    ] {
        let body = format!(
            "s_load_dwordx2 s[4:5], s[0:1], 0
             v_lshlrev_b32 v2, 4, v0
             global_load_dwordx4 v[8:11], v2, s[4:5]
             ds_write_b128 v2, v[8:11]
             {load}
             global_store_dwordx4 v2, v[4:7], s[4:5]"
        );
        let (lanes, mut random) = (arch.wave_size(), Random(1));
        let before = Vec::from_iter((0..4 * lanes).map(|_| random.next() as u32));
        let after = Kernel::assemble(arch, &body).transform(1, lanes as u32, &before);
        let elements = |lane: &[u32]| {
            let bits = lane
                .iter()
                .rfold(0, |all, &word| all << 32 | u128::from(word));
            (0..32 * words / width).map(move |index| bits >> (index * width) & ((1 << width) - 1))
        };
        for (before, after) in before.chunks(4 * columns).zip(after.chunks(4 * columns)) {
            let matrix = Vec::from_iter(before.chunks(4).flat_map(elements));
            for (column, lane) in after.chunks(4).enumerate() {
                let expected = matrix.chunks(columns).map(|row| row[column]);
                assert!(elements(lane).eq(expected), "{load}, column {column}");
            }
        }
    }
    check_refused(
        Gfx950,
        "s_mov_b64 exec, 1; ds_read_b64_tr_b8 v[4:5], v0",
        "a transposing load",
    );
}

#[test]
fn addresses_that_count_lanes() {
    let body =
        "s_mov_b32 m0, 0x10008; ds_write_addtid_b32 v0 offset:4; ds_read_b32 v1, v63 offset:12";
    check_lanes(Gfx942, body, |lane| lane);
    let body = "ds_store_b32 v63, v0 offset:8; s_mov_b32 m0, 4; ds_load_addtid_b32 v1 offset:4";
    check_lanes(Gfx1201, body, |lane| lane);
    let body = format!("{FILL}; global_load_dword_addtid v1, s[62:63]");
    check_lanes(Gfx1030, &body, |lane| 0x8000 + lane);
    let body = "global_store_addtid_b32 v0, s[62:63] offset:4; global_load_b32 v1, v63, s[62:63]";
    check_lanes(Gfx1100, body, |lane| lane.saturating_sub(1));
}

#[test]
fn a_counter_moves_by_the_number_of_enabled_lanes() {
    let body = "s_mov_b32 m0, 0; ds_write_b32 v63, v0; ds_append v2 offset:8; s_mov_b64 exec, 6; \
                ds_consume v2 offset:8; ds_append v1 offset:8";
    check_lanes(
        Gfx942,
        body,
        |lane| if matches!(lane, 1 | 2) { 64 } else { 99 },
    );
    check_refused(Gfx942, "s_mov_b32 m0, 4; ds_append v1", "M0");
}

#[test]
#[rustfmt::skip]
fn a_block_skips_the_words_that_m0_leaves_out() {
    let store = "s_mov_b32 m0, 5; scratch_store_block off, v[2:33], s4 offset:4";
    let load = "s_mov_b32 m0, 0x80000002; global_load_block v[2:33], v40, s[62:63]";
    check_all(Gfx1201, &[
        (&format!("s_mov_b32 s4, 0; {store}; scratch_load_b32 v1, off, s4 offset:12"), &[5, 6, 7], 7),
        ("scratch_load_b32 v1, off, s4 offset:8", &[], FRESH),
        (&format!("{FILL}; v_mov_b32 v40, 0; {load}; v_mov_b32 v1, v33"), &[], 0x801f),
        (&format!("{load}; v_add3_u32 v1, v2, v3, v4"), &[5, 6, 7], 0x800d),
    ]);
}

#[test]
#[rustfmt::skip]
fn scalar_loads_of_every_size() {
    let resource = "global_store_b128 v63, v[2:5], s[62:63]; s_mov_b64 s[4:5], s[62:63]; s_mov_b32 s6, 8; s_mov_b32 s7, 0";
    let loads = [
        ("s_load_u8 s10, s[4:5], 3", 0x84),
        ("s_load_i8 s10, s[4:5], 3", 0xffff_ff84),
        ("s_load_u16 s10, s[4:5], 2", 0x8403),
        ("s_load_i16 s10, s[4:5], 2", 0xffff_8403),
        ("s_load_b96 s[8:10], s[4:5], s6 offset:-4", 30),
        ("s_mov_b32 s11, 1; s_load_b96 s[8:10], s[4:5], 0; s_mov_b32 s10, s11", 1),
        ("s_buffer_load_i8 s10, s[4:7], 3", 0xffff_ff84),
        ("s_buffer_load_u16 s10, s[4:7], 8", 0),
        ("s_buffer_load_b96 s[8:10], s[4:7], 0", 0),
        ("s_mov_b32 s10, s9", 10),
    ];
    let loads = loads.map(|(load, expected)| (format!("{load}; v_mov_b32 v1, s10"), expected));
    let alone = format!("s_mov_b32 exec_lo, 1; {resource}; s_mov_b32 exec_lo, -1");
    let mut cases = vec![(&alone[..], &[0x8403_0201, 10, 20, 30][..], 0x1111_2222)];
    cases.extend(loads.iter().map(|(text, expected)| (&text[..], &[][..], *expected)));
    check_all(Gfx1201, &cases);
}

/// Checks what each atomic makes of the first value, with the second as its operand.
fn check_atomics(arch: Arch, cases: &[(&str, [u32; 2], u32)]) {
    let text = |atomic: &str| match atomic.starts_with("ds_") {
        true => format!("ds_write_b32 v63, v2; {atomic}; ds_read_b32 v1, v63"),
        false => format!(
            "global_store_dword v63, v2, s[62:63]; {atomic}; global_load_dword v1, v63, s[62:63]"
        ),
    };
    let texts = Vec::from_iter(cases.iter().map(|case| text(case.0)));
    let cases = texts
        .iter()
        .zip(cases)
        .map(|(text, case)| (&text[..], &case.1[..], case.2));
    check_all(arch, &Vec::from_iter(cases));
}

#[test]
#[rustfmt::skip]
fn the_atomics_of_gfx12() {
    check_atomics(Gfx1201, &[
        ("global_atomic_cond_sub_u32 v4, v63, v3, s[62:63] th:TH_ATOMIC_RETURN", [5, 6], 5),
        ("global_atomic_cond_sub_u32 v63, v3, s[62:63] scope:SCOPE_DEV", [6, 6], 0),
        ("global_atomic_sub_clamp_u32 v4, v63, v3, s[62:63] th:TH_ATOMIC_RETURN", [5, 6], 0),
        ("ds_cond_sub_u32 v63, v3", [7, 6], 1),
        ("ds_sub_clamp_rtn_u32 v4, v63, v3", [5, 6], 0),
        ("global_atomic_min_num_f32 v63, v3, s[62:63]", [0, f(-0.0)], f(-0.0)),
        ("global_atomic_min_num_f32 v63, v3, s[62:63]", [f(-0.0), 0], f(-0.0)),
        ("global_atomic_max_num_f32 v63, v3, s[62:63]", [f(-0.0), 0], 0),
        ("ds_max_num_f32 v63, v3", [f(f32::NAN), f(-1.0)], f(-1.0)),
        ("ds_min_num_f32 v63, v3", [f(1.0), u32::MAX], f(1.0)),
        ("global_atomic_pk_add_bf16 v63, v3, s[62:63]", [0x3f80_4000, 0x4000_4000], 0x4040_4080),
    ]);
    let add = "global_store_b32 v63, v2, s[62:63]; global_atomic_add_u32";
    check_all(Gfx1201, &[
        (&format!("{add} v1, v63, v3, s[62:63] th:TH_ATOMIC_NT_RETURN scope:SCOPE_DEV"), &[5, 6], 5),
        (&format!("{add} v63, v1, s[62:63] th:TH_ATOMIC_NT scope:SCOPE_SE"), &[5], 0x1111_2222),
    ]);
}
