//! Holds the checks to the instructions whose values do not go straight from one register or word of
//! memory to one register: loads into LDS, transposing loads, blocks and packed conversions.

use hipsan_abi::checks::{Act, Selection};

use super::checker::{Checker, Hook, Position};
use super::rig::{NO_CHECKS, Rig, with_launch};
use crate::decode::op_of;
use crate::execute::Event;
use crate::lanes::Row;
use crate::memory::Space;
use crate::target::Arch::{self, Gfx950, Gfx1201};
use crate::target::{Sgpr, Vgpr};

/// Runs the instructions, between semicolons, on these lanes. `v0` is the lane's number, `v1` four
/// times that, and `s[0:3]` a resource for the first 8 bytes of memory that was never written.
fn run(rig: &mut Rig<'_>, arch: Arch, index: usize, exec: u64, program: &str) {
    let wave = &mut rig.waves[index];
    *wave.vgpr_mut(Vgpr(0)) = Row::from_fn(|lane| lane as u32);
    *wave.vgpr_mut(Vgpr(1)) = Row::from_fn(|lane| 4 * lane as u32);
    wave.set_pair(Sgpr(0), rig.buffer);
    wave.set_pair(Sgpr(2), 0x2_0000 << 32 | 8);
    let first = rig.waves.iter().map(|wave| wave.pc).max().unwrap() + 4;
    for (pc, text) in (first..).step_by(4).zip(program.split("; ")) {
        rig.step(index, pc, exec, op_of(arch, text));
    }
}

/// After `program`, a bit for each byte of `v2` that is undefined in `lane`.
fn undefined_bytes(arch: Arch, program: &str, lane: usize) -> u32 {
    let selection = Selection {
        init: true,
        ..NO_CHECKS
    };
    let is_undefined = |byte: &u32| {
        with_launch(selection, |[mut rig, _]| {
            run(&mut rig, arch, 0, u64::MAX, program);
            assert_eq!(rig.found(), [], "{program}");
            let probe = format!("v_bfe_u32 v15, v2, {}, 8; ds_read_u8 v14, v15", 8 * byte);
            run(&mut rig, arch, 0, 1 << lane, &probe);
            !rig.found().is_empty()
        })
    };
    (0..4).filter(is_undefined).map(|byte| 1 << byte).sum()
}

#[test]
fn undefined_bytes_go_where_their_values_go() {
    // Byte 1 of each word is written, and `v2` and `v3` get such a word.
    let partly = "s_mov_b32 m0, 0; global_store_byte v1, v0, s[0:1] offset:1; \
                  global_load_dword v2, v1, s[0:1]; v_mov_b32 v3, v2; ds_write_b32 v1, v0";
    let read = "ds_read_b32 v2, v1";
    #[rustfmt::skip]
    let cases = [
        (Gfx950, "s_nop 0", 0, 0b1101),
        (Gfx950, &format!("global_load_lds_dword v1, s[0:1]; {read}"), 5, 0b1101),
        (Gfx950, &format!("global_load_lds_ushort v1, s[0:1]; {read}"), 5, 0b0001),
        (Gfx950, &format!("global_load_lds_sbyte v1, s[0:1]; {read}"), 5, 0b1111),
        (Gfx950, &format!("global_load_lds_dwordx3 v1, s[0:1]; {read}"), 2, 0b1101),
        (Gfx950, &format!("global_load_lds_dwordx3 v1, s[0:1]; {read}"), 3, 0),
        // Out of range, a buffer gives zeros.
        (Gfx950, &format!("buffer_load_dword v1, s[0:3], 0 offen lds; {read}"), 1, 0b1101),
        (Gfx950, &format!("buffer_load_dword v1, s[0:3], 0 offen lds; {read}"), 2, 0),
        (Gfx950, "buffer_load_dword v2, v1, s[0:3], 0 offen", 2, 0),
        (Gfx950, "buffer_load_dwordx2 v[2:3], v1, s[0:3], 0 offen", 1, 0b1101),
        (Gfx950, "buffer_load_dwordx2 v[2:3], v1, s[0:3], 0 offen; v_mov_b32 v2, v3", 1, 0),
        (Gfx950, "v_readfirstlane_b32 s4, v2; s_buffer_load_dword s4, s[0:3], 8; v_mov_b32 v2, s4", 0, 0),
        // Each lane gets the same byte or half of several words.
        (Gfx1201, "global_load_tr_b64 v[2:3], v1, s[0:1]", 0, 0b1111),
        (Gfx1201, "global_load_tr_b64 v[2:3], v1, s[0:1]", 1, 0),
        (Gfx950, "ds_write_b32 v1, v2; ds_read_b64_tr_b16 v[2:3], v1", 0, 0b0101),
        (Gfx950, "ds_write_b32 v1, v2; ds_read_b64_tr_b16 v[2:3], v1", 1, 0b1111),
        (Gfx1201, "v_mov_b32 v2, 0; s_mov_b32 m0, 1; global_load_block v[2:33], v1, s[0:1]", 0, 0b1101),
        (Gfx1201, "v_mov_b32 v2, 0; s_mov_b32 m0, 2; global_load_block v[2:33], v1, s[0:1]", 0, 0),
        (Gfx1201, "v_mov_b32 v2, 0; global_load_addtid_b32 v2, s[0:1]", 9, 0b1101),
        (Gfx950, "ds_append v2", 9, 0),
        (Gfx950, "v_mov_b32 v2, 0; v_permlane32_swap_b32 v2, v3", 31, 0),
        (Gfx950, "v_mov_b32 v2, 0; v_permlane32_swap_b32 v2, v3", 32, 0b1101),
        // The compiler converts one value by giving any register as the other.
        (Gfx950, "v_cvt_pk_bf16_f32 v2, v0, v3", 0, 0b1100),
        (Gfx950, "v_cvt_pkrtz_f16_f32 v2, v3, v0", 0, 0b0011),
        (Gfx950, "v_cvt_pk_fp8_f32 v2, v0, v3", 0, 0b1110),
        (Gfx950, "v_cvt_pk_f32_fp8 v[2:3], v2; v_mov_b32 v2, v3", 0, 0),
        (Gfx950, "v_cvt_scalef32_pk_f16_fp8 v2, v3, 1.0", 0, 0b0011),
        (Gfx950, "v_cvt_scalef32_pk_f16_fp8 v2, v0, v3", 0, 0b1111),
        (Gfx950, "v_mov_b32 v2, 0; v_cvt_sr_fp8_f32 v2, v0, v3", 0, 0b0001),
    ];
    for (arch, program, lane, expected) in cases {
        let got = undefined_bytes(arch, &format!("{partly}; {program}"), lane);
        assert_eq!(got, expected, "`{program}` in lane {lane}");
    }
}

