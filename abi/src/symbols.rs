//! The names by which instrumented code, device-lib and the runtime find each other.
//!
//! `site` and `object` are indices into the module's `info::ModuleInfo`, `frame` points to a
//! [`Frame`](crate::frame::Frame) or is null, and `location` is a
//! [`Location`](crate::finding::Location).

/// Starts every name that hipsan adds to a module.
pub const PREFIX: &str = "__hipsan_";

/// The module's [`ModuleState`](crate::state::ModuleState).
pub const MODULE: &str = "__hipsan_module";

/// The module's array of [`Row`](crate::access::Row)s.
pub const ACCESSES: &str = "__hipsan_accesses";

/// Each of the next three has a twin, with this after its name, that takes no frame. Most kernels
/// have none, and the twin leaves them more registers.
pub const WITHOUT_FRAME: &str = "_without_frame";

/// `i128 (i64 root, ptr frame)`: the bytes that may be reached from `root` with no further
/// question. The low half is the address of the first, and the high half how many lie from `root`
/// on, which is below 2^63.
pub const LOOKUP: &str = "__hipsan_lookup";

/// `i32 (i64 address, i64 root, i32 access, ptr frame)`: judges the group of accesses that starts at
/// that row, after its inline comparison has failed. The result has a bit for each, which is set if
/// it may go ahead. That of the last is lowest. If none may, the result is zero.
pub const CHECK_POINTER: &str = "__hipsan_check_pointer";

/// `i32 (i32 variable, i32 offset_low, i32 offset_high, i32 base_low, i32 base_high, i32 access,
/// i32 size, i32 object, ptr frame)`: the same for an object that the compiler knows. `variable` is
/// the row of a [`VariableEntry`](crate::access::VariableEntry), and the same in every lane.
pub const CHECK_OBJECT: &str = "__hipsan_check_object";

/// After the name of one of those two, and before [`WITHOUT_FRAME`]: the entry point for an access
/// whose row states no length. It takes that, as an `i64`, before the frame.
pub const WITH_LENGTH: &str = "_with_length";

/// In the same place, and only with [`CHECK_OBJECT`] and [`WITHOUT_FRAME`]: the entry point for a variable
/// that is the same in every lane. It keeps that in scalar registers, and so takes fewer vector ones.
pub const UNIFORM: &str = "_uniform";

/// `i32 (i64 address, i32 argument)`, only on amdgcn and with [`WITHOUT_FRAME`]: as [`CHECK_POINTER`],
/// for a root among the kernel's arguments. The verdict reads it there, so the kernel need not keep
/// it. `argument` is the row of an [`ArgumentEntry`](crate::access::ArgumentEntry), and the same in every lane.
pub const CHECK_ARGUMENT: &str = "__hipsan_check_argument";

/// `void (i32 site, i64, i64, ptr frame)`: reports a mistake that the code has found for itself, and
/// that needs no verdict. The site says what the two numbers are. It has a twin with no frame too.
pub const REPORT: &str = "__hipsan_report";

/// In [`CHECK_OBJECT`]'s `object`: the access is a write, and the object a constant.
pub const WRITES_CONSTANT: u32 = 1 << 31;

/// `void (i64 location)`, called just before a trap.
pub const TRAP_INFO: &str = "__offload_san_trap_info";

/// `void (i32 site, ptr frame)`: [`TRAP_INFO`] with a call stack.
pub const TRAP: &str = "__hipsan_trap";

/// `void (i64 size, i32 site)`: the heap had no room for a workgroup's lowered LDS.
pub const OUT_OF_MEMORY: &str = "__hipsan_out_of_memory";

/// `i64 (i64 size)`: a heap block with no red zone.
pub const PLAIN_ALLOC: &str = "__ockl_dm_alloc";

/// `void (i64 address)`
pub const PLAIN_FREE: &str = "__ockl_dm_dealloc";

/// `i64 (i64 size, i64 location)`: a heap block with a red zone.
pub const CHECKED_ALLOC: &str = "__asan_malloc_impl";

/// `void (i64 address, i64 location)`
pub const CHECKED_FREE: &str = "__asan_free_impl";

/// `void (i64 address, i64 location, ptr frame)`: [`CHECKED_FREE`] with a call stack.
pub const CHECKED_FREE_IN_FRAME: &str = "__hipsan_free";

/// `i64 ()`: the address of the kernel's dispatch packet. The compiler defines it for device-lib,
/// because Rust cannot name the address space of the intrinsic's result.
pub const DISPATCH_ADDRESS: &str = "__hipsan_dispatch_address";

/// `i64 (i32 address)`: the flat address of one in LDS. The compiler defines it for the same reason.
pub const FLAT_FROM_LDS: &str = "__hipsan_flat_from_lds";
