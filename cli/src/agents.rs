//! Asks HSA which GPUs it presents, where the kernel driver's list does not tell.
//!
//! HSA starts threads and may abort, so a process of its own does the asking.
#![allow(unsafe_code, reason = "loads and calls AMD's HSA runtime")]

use std::ffi::{CStr, c_void};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use libloading::Library;

use crate::arch::Arch;
use crate::sdk::Rocm;
use crate::{console, process};

const LIBRARY: &str = "libhsa-runtime64.so.1";
const SUCCESS: u32 = 0;
const AGENT_NAME: u32 = 0;

type Visitor = extern "C" fn(u64, &mut Vec<u64>) -> u32;

/// `None` if HSA cannot be loaded.
pub(crate) fn architectures() -> Option<Vec<Arch>> {
    let mut command = Command::new(process::own_executable().ok()?);
    command
        .arg("list-agents")
        .arg(Rocm::library_folder().ok()?.join(LIBRARY));
    // Under `hipsan run`, the emulator would answer.
    let names = process::capture(command.env_remove("LD_PRELOAD")).ok()?;
    Some(names.lines().filter_map(|name| name.parse().ok()).collect())
}

/// Prints each agent's name, which for a GPU is its processor's.
pub(crate) fn list(library: &Path) -> Result<()> {
    extern "C" fn push(agent: u64, agents: &mut Vec<u64>) -> u32 {
        agents.push(agent);
        SUCCESS
    }
    // SAFETY: the library is HSA, and is never unloaded. The signatures are those of `hsa.h`.
    let (init, iterate, get_info) = unsafe {
        let hsa = Box::leak(Box::new(Library::new(library)?));
        (
            hsa.get::<extern "C" fn() -> u32>(b"hsa_init")?,
            hsa.get::<extern "C" fn(Visitor, &mut Vec<u64>) -> u32>(b"hsa_iterate_agents")?,
            hsa.get::<unsafe extern "C" fn(u64, u32, *mut c_void) -> u32>(b"hsa_agent_get_info")?,
        )
    };
    // It does not start without a GPU.
    if init() != SUCCESS {
        return Ok(());
    }
    let mut agents = Vec::new();
    ensure!(
        iterate(push, &mut agents) == SUCCESS,
        "HSA cannot list its agents"
    );
    for agent in agents {
        let mut name = [0u8; 65];
        // SAFETY: the name has at most 64 bytes.
        unsafe { get_info(agent, AGENT_NAME, name.as_mut_ptr().cast()) };
        console::print([CStr::from_bytes_until_nul(&name)?.to_bytes(), b"\n"].concat())?;
    }
    Ok(())
}
