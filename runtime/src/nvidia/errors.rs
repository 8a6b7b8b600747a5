//! The errors with which a kernel ends its context. Each ends the process.

use hipsan_host::{Finding, Kind};

use crate::cuda::sticky;
use crate::process::end_after_device_error;
use crate::vendor::Status;

/// The finding that a status stands for, if no record explains it.
fn kernel_error(status: Status) -> Option<(Kind, &'static str)> {
    Some(match status {
        sticky::ASSERTION => (Kind::AssertionFailure, "in code that is not checked"),
        sticky::LAUNCH_FAILURE | sticky::ILLEGAL_INSTRUCTION => {
            (Kind::Trap, "code that is not checked trapped")
        }
        sticky::ILLEGAL_ADDRESS | sticky::WRONG_ADDRESS_SPACE => (
            Kind::WildAccess,
            "the GPU met an illegal address: a host pointer, a stack overflow, or a bug in code that is not checked",
        ),
        sticky::MISALIGNED_ADDRESS => (Kind::MisalignedAccess, "in code that is not checked"),
        sticky::STACK_ERROR | sticky::INVALID_PROGRAM_COUNTER => (
            Kind::WildAccess,
            "the GPU met a bad function pointer or a stack overflow",
        ),
        _ => return None,
    })
}

pub(super) fn is_kernel_error(status: Status) -> bool {
    kernel_error(status).is_some()
}

/// Gives `status` back, unless it says that a kernel has ended its context. Then the run ends.
pub(super) fn observe(status: Status) -> Status {
    let Some((kind, message)) = kernel_error(status) else {
        return status;
    };
    end_after_device_error(|session| {
        let is_trap = matches!(kind, Kind::Trap | Kind::AssertionFailure);
        if !(is_trap && session.has_reported_trap) {
            session.report_fatal(Finding {
                message: Some(message.to_owned()),
                ..Finding::new(kind)
            });
        }
        Ok(())
    })
}
