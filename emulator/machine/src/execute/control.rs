//! Branches, calls, barriers, messages and the hardware registers.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use super::context::{Execute, on_wave};
use crate::decode::{BarrierStep, BitField, Condition, Control, HardwareRegister, Target, Uniform};
use crate::fault::{Cause, Stop};
use crate::lanes::low_bits;
use crate::target::{CLOCK_MHZ, Sgpr, Vgpr};
use crate::wave::{Mode, Wave};

pub(super) fn compile(op: Control) -> Execute {
    match op {
        Control::Nothing | Control::Wait(_) => on_wave(|_| {}),
        Control::Cache { .. } => on_wave(|_| fence(Ordering::SeqCst)),
        Control::End => Box::new(|_, _, _| Err(Stop::End)),
        Control::Sleep => Box::new(|_, _, _| Err(Stop::Sleep)),
        Control::Trap(id) => Box::new(move |_, _, _| Err(Cause::Trap { id }.into())),
        Control::Barrier(step) => barrier(step),
        Control::GridBarrier(others) => grid_barrier(others),
        Control::Branch {
            condition,
            distance,
        } => match condition {
            Condition::Always => branch(distance, |_| true),
            Condition::Scc(set) => branch(distance, move |wave| wave.scc() == set),
            Condition::Vcc(any) => branch(distance, move |wave| (wave.mask(Sgpr::VCC) != 0) == any),
            Condition::Exec(any) => branch(distance, move |wave| (wave.exec() != 0) == any),
        },
        Control::Jump { target, link } => on_wave(move |wave| {
            let target = match target {
                Target::Absolute(address) => wave.uniform_pair(address),
                Target::Relative(distance) => wave.pc.wrapping_add(distance),
            };
            wave.jump(target, link);
        }),
        Control::ReadPc(to) => on_wave(move |wave| wave.set_pair(to, wave.pc)),
        Control::ReadClock(to) => on_wave(move |wave| wave.set_pair(to, ticks())),
        Control::Interrupt => Box::new(|_, context, _| {
            context.host.interrupt();
            Ok(())
        }),
        Control::ReadRegister {
            to,
            register,
            field,
        } => on_wave(move |wave| {
            let value = match register {
                HardwareRegister::Mode => wave.mode.0,
                HardwareRegister::Cycles { first } => (ticks() >> first) as u32,
                // Every wave says that it runs on compute unit 0.
                HardwareRegister::Location => 0,
            };
            wave.set_sgpr(to, value >> field.first & low_bits(field.width) as u32);
        }),
        Control::SetMode { field, value } => set_mode(field, value),
        Control::IndexRegisters { index, operands } => on_wave(move |wave| {
            let offset = wave.uniform(index) as u8;
            wave.register_offsets = [0, 1, 2, 3].map(|bit| offset * (operands >> bit & 1));
            let kept = wave.sgpr(Sgpr::M0) & !0xf0ff;
            wave.set_sgpr(
                Sgpr::M0,
                kept | u32::from(operands) << 12 | u32::from(offset),
            );
        }),
        Control::StopIndexing => on_wave(|wave| wave.register_offsets = [0; 4]),
    }
}

/// Both the shader clock and the real-time counter.
fn ticks() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 / u64::from(1000 / CLOCK_MHZ)
}

fn barrier(step: BarrierStep) -> Execute {
    Box::new(move |wave, context, _| {
        let passes = match step {
            BarrierStep::Signal | BarrierStep::SignalAndTest => {
                let is_first = context.barrier.signal(wave.index);
                if step == BarrierStep::SignalAndTest {
                    wave.set_scc(is_first);
                }
                true
            }
            BarrierStep::Wait => context.barrier.pass(wave.index),
            BarrierStep::SignalAndWait => {
                context.barrier.signal(wave.index);
                false
            }
        };
        if passes { Ok(()) } else { Err(Stop::Barrier) }
    })
}

fn grid_barrier(others: Vgpr) -> Execute {
    const SIZE: u64 = 8;
    Box::new(move |wave, context, _| {
        let waves = u64::from(wave.vgpr(others)[wave.first_lane()]) + 1;
        let arrive = || (context.grid_arrivals.fetch_add(1, Ordering::SeqCst) / waves + 1) * waves;
        let awaited = wave.awaited_arrivals.take().unwrap_or_else(arrive);
        if context.grid_arrivals.load(Ordering::SeqCst) >= awaited {
            return Ok(());
        }
        wave.awaited_arrivals = Some(awaited);
        wave.pc -= SIZE;
        Err(Stop::Sleep)
    })
}

fn branch(distance: u64, taken: impl Fn(&Wave) -> bool + Send + Sync + 'static) -> Execute {
    on_wave(move |wave| {
        if taken(wave) {
            wave.pc = wave.pc.wrapping_add(distance);
        }
    })
}

fn set_mode(BitField { first, width }: BitField, value: Uniform) -> Execute {
    let field = (low_bits(width) as u32) << first;
    Box::new(move |wave, _, _| {
        wave.mode = Mode(wave.mode.0 & !field | wave.uniform(value) << first & field);
        if wave.mode.rounds_to_nearest() {
            return Ok(());
        }
        let what = "rounding modes other than to nearest".to_owned();
        Err(Cause::Unsupported { what }.into())
    })
}
