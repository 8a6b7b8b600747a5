//! Reads what clang really produces: code objects, bundles and host programs.

use std::fs;
use std::process::Command;

use hipsan_host::symbolize::{Process, Symbolizer};
use hipsan_host::{Error, Frame, fatbin};
use object::{Object, ObjectSection, ObjectSymbol};
use tempfile::TempDir;

/// Needs no HIP headers, and so no SDK.
const KERNEL: &str = "\
struct dim3 { unsigned x, y, z; };
extern \"C\" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((device)) inline void store(volatile float* at) { *at = 1; }
__attribute__((global)) void scale(float* data, int) { store(data); }
";
const DEVICE_ONLY: &[&str] = &["--offload-arch=gfx942:xnack+", "--cuda-device-only"];
const BARE: &[&str] = &[
    "--offload-arch=gfx942:xnack+",
    "--cuda-device-only",
    "--no-gpu-bundle-output",
];

fn clang(dir: &TempDir, flags: &[&[&str]]) -> Vec<u8> {
    fs::write(dir.path().join("scale.hip"), KERNEL).unwrap();
    let status = Command::new("clang++-22")
        .args([
            "-O2",
            "-nogpuinc",
            "-nogpulib",
            "-no-hip-rt",
            "-w",
            "./scale.hip",
            "-o",
            "out",
        ])
        .args(flags.concat())
        .current_dir(dir)
        .status()
        .expect("clang++-22 is installed");
    assert!(status.success());
    fs::read(dir.path().join("out")).unwrap()
}

/// The frames of every instruction of the kernel.
fn all_frames(code_object: &[u8]) -> Vec<Vec<Frame>> {
    let file = object::File::parse(code_object).unwrap();
    let kernel = file.symbol_by_name("_Z5scalePfi").unwrap();
    let symbolizer = Symbolizer::new(code_object).unwrap();
    (0..kernel.size())
        .step_by(4)
        .map(|offset| symbolizer.frames(kernel.address() + offset))
        .collect()
}

#[test]
fn inlined_frames_have_names_lines_and_absolute_paths() {
    for (debug, inlined_name) in [
        ("-gdwarf-5", "store(float volatile*)"),
        ("-gline-tables-only", "store"),
    ] {
        let dir = TempDir::new().unwrap();
        let frames = all_frames(&clang(&dir, &[BARE, &[debug]]));
        let file = dir
            .path()
            .canonicalize()
            .unwrap()
            .join("scale.hip")
            .display()
            .to_string();
        let frame = |function: &str, line, column| Frame {
            function: Some(function.into()),
            file: Some(file.clone()),
            line: Some(line),
            column: Some(column),
            ..Frame::default()
        };
        let store = vec![
            frame(inlined_name, 3, 69),
            frame("scale(float*, int)", 4, 56),
        ];
        assert!(frames.contains(&store), "{debug}: {frames:#?}");
    }
}

#[test]
fn without_debug_information_the_symbol_table_answers() {
    let code_object = clang(&TempDir::new().unwrap(), &[BARE]);
    let first = &all_frames(&code_object)[0][0];
    assert_eq!(first.function.as_deref(), Some("scale(float*, int)"));
    assert!(first.file.is_none() && first.offset.is_some());
    let nowhere = Symbolizer::new(&code_object).unwrap().frames(u64::MAX);
    assert_eq!(
        nowhere,
        [Frame {
            offset: Some(u64::MAX),
            ..Frame::default()
        }]
    );
}

fn architectures(file: &[u8]) -> Vec<String> {
    let objects = fatbin::code_objects(file).unwrap();
    assert!(
        objects
            .iter()
            .all(|object| Symbolizer::new(&object.bytes).is_ok())
    );
    objects.into_iter().map(|object| object.arch).collect()
}

