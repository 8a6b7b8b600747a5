//! Branches, calls, barriers, messages and the hardware registers.

use hipsan_abi::gpus::Stack;

use super::operand::{Kind, Uniform};
use super::syntax::{Assembly, Decoded, Unsupported};
use crate::target::{Sgpr, Vgpr};

const MSG_INTERRUPT: u16 = 1;
const MSG_DEALLOC_VGPRS: u16 = 3;
const MSG_RTN_GET_REALTIME: u16 = 0x83;
const HW_REG_MODE: u16 = 1;
const HW_REG_SHADER_CYCLES: u16 = 29;
const HW_REG_SHADER_CYCLES_HI: u16 = 30;
/// `HW_ID`, `XCC_ID`, `HW_ID1` and `HW_ID2`.
const HW_REG_LOCATION: [u16; 4] = [4, 20, 23, 24];
/// gfx10's. Flat addresses reach the stack here whatever they hold.
const HW_REG_FLAT_SCRATCH: [u16; 2] = [20, 21];
/// The number by which a split barrier names that of the whole workgroup.
const WORKGROUP_BARRIER: u64 = u64::MAX;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    /// A hint, or a wait for something that takes no time here.
    Nothing,
    /// Instructions complete in order here, so only the checks take note of it.
    Wait(Outstanding),
    /// Writes a cache back, or invalidates it.
    Cache {
        /// A fence among workgroups needs it.
        reaches_device: bool,
        /// Later loads see what other workgroups have released.
        acquires: bool,
    },
    End,
    Sleep,
    Trap(u16),
    Barrier(BarrierStep),
    /// The hardware's barrier between workgroups, for one more wave than the register says.
    GridBarrier(Vgpr),
    /// Adds `distance` to the address of the next instruction.
    Branch {
        condition: Condition,
        distance: u64,
    },
    /// Leaves the return address in `link`, which is the sink unless this is a call.
    Jump {
        target: Target,
        link: Sgpr,
    },
    ReadPc(Sgpr),
    ReadClock(Sgpr),
    Interrupt,
    ReadRegister {
        to: Sgpr,
        register: HardwareRegister,
        field: BitField,
    },
    SetMode {
        field: BitField,
        value: Uniform,
    },
    /// From now on `index` is added to the registers of those of three sources and the destination
    /// that have a bit in `operands`.
    IndexRegisters {
        index: Uniform,
        operands: u8,
    },
    StopIndexing,
}

impl Control {
    /// Whether only the checks notice it. A workgroup's waves share a thread of the host, and need no fence.
    pub(crate) fn does_nothing(self) -> bool {
        matches!(
            self,
            Self::Nothing
                | Self::Wait(_)
                | Self::Cache {
                    reaches_device: false,
                    ..
                }
        )
    }
}

