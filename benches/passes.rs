//! The time of the passes, which must grow in step with the module: with the number of its kernels,
//! and with the size of one. Each run is a process, so the smallest modules show its start-up.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use hipsan_tests::hipsan_path;

/// Each of a kernel's loops reads global memory at an index from memory, and writes LDS.
fn module(kernels: usize, loops: usize) -> Result<String, std::fmt::Error> {
    let mut text = String::from(
        "target triple = \"amdgcn-amd-amdhsa\"
         @tile = internal addrspace(3) global [256 x i32] poison\n",
    );
    for kernel in 0..kernels {
        writeln!(
            text,
            "define amdgpu_kernel void @k{kernel}(ptr addrspace(1) %a, ptr addrspace(1) %b, i32 %n) {{
             before0: br label %loop0"
        )?;
        for (at, next) in (0..loops).zip(1..) {
            writeln!(
                text,
                "loop{at}:
                   %i{at} = phi i32 [ {at}, %before{at} ], [ %next{at}, %loop{at} ]
                   %pa{at} = getelementptr i32, ptr addrspace(1) %a, i32 %i{at}
                   %index{at} = load i32, ptr addrspace(1) %pa{at}
                   %pb{at} = getelementptr i32, ptr addrspace(1) %b, i32 %index{at}
                   %value{at} = load i32, ptr addrspace(1) %pb{at}
                   %cell{at} = getelementptr i32, ptr addrspace(3) @tile, i32 %i{at}
                   store volatile i32 %value{at}, ptr addrspace(3) %cell{at}
                   %next{at} = add nsw i32 %i{at}, 1
                   %more{at} = icmp slt i32 %next{at}, %n
                   br i1 %more{at}, label %loop{at}, label %before{next}
                 before{next}: br label %loop{next}"
            )?;
        }
        writeln!(text, "loop{loops}: ret void }}")?;
    }
    Ok(text)
}

fn optimise(criterion: &mut Criterion) {
    let hipsan = hipsan_path().expect("hipsan is built");
    let plugin = hipsan.with_file_name("libhipsan_plugin.so");
    let module_file = tempfile::NamedTempFile::new().expect("a temporary file");
    let mut group = criterion.benchmark_group("opt -O1");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for (kernels, loops) in [(1, 1), (2, 10), (20, 10), (1, 20), (1, 200)] {
        let text = module(kernels, loops).expect("writing to a string");
        fs::write(&module_file, text).expect("the file is writable");
        for (name, plugin) in [("plain", None), ("checked", Some(&plugin))] {
            let mut opt = Command::new("opt-22");
            opt.args(plugin.map(|path| format!("--load-pass-plugin={}", path.display())));
            opt.args(["-O1", "--disable-output"])
                .arg(module_file.path());
            let id = BenchmarkId::new(name, format!("{kernels} kernels of {loops} loops"));
            group.bench_function(id, |bencher| {
                bencher.iter(|| assert!(opt.status().is_ok_and(|status| status.success())));
            });
        }
    }
}

criterion_group!(benches, optimise);
criterion_main!(benches);