#[test]
fn code_objects_are_found_in_each_kind_of_file() {
    let dir = TempDir::new().unwrap();
    assert_eq!(architectures(&clang(&dir, &[BARE])), ["gfx942"]);
    assert_eq!(
        architectures(&clang(&dir, &[DEVICE_ONLY, &["--offload-arch=gfx1100"]])),
        ["gfx1100", "gfx942"]
    );

    // A second translation unit adds a second bundle.
    clang(
        &dir,
        &[&["--offload-arch=gfx90a", "-c", "-fPIC", "-Dscale=other"]],
    );
    fs::rename(dir.path().join("out"), dir.path().join("other.o")).unwrap();
    let library = clang(
        &dir,
        &[&["--offload-arch=gfx942", "-shared", "-fPIC", "-Wl,other.o"]],
    );
    assert_eq!(architectures(&library), ["gfx942", "gfx90a"]);
    assert!(!fatbin::has_nvidia_code(&library));
}

#[test]
fn nvidia_code_is_recognised_by_its_section() {
    let dir = TempDir::new().unwrap();
    fs::write(
        dir.path().join("fat.h"),
        "asm(\".pushsection .nv_fatbin; .byte 1; .popsection\");",
    )
    .unwrap();
    let object = clang(&dir, &[&["--cuda-host-only", "-c", "-include", "fat.h"]]);
    assert!(fatbin::has_nvidia_code(&object));
    assert_eq!(fatbin::code_objects(&object).unwrap(), []);
}

#[test]
fn damaged_files_are_errors() {
    let dir = TempDir::new().unwrap();
    let bundle = clang(&dir, &[DEVICE_ONLY]);
    for length in (24..bundle.len()).step_by(7) {
        assert!(
            matches!(
                fatbin::code_objects(&bundle[..length]),
                Err(Error::DamagedBundle)
            ),
            "{length}"
        );
    }
    assert!(matches!(
        fatbin::code_objects(b"#!/bin/sh"),
        Err(Error::UnknownFormat)
    ));
    assert!(matches!(Symbolizer::new(b"\x7fELF"), Err(Error::Elf(_))));
}

#[test]
fn a_bundle_may_not_claim_countless_entries() {
    let bundle = |count: usize| {
        let entries = vec![0; count * 24];
        [
            &b"__CLANG_OFFLOAD_BUNDLE__"[..],
            &count.to_le_bytes(),
            &entries,
        ]
        .concat()
    };
    assert_eq!(fatbin::code_objects(&bundle(1024)).unwrap(), []);
    assert_eq!(
        fatbin::code_objects(&bundle(1025)).unwrap_err().to_string(),
        "an offload bundle may have at most 1024 entries, and this one claims 1025"
    );
}

#[test]
fn symbols_may_not_share_one_long_name_without_end() {
    const SYMBOL_BYTES: usize = 24;
    let dir = TempDir::new().unwrap();
    let names = (0..1100)
        .map(|index| format!("f{index}"))
        .chain(["f".repeat(1 << 20)]);
    let functions = names.map(|name| format!("extern \"C\" void {name}() {{}}\n"));
    fs::write(dir.path().join("many.h"), String::from_iter(functions)).unwrap();
    let mut bytes = clang(
        &dir,
        &[&["--cuda-host-only", "-c", "-O0", "-include", "many.h"]],
    );
    assert!(Symbolizer::new(&bytes).is_ok());

    let file = object::File::parse(&*bytes).unwrap();
    let longest = file
        .symbols()
        .max_by_key(|symbol| symbol.name().unwrap().len());
    let longest = longest.unwrap().index().0;
    let (start, size) = file
        .section_by_name(".symtab")
        .unwrap()
        .file_range()
        .unwrap();
    let (symbols, _) = bytes[start as usize..][..size as usize].as_chunks_mut::<SYMBOL_BYTES>();
    symbols.fill(symbols[longest]);
    assert!(matches!(
        Symbolizer::new(&bytes),
        Err(Error::LongSymbolNames)
    ));
}

