//! Takes the architectures out of a compiler's command line.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};

use super::flag_values::takes_value;
use crate::arch::Arch;
use crate::gpu;

const FLAGS: [&str; 3] = ["--offload-arch", "--amdgpu-target", "--cuda-gpu-arch"];

/// The architectures that are named, each once, and all other arguments.
pub(crate) fn take_architectures(args: Vec<OsString>) -> Result<(Vec<Arch>, Vec<OsString>)> {
    let (mut archs, mut others) = (Vec::new(), Vec::new());
    let mut args = args.into_iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy().into_owned();
        match text.split_once('=') {
            Some((flag, list)) if FLAGS.contains(&flag) => add(&mut archs, list)?,
            _ if FLAGS.contains(&text.as_str()) => {
                let list = args
                    .next()
                    .with_context(|| format!("{text} needs a value"))?;
                add(&mut archs, &list.to_string_lossy())?;
            }
            _ if text.starts_with("-Xopenmp-target") => {
                let value = args.next();
                let text = value.as_ref().map(|it| it.to_string_lossy());
                match text.as_deref().and_then(|it| it.strip_prefix("-march=")) {
                    Some(list) => add(&mut archs, list)?,
                    None => others.extend([Some(arg), value].into_iter().flatten()),
                }
            }
            _ if takes_value(&text) => {
                others.extend([Some(arg), args.next()].into_iter().flatten())
            }
            _ => others.push(arg),
        }
    }
    Ok((archs, others))
}

fn add(archs: &mut Vec<Arch>, list: &str) -> Result<()> {
    for name in list.split(',') {
        let named = match name {
            "native" => gpu::usable_architectures(),
            _ => vec![name.parse()?],
        };
        ensure!(
            !named.is_empty(),
            "--offload-arch=native found no GPU; name an architecture, such as gfx942"
        );
        for arch in named {
            if !archs.contains(&arch) {
                archs.push(arch);
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_counts_unless_it_is_another_flags_value() {
        let line =
            "--offload-arch gfx90a a.hip --amdgpu-target=gfx942,gfx90a -Xlinker --offload-arch=x";
        let (archs, others) =
            take_architectures(line.split(' ').map(Into::into).collect()).unwrap();
        assert_eq!(crate::arch::list(&archs), "gfx90a, gfx942");
        assert_eq!(others, ["a.hip", "-Xlinker", "--offload-arch=x"]);
    }
}