#[test]
fn a_load_into_lds_races_on_the_bytes_that_it_reads_and_writes() {
    let selection = Selection {
        race: true,
        ..NO_CHECKS
    };
    for (load, other, races) in [
        ("dwordx3", "ds_read_u8 v2, v0 offset:43", true),
        ("dwordx3", "ds_read_u8 v2, v0 offset:44", false),
        ("dwordx3", "ds_read_u8 v2, v0 offset:48", true),
        ("ubyte", "ds_read_u8 v2, v0 offset:39", true),
        ("ubyte", "ds_read_u8 v2, v0 offset:40", false),
        ("ubyte", "global_store_byte v0, v0, s[0:1] offset:4", true),
        ("ubyte", "global_store_byte v0, v0, s[0:1] offset:5", false),
    ] {
        let found = with_launch(selection, |[mut rig, _]| {
            let program = format!("s_mov_b32 m0, 32; global_load_lds_{load} v1, s[0:1] sc0");
            run(&mut rig, Gfx950, 0, 0b11, &program);
            run(&mut rig, Gfx950, 1, 1, other);
            rig.found()
        });
        assert_eq!(found.len(), usize::from(races), "{load}, {other}");
    }
}

/// Forbids lane 1 to read global memory, and lane 2 to write LDS.
struct Guard;

impl Checker for Guard {
    fn hooks(&self) -> &'static [Hook] {
        &[Hook::Veto]
    }

    fn start(&mut self, _: &[Position]) {}

    fn veto(&mut self, _: &Position, event: &Event<'_>) -> u64 {
        match (event.space, event.act()) {
            (Space::Global, Act::Read) => 0b010,
            (Space::Lds, Act::Write) => 0b100,
            _ => 0,
        }
    }
}

#[test]
fn a_veto_holds_for_either_side_of_a_load_into_lds() {
    with_launch(NO_CHECKS, |[mut rig, _]| {
        let fill = "v_mov_b32 v2, 7; global_store_dword v1, v2, s[0:1]; ds_write_b32 v1, v0";
        run(&mut rig, Gfx950, 0, 0b1111, fill);
        rig.replace_checkers(vec![Box::new(Guard)]);
        let program = "s_mov_b32 m0, 0; global_load_lds_dword v1, s[0:1]; ds_read_b32 v2, v1";
        run(&mut rig, Gfx950, 0, 0b1111, program);
        assert_eq!(rig.waves[0].vgpr(Vgpr(2))[..4], [7, 0, 2, 7]);
    });
}