#[test]
fn this_process_is_symbolized_from_another_thread() {
    let process = Process::new();
    let return_address = architectures as fn(_) -> _ as usize as u64 + 1;
    let frames = std::thread::spawn(move || process.frames(&[0, return_address, 17]))
        .join()
        .unwrap();
    let [found, unmapped] = frames.as_slice() else {
        panic!("{frames:?}")
    };
    assert!(
        found.function.as_ref().unwrap().contains("architectures"),
        "{found:?}"
    );
    assert_eq!(
        *unmapped,
        Frame {
            offset: Some(16),
            ..Frame::default()
        }
    );
}

#[test]
fn the_targets_of_a_large_bundle_are_read_from_its_start_alone() {
    let (name, size) = (b"hipv4-amdgcn-amd-amdhsa--gfx90a", 1 << 19);
    let table = [1, 4096, size - 4096, name.len() as u64].map(u64::to_le_bytes);
    let mut plain = [b"__CLANG_OFFLOAD_BUNDLE__", table.as_flattened(), name].concat();
    plain.resize(size as usize, 7);
    let level = ruzstd::encoding::CompressionLevel::Fastest;
    let mut stream = ruzstd::encoding::compress_to_vec(&plain[..], level);
    stream.truncate(stream.len() - 9);
    let sizes = [32 + stream.len() as u64, size, 0].map(u64::to_le_bytes);
    let cut = [b"CCOB\x03\0\x01\0", sizes.as_flattened(), &stream].concat();
    assert!(fatbin::code_objects(&cut).is_err());
    let targets = fatbin::targets_of_bundles(&cut).flatten();
    assert_eq!(Vec::from_iter(targets.map(|it| it.to_string())), ["gfx90a"]);
}

#[test]
fn a_compressed_bundle_holds_the_same_code_in_each_format() {
    let dir = TempDir::new().unwrap();
    let flags = [DEVICE_ONLY, &["--offload-arch=gfx1100", "-fuse-cuid=none"]].concat();
    let plain = clang(&dir, &[&flags]);
    let third = clang(&dir, &[&flags, &["--offload-compress"]]);
    assert!(fatbin::needs_hip_7(&third));
    // The earlier formats have sizes of 32 bits, and the first has no total.
    let (method, expanded, hash_and_stream) = (&third[6..8], &third[16..20], &third[24..]);
    let total = (third.len() as u32 - 8).to_le_bytes();
    let second = [b"CCOB\x02\0", method, &total, expanded, hash_and_stream].concat();
    let first = [b"CCOB\x01\0", method, expanded, hash_and_stream].concat();
    assert!(!fatbin::needs_hip_7(&second));

    let expected = fatbin::code_objects(&plain).unwrap();
    assert_eq!(expected.len(), 2);
    for bundle in [&first, &second, &third] {
        let twice = [bundle, &[0; 5][..], bundle].concat();
        let objects = fatbin::code_objects(&twice).unwrap();
        assert!(objects == [&expected[..], &expected].concat());
        let counts = fatbin::targets_of_bundles(&twice).map(|targets| targets.len());
        assert_eq!(Vec::from_iter(counts), [2, 2]);
        for length in (4..bundle.len()).step_by(97) {
            assert_eq!(fatbin::targets_of_bundles(&bundle[..length]).count(), 0);
            let cut = fatbin::code_objects(&bundle[..length]);
            assert!(matches!(cut, Err(Error::DamagedBundle)), "{length}");
        }
    }
    let mut huge = third.clone();
    huge[20] = 1;
    let refused = fatbin::code_objects(&huge).unwrap_err().to_string();
    assert!(refused.contains("at most 1 GiB"), "{refused}");

    // Reading a byte too many would panic here.
    for image in [&plain[..], &second, &third, &expected[0].bytes] {
        assert!(fatbin::image(|length| &image[..length]) == Some(image));
    }
    assert_eq!(fatbin::image(|length| &b"text"[..length]), None);
}
