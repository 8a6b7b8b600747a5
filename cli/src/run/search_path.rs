//! Lets a program load the HIP that `hipsan setup` fetched, by its name and at any time.
//!
//! No loader knows of that HIP's folder. It also holds an OpenSSL, a curl and much else that must
//! not replace the system's, so `LD_LIBRARY_PATH` gets folders of links to what is needed.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use hipsan_host::MappedFile;
use object::LittleEndian;
use object::elf::{DT_NEEDED, FileHeader64};
use object::read::elf::{Dyn, FileHeader};

use crate::cache;
use crate::sdk::Rocm;

const VARIABLE: &str = "LD_LIBRARY_PATH";
const CXX_LIBRARY: &str = "libstdc++.so.6";
/// How the names of the libraries begin that a program asks for, and that only work as a set.
const ROCM_LIBRARIES: [&str; 4] = [
    "libamdhip64.so",
    "libhiprtc",
    "libamd_comgr.so",
    "libhsa-runtime64.so",
];

/// Does nothing with an installed ROCm, which suits its system. Nor is a cache that cannot be
/// written an error: a program that was linked by `hipsan cc` needs none of this.
pub(super) fn extend(command: &mut Command) {
    let Some(sdk) = Rocm::fetched_library_folder() else {
        return;
    };
    let own = env::var_os(VARIABLE).filter(|own| !own.is_empty());
    let users = Vec::from_iter(own.iter().flat_map(env::split_paths));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = [&multiarch, "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let searchable = |folder: PathBuf| {
        (!folder.to_string_lossy().contains([':', ';'])).then(|| OsString::from(folder))
    };
    let links = |names: &BTreeSet<String>| searchable(cache::links_to_files(&sdk, names).ok()?);

    // A process has one C++ library, the first that is asked for. `import numpy` may come before HIP.
    let is_newest = is_newer(&sdk, users.iter().chain(&system));
    let first = is_newest.then(|| links(&[CXX_LIBRARY.to_owned()].into()));
    // The math libraries find their kernels and each other from their own place, so links will not do.
    let last = match Rocm::math_library_folder() {
        Some(folder) => searchable(folder),
        None => links(&missing_libraries(&sdk, &system)),
    };
    let list = Vec::from_iter([first.flatten(), own, last].into_iter().flatten());
    command.env(VARIABLE, list.join(":".as_ref()));
    // For Python, whose distributions may search a folder of their own before any of these.
    command.env("HIPSAN_LIBSTDCXX", sdk.join(CXX_LIBRARY));
}

/// Whether the SDK's C++ library is newer than the first in these folders.
fn is_newer<'a>(sdk: &Path, mut folders: impl Iterator<Item = &'a PathBuf>) -> bool {
    let release = |folder: &Path| {
        let file = folder.join(CXX_LIBRARY).canonicalize().ok()?;
        file.extension()?.to_str()?.parse::<u32>().ok()
    };
    release(sdk) > folders.find_map(|folder| release(folder))
}

/// ROCm's libraries, and those that they need and the system lacks. A library that was found through
/// a link looks for others beside that link.
fn missing_libraries(sdk: &Path, system: &[PathBuf]) -> BTreeSet<String> {
    let is_rocms = |name: &String| ROCM_LIBRARIES.iter().any(|start| name.starts_with(start));
    let files = sdk.read_dir().into_iter().flatten().flatten();
    let names = files.filter_map(|file| file.file_name().into_string().ok());
    let mut pending = Vec::from_iter(names.filter(is_rocms));
    let mut missing = BTreeSet::new();
    while let Some(name) = pending.pop() {
        let is_in = |folder: &Path| folder.join(&name).exists();
        let is_missing = is_rocms(&name) || !system.iter().any(|folder| is_in(folder));
        if is_missing && is_in(sdk) && missing.insert(name.clone()) {
            pending.extend(needs(&sdk.join(name)).unwrap_or_default());
        }
    }
    missing
}

fn needs(library: &Path) -> Option<Vec<String>> {
    let file = MappedFile::open(library).ok()?;
    let header = FileHeader64::<LittleEndian>::parse(&*file).ok()?;
    let sections = header.sections(LittleEndian, &*file).ok()?;
    let (entries, link) = sections.dynamic(LittleEndian, &*file).ok()??;
    let strings = sections.strings(LittleEndian, &*file, link).ok()?;
    let needed = entries
        .iter()
        .filter(|entry| entry.tag32(LittleEndian) == Some(DT_NEEDED));
    let names = needed.filter_map(|entry| entry.string(LittleEndian, strings).ok());
    Some(Vec::from_iter(
        names.map(|name| String::from_utf8_lossy(name).into_owned()),
    ))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_an_older_cxx_library_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let [older, sdk, newer] = [9, 36, 37].map(|release| {
            let folder = root.path().join(release.to_string());
            let file = folder.join(format!("{CXX_LIBRARY}.0.{release}"));
            fs::create_dir(&folder).unwrap();
            fs::write(&file, "").unwrap();
            symlink(file, folder.join(CXX_LIBRARY)).unwrap();
            folder
        });
        let empty = root.path().to_owned();
        assert!(is_newer(&sdk, [&empty, &older, &newer].into_iter()));
        assert!(is_newer(&sdk, [&empty].into_iter()));
        assert!(!is_newer(&sdk, [&newer, &older].into_iter()));
        assert!(!is_newer(&sdk, [&sdk].into_iter()));
    }
}
