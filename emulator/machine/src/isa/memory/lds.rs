//! The `ds_` instructions that touch LDS.

use super::atomic;
use super::transfer::{Format, Transfer};
use crate::decode::{Assembly, Decoded, Unsupported};
use crate::isa::{Execute, Staging};
use crate::lanes::for_lanes_around;
use crate::simd;
use crate::wave::Vgpr;

pub(super) fn compile(name: &str, assembly: &mut Assembly<'_>) -> Decoded<Execute> {
    let name = name.strip_prefix("ds_").ok_or(Unsupported::Mnemonic)?;
    // gfx11's `load_2addr_stride64_b32` is gfx9's `read2st64_b32`.
    let name = name.replace("_2addr", "2").replace("_stride64", "st64");
    let (verb, rest) = name.split_once('_').ok_or(Unsupported::Mnemonic)?;
    let (address, transfers) = match verb {
        "read" | "load" => {
            let transfer = Transfer::load(Format::parse(rest, assembly.arch)?, assembly)?;
            (
                assembly.operand()?.vgpr()?,
                vec![(transfer, offset(assembly, "offset")?)],
            )
        }
        "write" | "store" => {
            let format = Format::parse(rest, assembly.arch)?;
            let address = assembly.operand()?.vgpr()?;
            (
                address,
                vec![(
                    Transfer::store(format, assembly)?,
                    offset(assembly, "offset")?,
                )],
            )
        }
        "read2" | "load2" | "read2st64" | "load2st64" => {
            let format = Format::parse(rest, assembly.arch)?;
            let to = assembly.operand()?.vgpr()?;
            let loads = [to, to.plus(format.size / 4)].map(|to| Transfer::Load { to, format });
            (assembly.operand()?.vgpr()?, paired(verb, loads, assembly)?)
        }
        "write2" | "store2" | "write2st64" | "store2st64" => {
            let format = Format::parse(rest, assembly.arch)?;
            let address = assembly.operand()?.vgpr()?;
            let stores = [
                Transfer::store(format, assembly)?,
                Transfer::store(format, assembly)?,
            ];
            (address, paired(verb, stores, assembly)?)
        }
        _ => {
            let (address, transfer) = read_modify_write(&name, assembly)?;
            (address, vec![(transfer, offset(assembly, "offset")?)])
        }
    };

    Ok(simd::instruction(
        #[inline(always)]
        move |wave, context| {
            let Staging {
                addresses, data, ..
            } = &mut *context.staging;
            // Copied, because the first of two loads may overwrite it.
            let base = *wave.vgpr(address);
            for (transfer, offset) in &transfers {
                for_lanes_around(
                    wave.exec(),
                    #[inline(always)]
                    |lane| {
                        addresses[lane] = base[lane].wrapping_add(*offset).into();
                    },
                );
                transfer.prepare(wave, &mut data[0]);
                transfer.access(
                    context.lds,
                    &mut context.observer,
                    wave.exec(),
                    addresses,
                    data,
                )?;
                transfer.complete(wave, &mut data[1]);
            }
            Ok(())
        },
    ))
}

fn offset(assembly: &mut Assembly<'_>, name: &str) -> Decoded<u32> {
    Ok(assembly.number(name)?.unwrap_or(0) as u32)
}

/// Gives two transfers their offsets, which count elements, or runs of 64 elements.
fn paired(
    verb: &str,
    [first, second]: [Transfer; 2],
    assembly: &mut Assembly<'_>,
) -> Decoded<Vec<(Transfer, u32)>> {
    let scale = first.size() as u32 * if verb.ends_with("st64") { 64 } else { 1 };
    Ok(vec![
        (first, offset(assembly, "offset0")? * scale),
        (second, offset(assembly, "offset1")? * scale),
    ])
}

fn read_modify_write(name: &str, assembly: &mut Assembly<'_>) -> Decoded<(Vgpr, Transfer)> {
    let wide = name.ends_with("64");
    let change = atomic::change(&name.replace("_rtn", ""), wide).ok_or(Unsupported::Mnemonic)?;
    let old_to = if name.contains("_rtn") {
        Some(assembly.operand()?.vgpr()?)
    } else {
        None
    };
    let (address, first) = (assembly.operand()?.vgpr()?, assembly.operand()?.vgpr()?);
    let second = assembly
        .operands
        .pop_front()
        .map_or(Ok(first), |operand| operand.vgpr())?;
    let size = if wide { 8 } else { 4 };
    Ok((
        address,
        Transfer::Atomic {
            size,
            change,
            effect: atomic::effect(name),
            operands: [first, second],
            old_to,
        },
    ))
}
