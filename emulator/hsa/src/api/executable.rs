//! Loading code objects, looking up their symbols, and AMD's loader extension.

use super::{Out, Text, UserData, guarded, platform};
use crate::executables::is_kernel;
use crate::hip6;
use crate::status::Status;
use crate::topology::AgentHandle;

/// What an `hsa_code_object_reader_t` points to. The program keeps the file itself.
struct Reader {
    file: *const u8,
    size: usize,
}

type Visitor = Option<extern "C" fn(u64, u64, UserData) -> Status>;

export! {
    fn hsa_code_object_reader_create_from_memory(file: *const u8, size: usize, reader: Out) {
        if file.is_null() || size == 0 {
            return Err(Status::INVALID_ARGUMENT);
        }
        reader.put(Box::into_raw(Box::new(Reader { file, size })))
    }

    fn hsa_code_object_reader_destroy(reader: Option<Box<Reader>>) {
        reader.map(drop).ok_or(Status::INVALID_ARGUMENT)
    }

    fn hsa_executable_create_alt(_profile: u32, _rounding: u32, _options: Text, executable: Out) {
        executable.put(platform().executables.create())
    }

    fn hsa_executable_destroy(executable: u64) {
        platform().executables.destroy(executable)
    }

    fn hsa_executable_agent_global_variable_define(executable: u64, _agent: AgentHandle, name: Text, address: u64) {
        platform().executables.define(executable, name.read()?, address)
    }

    fn hsa_executable_load_agent_code_object(executable: u64, agent: AgentHandle, reader: Option<&Reader>, _options: Text, loaded: Out) {
        let reader = reader.ok_or(Status::INVALID_ARGUMENT)?;
        // SAFETY: the program keeps the file in memory for as long as the reader exists.
        let file = unsafe { std::slice::from_raw_parts(reader.file, reader.size) };
        let storage = reader.file as u64..reader.file as u64 + reader.size as u64;
        let agent = platform().topology.agent(agent)?;
        loaded.put_if_wanted(platform().executables.load(executable, agent, &hip6::relabel(file), storage)?)
    }

    fn hsa_executable_freeze(executable: u64, _options: Text) {
        platform().executables.freeze(executable)
    }

    fn hsa_executable_validate(executable: u64, problem: Out) {
        // Loading has refused what is wrong.
        platform().executables.objects(executable)?;
        problem.put(0u32)
    }

    fn hsa_executable_get_symbol_by_name(executable: u64, name: Text, _agent: usize, symbol: Out) {
        symbol.put(platform().executables.symbol_named(executable, &name.read()?)?)
    }

    fn hsa_executable_iterate_symbols(executable: u64, visitor: Visitor, data: UserData) {
        let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
        let symbols = platform().executables.symbol_handles(executable)?;
        symbols.into_iter().try_for_each(|symbol| visitor(executable, symbol, data).into_outcome())
    }

    fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: Out) {
        let symbol = platform().executables.symbol(symbol)?;
        let descriptor = || platform().executables.descriptor(&symbol);
        match attribute {
            0 => value.put(u32::from(is_kernel(&symbol))), // TYPE
            1 => value.put(symbol.name.len() as u32), // NAME_LENGTH
            2 => value.put_all(symbol.name.as_bytes()), // NAME
            9 => value.put(symbol.size as u32), // VARIABLE_SIZE
            10 => value.put(false), // VARIABLE_IS_CONST
            11 => value.put(descriptor()?.kernarg_size),
            12 => value.put(16u32), // KERNARG_SEGMENT_ALIGNMENT
            13 => value.put(descriptor()?.group_segment_size),
            14 => value.put(descriptor()?.private_segment_size),
            15 => value.put(descriptor()?.uses_dynamic_stack()),
            21 | 22 => value.put(symbol.address), // VARIABLE_ADDRESS, KERNEL_OBJECT
            _ => Err(Status::INVALID_ARGUMENT),
        }
    }
}

/// `hsa_ven_amd_loader_1_01_pfn_t`.
pub(super) fn loader_extension() -> [*const (); 5] {
    [
        query_host_address as *const (),
        query_segment_descriptors as *const (),
        query_executable as *const (),
        iterate_loaded_code_objects as *const (),
        loaded_code_object_get_info as *const (),
    ]
}

extern "C" fn query_host_address(address: u64, host_address: Out) -> Status {
    guarded(|| {
        platform()
            .executables
            .object_at(address)
            .ok_or(Status::INVALID_ARGUMENT)?;
        host_address.put(address)
    })
}

/// Only debuggers ask for this.
extern "C" fn query_segment_descriptors() -> Status {
    Status::ERROR
}

extern "C" fn query_executable(address: u64, executable: Out) -> Status {
    guarded(|| {
        executable.put(
            platform()
                .executables
                .object_at(address)
                .ok_or(Status::INVALID_ARGUMENT)?
                .executable,
        )
    })
}

extern "C" fn iterate_loaded_code_objects(
    executable: u64,
    visitor: Visitor,
    data: UserData,
) -> Status {
    guarded(|| {
        let visitor = visitor.ok_or(Status::INVALID_ARGUMENT)?;
        let objects = platform().executables.objects(executable)?;
        objects
            .iter()
            .try_for_each(|object| visitor(executable, object.range.start, data).into_outcome())
    })
}

extern "C" fn loaded_code_object_get_info(loaded: u64, attribute: u32, value: Out) -> Status {
    guarded(|| {
        let object = platform()
            .executables
            .object_at(loaded)
            .ok_or(Status::INVALID_CODE_OBJECT)?;
        match attribute {
            1 => value.put(object.executable),
            2 | 4 => value.put(2u32), // KIND: an agent's; STORAGE_TYPE: memory
            3 => value.put(object.agent),
            5 => value.put(object.storage.start),
            6 => value.put(object.storage.end - object.storage.start),
            8 | 9 => value.put(object.range.start), // LOAD_DELTA, LOAD_BASE
            10 => value.put(object.range.end - object.range.start), // LOAD_SIZE
            _ => Err(Status::INVALID_ARGUMENT),
        }
    })
}
