//! Keeps a compiler cache from serving an object that another hipsan made, or other settings.
//! `stamp.h` says how.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::invocation::Invocation;
use super::request::Request;
use crate::libraries::Library;
use crate::process;

pub(super) const NAME: &str = "hipsan/stamp.h";
pub(super) const TEXT: &str = include_str!("stamp.h");

/// What the plugin reads from the user's own environment.
const SETTINGS: [&str; 2] = ["HIPSAN_NO_SIDE_TABLE", "HIPSAN_NO_DEBUG_RECORDS"];

/// Call it when all else has been added.
pub(super) fn add(
    clang: &mut Invocation,
    request: &Request,
    driver: &Path,
    include: &Path,
) -> Result<()> {
    clang.add(["-include".into(), include.join(NAME)]);
    // Elsewhere, a macro that varies would keep a precompiled header from being used.
    if !request.has_flag_starting_with("-E") {
        return Ok(());
    }
    let (command, plugin) = (process::own_executable()?, Library::Plugin.find()?);
    let mut digest = DefaultHasher::new();
    clang.hash_additions(&mut digest);
    SETTINGS.map(env::var_os).hash(&mut digest);
    for file in [&command, &plugin, driver] {
        let metadata = file.metadata()?;
        (metadata.len(), metadata.modified()?).hash(&mut digest);
    }
    for (name, file) in [("COMMAND", command), ("PLUGIN", plugin)] {
        clang.add([format!("-D__HIPSAN_{name}__={}", c_string(&file))]);
    }
    // In angle brackets, it is taken for no file.
    clang.add([format!(
        "-D__HIPSAN_DIGEST__=\"<hipsan {:016x}>\"",
        digest.finish()
    )]);
    Ok(())
}

fn c_string(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).into(),
    };
    format!(
        "\"{}\"",
        String::from_iter(path.as_os_str().as_bytes().iter().map(escape))
    )
}
