//! The driver's error codes.

use anyhow::{Result, bail};
use cust::sys::CUresult;

use crate::memory::Stopped;
use crate::vendor::{SUCCESS, Status};

/// The errors that end a context. The runtime API and the driver number them alike.
pub(crate) mod sticky {
    use super::Status;

    pub(crate) const ILLEGAL_ADDRESS: Status = 700;
    pub(crate) const TIMEOUT: Status = 702;
    pub(crate) const ASSERTION: Status = 710;
    pub(crate) const STACK_ERROR: Status = 714;
    pub(crate) const ILLEGAL_INSTRUCTION: Status = 715;
    pub(crate) const MISALIGNED_ADDRESS: Status = 716;
    pub(crate) const WRONG_ADDRESS_SPACE: Status = 717;
    pub(crate) const INVALID_PROGRAM_COUNTER: Status = 718;
    pub(crate) const LAUNCH_FAILURE: Status = 719;

    pub(crate) fn includes(status: Status) -> bool {
        matches!(
            status,
            ILLEGAL_ADDRESS | TIMEOUT | ASSERTION | STACK_ERROR..=LAUNCH_FAILURE
        )
    }
}

pub(super) fn check(result: CUresult, action: &str) -> Result<()> {
    match result as Status {
        SUCCESS => Ok(()),
        status if sticky::includes(status) => Err(Stopped.into()),
        status => bail!("the CUDA driver could not {action} (error {status})"),
    }
}

/// The value that `call` writes.
pub(super) fn query<T: Default>(action: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = T::default();
    check(call(&mut value), action).map(|()| value)
}
