//! Branches, calls, barriers, messages and the hardware registers.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use super::value::{Kind, Uniform};
use super::{Execute, on_wave};
use crate::arch::CLOCK_MHZ;
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::fault::{Cause, Step, Stop};
use crate::lanes::low_bits;
use crate::wave::{Mode, Sgpr, Wave};

const MSG_INTERRUPT: u16 = 1;
const MSG_DEALLOC_VGPRS: u16 = 3;
const MSG_RTN_GET_REALTIME: u16 = 0x83;
const HW_REG_MODE: u16 = 1;
const HW_REG_SHADER_CYCLES: u16 = 29;
/// `HW_ID`, `XCC_ID`, `HW_ID1` and `HW_ID2`. Every wave says that it runs on compute unit 0.
const HW_REG_LOCATION: [u16; 4] = [4, 20, 23, 24];

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    match name {
        // Instructions complete in order here, so there is nothing to wait for or to tune.
        "s_nop"
        | "v_nop"
        | "s_waitcnt"
        | "s_waitcnt_vscnt"
        | "s_waitcnt_vmcnt"
        | "s_waitcnt_lgkmcnt"
        | "s_waitcnt_expcnt"
        | "s_waitcnt_depctr"
        | "s_wait_idle"
        | "s_delay_alu"
        | "s_clause"
        | "s_setprio"
        | "s_set_inst_prefetch_distance"
        | "s_icache_inv"
        | "s_wakeup"
        | "s_incperflevel"
        | "s_decperflevel" => {
            assembly.immediate();
            on_wave(|_| {})
        }
        "buffer_wbl2" | "buffer_inv" | "buffer_invl2" | "buffer_wbinvl1" | "buffer_wbinvl1_vol"
        | "buffer_gl0_inv" | "buffer_gl1_inv" | "s_dcache_inv" | "s_dcache_inv_vol"
        | "s_dcache_wb" | "s_dcache_wb_vol" | "s_gl1_inv" => {
            assembly.immediate();
            on_wave(|_| fence(Ordering::SeqCst))
        }
        "s_endpgm" => stop(assembly, || Stop::End),
        "s_barrier" => stop(assembly, || Stop::Barrier),
        "s_sleep" => stop(assembly, || Stop::Sleep),
        // Each barrier brings its own count, so there is nothing to set up.
        "ds_gws_init" => {
            assembly.immediate();
            on_wave(|_| {})
        }
        "ds_gws_barrier" => grid_barrier(assembly),
        "s_trap" => match assembly.immediate() {
            // A debug trap does nothing when no debugger is attached.
            3 => on_wave(|_| {}),
            id => stop(assembly, move || Cause::Trap { id }.into()),
        },
        "s_branch" => branch(assembly, |_| true),
        "s_cbranch_scc0" => branch(assembly, |wave| !wave.scc()),
        "s_cbranch_scc1" => branch(assembly, Wave::scc),
        "s_cbranch_vccz" => branch(assembly, |wave| wave.mask(Sgpr::VCC) == 0),
        "s_cbranch_vccnz" => branch(assembly, |wave| wave.mask(Sgpr::VCC) != 0),
        "s_cbranch_execz" => branch(assembly, |wave| wave.exec() == 0),
        "s_cbranch_execnz" => branch(assembly, |wave| wave.exec() != 0),
        "s_getpc_b64" => read_pair(assembly, |wave| wave.pc),
        "s_setpc_b64" => call(Sgpr::SINK, assembly),
        "s_swappc_b64" => call(assembly.operand()?.sgpr()?, assembly),
        "s_call_b64" => {
            let (link, distance) = (assembly.operand()?.sgpr()?, branch_distance(assembly));
            on_wave(move |wave| wave.jump(wave.pc.wrapping_add(distance), link))
        }
        "s_memtime" | "s_memrealtime" => read_pair(assembly, |_| ticks()),
        "s_sendmsg" => match assembly.immediate() {
            MSG_INTERRUPT => Ok(Box::new(|_, context| {
                context.host.interrupt();
                Ok(())
            })),
            MSG_DEALLOC_VGPRS if assembly.arch.is_rdna() => on_wave(|_| {}),
            _ => Err(Unsupported::Operands),
        },
        "s_sendmsg_rtn_b64" => {
            let execute = read_pair(assembly, |_| ticks());
            if assembly.immediate() & 0xff == MSG_RTN_GET_REALTIME {
                execute
            } else {
                Err(Unsupported::Operands)
            }
        }
        "s_getreg_b32" => get_register(assembly),
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let value = Uniform::new(assembly.operand()?, Kind::B32)?;
            match HardwareField::new(assembly.immediate()) {
                HardwareField {
                    register: HW_REG_MODE,
                    first,
                    width,
                } => set_mode(first, width, value),
                _ => Err(Unsupported::Operands),
            }
        }
        "s_round_mode" => set_mode(0, 4, Uniform::Constant(assembly.immediate().into())),
        "s_denorm_mode" => set_mode(4, 4, Uniform::Constant(assembly.immediate().into())),
        "s_set_gpr_idx_on" => {
            let index = Uniform::new(assembly.operand()?, Kind::B32)?;
            let enabled = assembly.immediate() >> 8 & 0xf;
            on_wave(move |wave| {
                let offset = index.word(wave) as u8;
                wave.register_offsets =
                    [0, 1, 2, 3].map(|bit| if enabled >> bit & 1 != 0 { offset } else { 0 });
                let kept = wave.sgpr(Sgpr::M0) & !0xf0ff;
                wave.set_sgpr(
                    Sgpr::M0,
                    kept | u32::from(enabled) << 12 | u32::from(offset),
                );
            })
        }
        "s_set_gpr_idx_off" => on_wave(|wave| wave.register_offsets = [0; 4]),
        _ => Err(Unsupported::Mnemonic),
    }
}

