//! Runs work on a session, and ends the process if the work fails.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use corosensei::stack::DefaultStack;
use hipsan_host::outcome::FAILURE_STATUS;

use crate::os::exit::{exit_now, fail_now};
use crate::session::Session;

/// Symbolizing and demangling recurse, and the caller may be a fiber with a stack of a few KiB.
const STACK_BYTES: usize = 8 << 20;
const INTERNAL_ERROR: &str = "internal error; please report it";

/// A session, and the stack that all work on it runs on.
pub(super) struct Running {
    session: Session,
    stack: DefaultStack,
}

impl Running {
    pub(super) fn new(session: Session) -> Result<Self> {
        let stack = DefaultStack::new(STACK_BYTES)?;
        Ok(Self { session, stack })
    }

    /// `failure` has happened elsewhere, and is told first.
    pub(super) fn run<T>(
        &mut self,
        failure: Option<&String>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> T {
        let (mut work, mut result) = (Some(work), None);
        // Hundreds of places call this, and would each get a copy of the rest.
        self.run_or_end(failure, &mut |session| {
            result = work.take().map(|work| work(session)).transpose()?;
            Ok(())
        });
        result.unwrap_or_else(|| fail_now(INTERNAL_ERROR))
    }

    fn run_or_end(
        &mut self,
        failure: Option<&String>,
        work: &mut dyn FnMut(&mut Session) -> Result<()>,
    ) {
        let Self { session, stack } = self;
        corosensei::on_stack(stack, || {
            // The reporter tells each failure once.
            if let Some(failure) = failure {
                session.reporter.error(failure);
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| work(session)));
            match outcome.unwrap_or_else(|_| Err(anyhow!(INTERNAL_ERROR))) {
                Ok(()) if session.reporter.must_halt() => exit_now(session.finish().unwrap_or(0)),
                Ok(()) => {}
                Err(error) => {
                    session.reporter.error(&format!("{error:#}"));
                    session.finish();
                    exit_now(FAILURE_STATUS)
                }
            }
        })
    }
}

/// Reports the records so far, has `explain` say why the program cannot go on, and ends the process.
/// It returns only an error.
pub(super) fn end<T>(
    session: &mut Session,
    explain: impl FnOnce(&mut Session) -> Result<()>,
) -> Result<T> {
    session.drain(true)?;
    explain(session)?;
    exit_now(session.finish().unwrap_or(FAILURE_STATUS))
}
