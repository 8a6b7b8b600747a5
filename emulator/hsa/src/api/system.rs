//! Start-up, system attributes and system events.

use std::sync::{Arc, OnceLock};

use hipsan_abi::models;
use hipsan_abi::stop::{EXTENSION, MAJOR_VERSION, Table};

use super::{Out, UserData, executable, extensions, platform};
use crate::os::{at_exit, timestamp};
use crate::platform::Platform;
use crate::status::Status;
use crate::topology::Agent;
use crate::{hip6, interrupt};

const EXTENSION_AMD_LOADER: u16 = 0x201;
const EVENT_GPU_MEMORY_FAULT: u32 = 0;

/// `hsa_amd_event_t`, with its memory fault variant.
#[repr(C)]
struct Event {
    kind: u32,
    agent: Agent,
    address: u64,
    reasons: u32,
}

/// HIP 7 takes its queues apart at exit, though a handler that uses them may not have had its turn yet.
fn wait_for_handlers_at_exit(platform: &'static Platform) {
    static FIRST: OnceLock<(u32, &Platform)> = OnceLock::new();
    extern "C" fn wait() {
        // A child has no thread to run them.
        if let Some((_, platform)) = FIRST.get().filter(|it| it.0 == std::process::id()) {
            platform.signals.wait_for_handlers();
        }
    }
    if FIRST.set((std::process::id(), platform)).is_ok() {
        at_exit(wait);
    }
}

export! {
    fn hsa_init() {
        hip6::adapt_to(platform().topology.model);
        interrupt::catch();
        wait_for_handlers_at_exit(platform());
        Ok(())
    }

    // Programs load code and free memory even after this, while they exit, so nothing is torn down.
    fn hsa_shut_down() {
        Ok(())
    }

    fn hsa_status_string(status: Status, text: Out) {
        text.put(status.describe().ok_or(Status::INVALID_ARGUMENT)?.as_ptr())
    }

    fn hsa_system_get_info(attribute: u32, value: Out) {
        match attribute {
            0 | 1 => value.put(1u16), // VERSION_MAJOR, VERSION_MINOR
            2 => value.put(timestamp()), // TIMESTAMP
            3 => value.put(1_000_000_000u64), // TIMESTAMP_FREQUENCY
            4 => value.put(u64::MAX), // SIGNAL_MAX_WAIT
            5 => value.put(0u32), // ENDIANNESS: little
            6 => value.put(1u32), // MACHINE_MODEL: large
            0x202 | 0x206 => value.put(platform().topology.model.has_xnack), // SVM_ACCESSIBLE_BY_DEFAULT, XNACK_ENABLED
            0x201 | 0x203 | 0x204 => value.put(false), // SVM, MWAITX and DMABUF
            0x205 => value.put(true), // VIRTUAL_MEM_API_SUPPORTED
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }

    fn hsa_system_extension_supported(extension: u16, major: u16, _minor: u16, result: Out) {
        result.put((extension, major) == (EXTENSION_AMD_LOADER, 1))
    }

    fn hsa_system_get_major_extension_table(extension: u16, major: u16, size: usize, table: Out) {
        if (extension, major, size) == (EXTENSION, MAJOR_VERSION, size_of::<Table>()) {
            return table.put(extensions::stops());
        }
        if (extension, major, size) == (models::EXTENSION, models::MAJOR_VERSION, size_of::<models::Table>()) {
            return table.put(extensions::models());
        }
        if (extension, major) != (EXTENSION_AMD_LOADER, 1) {
            return Err(Status::INVALID_ARGUMENT);
        }
        let functions = executable::loader_extension();
        table.put_all(&functions[..functions.len().min(size / size_of::<usize>())])
    }

    fn hsa_amd_register_system_event_handler(handler: Option<extern "C" fn(&Event, UserData) -> Status>, data: UserData) {
        let handler = handler.ok_or(Status::INVALID_ARGUMENT)?;
        platform().execution.kernels.add_fault_handler(Arc::new(move |agent, address, reasons| {
            let event = Event { kind: EVENT_GPU_MEMORY_FAULT, agent, address, reasons };
            handler(&event, data) == Status::SUCCESS
        }));
        Ok(())
    }
}