/// Both the shader clock and the real-time counter.
fn ticks() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 / u64::from(1000 / CLOCK_MHZ)
}

fn stop(
    assembly: &mut Assembly<'_>,
    reason: impl Fn() -> Stop + Send + Sync + 'static,
) -> Decoded<Execute> {
    assembly.immediate();
    Ok(Box::new(move |_, _| Err(reason())))
}

/// gfx90a's barrier between workgroups. Its operand is the number of waves to meet, less one.
fn grid_barrier(assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    const SIZE: u64 = 8;
    let others = assembly.operand()?.vgpr()?;
    assembly.flag("gds");
    Ok(Box::new(move |wave, context| {
        let waves = u64::from(wave.vgpr(others)[wave.first_lane()]) + 1;
        let arrive = || (context.grid_arrivals.fetch_add(1, Ordering::SeqCst) / waves + 1) * waves;
        let awaited = wave.awaited_arrivals.take().unwrap_or_else(arrive);
        if context.grid_arrivals.load(Ordering::SeqCst) >= awaited {
            return Ok(());
        }
        wave.awaited_arrivals = Some(awaited);
        wave.pc -= SIZE;
        Err(Stop::Sleep)
    }))
}

fn branch_distance(assembly: &mut Assembly<'_>) -> u64 {
    (i64::from(assembly.immediate() as i16) * 4) as u64
}

fn branch(
    assembly: &mut Assembly<'_>,
    taken: impl Fn(&Wave) -> bool + Send + Sync + 'static,
) -> Decoded<Execute> {
    let distance = branch_distance(assembly);
    on_wave(move |wave| {
        if taken(wave) {
            wave.pc = wave.pc.wrapping_add(distance);
        }
    })
}

fn call(link: Sgpr, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let target = Uniform::new(assembly.operand()?, Kind::B64)?;
    on_wave(move |wave| wave.jump(target.pair(wave), link))
}

fn read_pair(assembly: &mut Assembly<'_>, read: fn(&Wave) -> u64) -> Decoded<Execute> {
    let destination = assembly.operand()?.sgpr()?;
    on_wave(move |wave| wave.set_pair(destination, read(wave)))
}

/// The operand of `s_getreg` and `s_setreg`.
struct HardwareField {
    register: u16,
    first: u32,
    width: u32,
}

impl HardwareField {
    fn new(immediate: u16) -> Self {
        let bits = u32::from(immediate);
        Self {
            register: immediate & 63,
            first: bits >> 6 & 31,
            width: (bits >> 11) + 1,
        }
    }
}

fn get_register(assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let destination = assembly.operand()?.sgpr()?;
    let HardwareField {
        register,
        first,
        width,
    } = HardwareField::new(assembly.immediate());
    let read: fn(&Wave) -> u32 = match register {
        HW_REG_MODE => |wave| wave.mode.0,
        HW_REG_SHADER_CYCLES => |_| ticks() as u32 & 0xf_ffff,
        _ if HW_REG_LOCATION.contains(&register) => |_| 0,
        _ => return Err(Unsupported::Operands),
    };
    on_wave(move |wave| wave.set_sgpr(destination, read(wave) >> first & low_bits(width) as u32))
}

fn set_mode(first: u32, width: u32, value: Uniform) -> Decoded<Execute> {
    let field = (low_bits(width) as u32) << first;
    Ok(Box::new(move |wave, _| -> Step {
        wave.mode = Mode(wave.mode.0 & !field | value.word(wave) << first & field);
        if wave.mode.rounds_to_nearest() {
            return Ok(());
        }
        Err(Cause::Unsupported {
            what: "rounding modes other than to nearest".to_owned(),
        }
        .into())
    }))
}