/// How many accesses of each kind may still be under way after a wait. `None` is any number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outstanding {
    pub(crate) vector: Option<u16>,
    pub(crate) lds: Option<u16>,
    pub(crate) scalar: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BarrierStep {
    /// Says that the wave has arrived, and goes on.
    Signal,
    /// The same, and sets SCC if no other wave has yet.
    SignalAndTest,
    /// Until all waves have signalled.
    Wait,
    SignalAndWait,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    Always,
    Scc(bool),
    /// Whether any lane has its bit in VCC.
    Vcc(bool),
    /// Whether any lane is enabled.
    Exec(bool),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    Absolute(Uniform),
    /// From the next instruction.
    Relative(u64),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum HardwareRegister {
    Mode,
    /// The bits of the shader clock from `first` on.
    Cycles {
        first: u32,
    },
    /// Which compute unit runs the wave.
    Location,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BitField {
    pub(crate) first: u32,
    pub(crate) width: u32,
}

pub(super) fn decode(asm: &mut Assembly<'_>) -> Decoded<Control> {
    let control = match asm.mnemonic {
        "s_trap" => match asm.immediate() {
            // A debug trap does nothing when no debugger is attached.
            3 => Control::Nothing,
            id => Control::Trap(id),
        },
        "s_barrier_signal" => split_barrier(BarrierStep::Signal, asm)?,
        "s_barrier_signal_isfirst" => split_barrier(BarrierStep::SignalAndTest, asm)?,
        "ds_gws_barrier" => {
            asm.flag("gds");
            Control::GridBarrier(asm.vgpr()?)
        }
        "global_inv" | "global_wb" | "global_wbinv" => {
            let reaches_device = matches!(asm.value("scope"), Some("SCOPE_DEV" | "SCOPE_SYS"));
            Control::Cache {
                reaches_device,
                acquires: reaches_device && asm.mnemonic != "global_wb",
            }
        }
        "buffer_inv" => {
            let [acquires, _] = ["sc1", "sc0"].map(|bit| asm.flag(bit));
            Control::Cache {
                reaches_device: true,
                acquires,
            }
        }
        name if name.starts_with("s_wait") => wait(asm),
        "s_branch" => branch(Condition::Always, asm),
        "s_cbranch_scc0" => branch(Condition::Scc(false), asm),
        "s_cbranch_scc1" => branch(Condition::Scc(true), asm),
        "s_cbranch_vccz" => branch(Condition::Vcc(false), asm),
        "s_cbranch_vccnz" => branch(Condition::Vcc(true), asm),
        "s_cbranch_execz" => branch(Condition::Exec(false), asm),
        "s_cbranch_execnz" => branch(Condition::Exec(true), asm),
        "s_getpc_b64" => Control::ReadPc(asm.sgpr()?),
        "s_setpc_b64" => Control::Jump {
            link: Sgpr::SINK,
            target: Target::Absolute(asm.uniform(Kind::B64)?),
        },
        "s_swappc_b64" => Control::Jump {
            link: asm.sgpr()?,
            target: Target::Absolute(asm.uniform(Kind::B64)?),
        },
        "s_call_b64" => Control::Jump {
            link: asm.sgpr()?,
            target: Target::Relative(distance(asm)),
        },
        "s_memtime" | "s_memrealtime" => Control::ReadClock(asm.sgpr()?),
        "s_sendmsg" => match asm.immediate() {
            MSG_INTERRUPT => Control::Interrupt,
            // Where the number means something else, it is for geometry shaders.
            MSG_DEALLOC_VGPRS => Control::Nothing,
            _ => return Err(Unsupported::Operands),
        },
        "s_sendmsg_rtn_b64" => match (asm.sgpr()?, asm.immediate() & 0xff) {
            (to, MSG_RTN_GET_REALTIME) => Control::ReadClock(to),
            _ => return Err(Unsupported::Operands),
        },
        "s_sendmsg_rtn_b32" => match (asm.sgpr()?, asm.immediate() & 0xff) {
            // The two clocks are one.
            (to, MSG_RTN_GET_REALTIME) => Control::ReadRegister {
                to,
                register: HardwareRegister::Cycles { first: 0 },
                field: BitField {
                    first: 0,
                    width: 32,
                },
            },
            _ => return Err(Unsupported::Operands),
        },
        "s_getreg_b32" => read_register(asm)?,
        "s_setreg_b32" | "s_setreg_imm32_b32" => set_register(asm)?,
        "s_round_mode" => set_mode(0, asm),
        "s_denorm_mode" => set_mode(4, asm),
        "s_set_gpr_idx_on" => Control::IndexRegisters {
            index: asm.uniform(Kind::B32)?,
            operands: (asm.immediate() >> 8 & 0xf) as u8,
        },
        name => {
            let control = without_operands(name).ok_or(Unsupported::Mnemonic)?;
            asm.immediate();
            control
        }
    };
    Ok(control)
}

/// Those whose operands, if they have any, change nothing here.
fn without_operands(name: &str) -> Option<Control> {
    Some(match name {
        "s_nop"
        | "v_nop"
        | "ds_nop"
        | "v_clrexcp"
        | "v_pipeflush"
        | "s_delay_alu"
        | "s_clause"
        | "s_setprio"
        | "s_set_inst_prefetch_distance"
        | "s_inst_prefetch"
        | "s_icache_inv"
        | "s_wakeup"
        | "s_incperflevel"
        | "s_decperflevel"
        | "s_version" => Control::Nothing,
        _ if name.contains("_prefetch_") => Control::Nothing,
        // Each barrier brings its own count, so there is nothing to set up.
        "ds_gws_init" => Control::Nothing,
        // It swaps the halves of a wave of 64, and the GPUs that have it run waves of 32 here.
        "v_permlane64_b32" => Control::Nothing,
        "buffer_wbl2" | "buffer_wbinvl1_vol" | "buffer_gl1_inv" => Control::Cache {
            reaches_device: true,
            acquires: name != "buffer_wbl2",
        },
        "buffer_invl2" | "buffer_wbinvl1" | "buffer_gl0_inv" | "s_dcache_inv"
        | "s_dcache_inv_vol" | "s_dcache_wb" | "s_dcache_wb_vol" | "s_gl1_inv" => Control::Cache {
            reaches_device: false,
            acquires: name == "buffer_wbinvl1",
        },
        "s_endpgm" => Control::End,
        "s_sleep" | "s_sleep_var" => Control::Sleep,
        "s_barrier" => Control::Barrier(BarrierStep::SignalAndWait),
        // A wave waits at the barrier that it has joined, whatever the operand.
        "s_barrier_wait" => Control::Barrier(BarrierStep::Wait),
        "s_set_gpr_idx_off" => Control::StopIndexing,
        _ => return None,
    })
}

fn wait(asm: &mut Assembly<'_>) -> Control {
    let [vmcnt, lgkmcnt] = ["vmcnt", "lgkmcnt"].map(|name| asm.count(name));
    let bits = asm.immediate();
    let [low, high] = [bits, bits >> 8].map(|field| Some(field & 63));
    let (vector, lds, scalar) = match asm.mnemonic {
        "s_waitcnt" => (vmcnt, lgkmcnt, lgkmcnt),
        "s_waitcnt_vmcnt" | "s_wait_loadcnt" => (low, None, None),
        "s_waitcnt_lgkmcnt" => (None, low, low),
        "s_wait_dscnt" | "s_wait_storecnt_dscnt" => (None, low, None),
        "s_wait_loadcnt_dscnt" => (high, low, None),
        "s_wait_kmcnt" => (None, None, low),
        "s_wait_idle" => (Some(0), Some(0), Some(0)),
        _ => return Control::Nothing,
    };
    Control::Wait(Outstanding {
        vector,
        lds,
        scalar,
    })
}

fn split_barrier(step: BarrierStep, asm: &mut Assembly<'_>) -> Decoded<Control> {
    match asm.uniform(Kind::B64)? {
        Uniform::Constant(WORKGROUP_BARRIER) => Ok(Control::Barrier(step)),
        _ => Err(Unsupported::Operands),
    }
}

fn distance(asm: &mut Assembly<'_>) -> u64 {
    (i64::from(asm.immediate() as i16) * 4) as u64
}

fn branch(condition: Condition, asm: &mut Assembly<'_>) -> Control {
    Control::Branch {
        condition,
        distance: distance(asm),
    }
}

/// Takes the operand of `s_getreg` and `s_setreg`: a register's number, and some of its bits.
fn hardware_field(asm: &mut Assembly<'_>) -> (u16, BitField) {
    let bits = asm.immediate();
    let field = BitField {
        first: u32::from(bits >> 6 & 31),
        width: u32::from(bits >> 11) + 1,
    };
    (bits & 63, field)
}

fn read_register(asm: &mut Assembly<'_>) -> Decoded<Control> {
    let (to, (number, field)) = (asm.sgpr()?, hardware_field(asm));
    let register = match number {
        HW_REG_MODE => HardwareRegister::Mode,
        HW_REG_SHADER_CYCLES => HardwareRegister::Cycles { first: 0 },
        HW_REG_SHADER_CYCLES_HI => HardwareRegister::Cycles { first: 32 },
        _ if HW_REG_LOCATION.contains(&number) => HardwareRegister::Location,
        _ => return Err(Unsupported::Operands),
    };
    Ok(Control::ReadRegister {
        to,
        register,
        field,
    })
}

fn set_register(asm: &mut Assembly<'_>) -> Decoded<Control> {
    match (asm.uniform(Kind::B32)?, hardware_field(asm)) {
        (value, (HW_REG_MODE, field)) => Ok(Control::SetMode { field, value }),
        (_, (number, _))
            if HW_REG_FLAT_SCRATCH.contains(&number) && asm.features.stack == Stack::Buffer =>
        {
            Ok(Control::Nothing)
        }
        _ => Err(Unsupported::Operands),
    }
}

fn set_mode(first: u32, asm: &mut Assembly<'_>) -> Control {
    Control::SetMode {
        field: BitField { first, width: 4 },
        value: Uniform::Constant(asm.immediate().into()),
    }
}
