//! Follows LLVM's libomptarget, which talks to HSA with no HIP between.
//!
//! Its launches and code objects pass through HSA's hooks as HIP's do. Its allocations are followed
//! there too, once its pool is off: one of device memory during a call of the program's is a block.
//! The call says what the block is for.

mod calls;
mod clauses;

use std::cell::RefCell;
use std::sync::Once;

use hipsan_host::Space;

use self::clauses::Sections;
use crate::allocator::{allocate_below, quarantine};
use crate::hsa::{Agent, Grain, Handle, Status};
use crate::objects::{Block, Object, Source};
use crate::os::environment;
use crate::os::loader::is_loaded;
use crate::process::with_session;
use crate::stack::{Stack, capture_stack};

/// With a pool, a small block would be rounded up, and given out again as soon as it is free.
const POOL_LIMIT: &str = "LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD";

/// What the allocations during a call are.
enum Wanted {
    /// Device memory for these, or for libomptarget itself, on the device with this number.
    Sections(Sections, i32),
    /// One block of this size.
    Block(Space, u64),
}

struct Call {
    wanted: Wanted,
    /// Of its directive.
    line: Option<u32>,
    /// Captured when it is first needed.
    stack: Option<Stack>,
}

thread_local! {
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
}

/// Call it when HSA starts, which is before libomptarget sets up a device.
pub(super) fn turn_pool_off() {
    static ONCE: Once = Once::new();
    if calls::LIBRARIES
        .iter()
        .any(|it| it.to_bytes().starts_with(b"libomptarget") && is_loaded(it))
    {
        ONCE.call_once(|| environment::set(POOL_LIMIT, "0"));
    }
}

/// The thread's locals may be gone when a destructor calls, and the call is then not followed.
fn with_call<T>(work: impl FnOnce(&mut Option<Call>) -> Option<T>) -> Option<T> {
    CALL.try_with(|call| work(&mut call.borrow_mut())).ok()?
}

fn during<T>(wanted: Wanted, line: Option<u32>, call: impl FnOnce() -> T) -> T {
    let stack = None;
    let outer = with_call(|it| {
        it.replace(Call {
            wanted,
            line,
            stack,
        })
    });
    let result = call();
    with_call(|it| std::mem::replace(it, outer));
    result
}

pub(super) fn is_calling() -> bool {
    with_call(|call| call.as_ref().map(drop)).is_some()
}

/// Makes an allocation from one of HSA's pools, if it is a block. `call` takes the size.
pub(super) fn allocate(
    pool: Handle,
    size: u64,
    call: impl Fn(u64) -> Result<u64, Status>,
) -> Option<Status> {
    let (space, item, stack) = with_call(|current| {
        let Call {
            wanted,
            line,
            stack,
        } = current.as_mut()?;
        let (space, item) = match wanted {
            Wanted::Sections(..) | Wanted::Block(Space::Device, _) if !is_of_a_gpu(pool) => None,
            Wanted::Sections(sections, _) => Some((Space::Device, sections.take(size))),
            Wanted::Block(space, asked) => (*asked == size).then_some((*space, None)),
        }?;
        Some((
            space,
            item,
            stack
                .get_or_insert_with(|| Stack {
                    line: *line,
                    ..capture_stack()
                })
                .clone(),
        ))
    })?;
    let block = Block {
        section: item.as_ref().map(|it| it.section),
        ..Block::new(Source::Offload, space, Block::NO_DEVICE)
    };
    let name = item.map(|it| it.name).filter(|name| !name.is_empty());
    Some(allocate_below(size, call, block, |object| Object {
        name,
        allocated: stack,
        ..object
    }))
}

fn is_of_a_gpu(pool: Handle) -> bool {
    let has_it = |gpu: &Agent| {
        gpu.pool(Grain::Coarse)
            .is_some_and(|it| it.handle() == pool)
    };
    Agent::gpus().is_ok_and(|gpus| gpus.iter().any(has_it))
}

/// Says if the allocation is a block, which the quarantine has then taken.
pub(super) fn free(base: u64) -> bool {
    let Some(id) = with_session(|session| Ok(quarantine::offloaded_at(session, base))) else {
        return false;
    };
    let freed = capture_stack();
    with_session(|session| quarantine::take_offloaded(session, id, freed));
    true
}
