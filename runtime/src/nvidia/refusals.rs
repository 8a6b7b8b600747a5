//! The `<<<>>>` launches that CUDA refuses, and the calls that tell a program so.

use super::errors::observe;
use super::real::{self, LIBRARIES};
use crate::cuda::{Dispatch, Function};
use crate::interpose::{Text, interpose};
use crate::refusals::{self, Refusal};
use crate::stack::capture_stack;
use crate::vendor::Status;

interpose! {
    from LIBRARIES, giving Status;

    fn [__cudaPopCallConfiguration](grid: usize, block: usize, shared: usize, stream: usize) |call| {
        refusals::enter_stub();
        call()
    };

    fn [cudaGetLastError, cudaPeekAtLastError]() |call| {
        let status = observe(call());
        refusals::answered(status);
        status
    };
}

pub(super) fn note(dispatch: &Dispatch, dynamic_shared: usize, status: Status) {
    #[allow(unsafe_code, reason = "calls CUDA")]
    // SAFETY: a status's name is a literal.
    let error = unsafe { Text::new(real::cudaGetErrorName(status)) };
    refusals::note(Refusal {
        status,
        error: error.read().unwrap_or_default(),
        symbol: dispatch.function.and_then(|function| function.name().ok()),
        shape: dispatch.shape,
        dynamic_shared: dynamic_shared as u64,
        limits: dispatch.function.map(Function::limits).unwrap_or_default(),
        stack: capture_stack(),
    });
}
