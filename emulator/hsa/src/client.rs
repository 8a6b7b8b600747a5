//! Tells the user what the emulator cannot do, or tells hipsan's runtime if that has taken it over.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hipsan_abi::models::Listener;
use hipsan_abi::stop::Array;

use crate::os;
use crate::status::Status;

/// The exit status when hipsan cannot do its job.
const EXIT_UNABLE: i32 = 2;

/// What hipsan's runtime has asked for through our extensions. Without a runtime, nothing.
#[derive(Default)]
pub(crate) struct Client {
    listener: OnceLock<Listener>,
    reads_stops: AtomicBool,
}

impl Client {
    pub(crate) fn listen_for_inability(&self, listener: Listener) {
        self.listener.get_or_init(|| listener);
    }

    pub(crate) fn take_over_stops(&self) {
        self.reads_stops.store(true, Ordering::Relaxed);
    }

    /// Whether it tells the user of stopped kernels, with source lines.
    pub(crate) fn reads_stops(&self) -> bool {
        self.reads_stops.load(Ordering::Relaxed)
    }

    /// For a request that a GPU would meet. The program goes on, but its run says nothing of a real one.
    pub(crate) fn refuse(&self, message: &dyn Display) {
        match self.listener.get() {
            Some(listener) => listener(Array::of(message.to_string().as_bytes())),
            None => print_error(message),
        }
    }

    /// Ends the process over something that leaves the emulator unable to run anything.
    pub(crate) fn give_up(&self, message: &dyn Display) -> ! {
        self.refuse(message);
        // A listener gets no time to tell.
        if self.listener.get().is_some() {
            print_error(message);
        }
        // Exit handlers would call back into a HIP runtime that is in the middle of a call.
        os::exit_at_once(EXIT_UNABLE)
    }
}

pub(crate) fn say(level: &str, message: &dyn Display) {
    // One write, so that lines of different threads do not mix. A closed stderr is not our problem.
    let _ = os::write_to_stderr(format!("hipsan: {level}: {message}\n").as_bytes());
}

pub(crate) fn print_error(message: &dyn Display) {
    say("error", message);
}

/// After a panic.
pub(crate) fn internal_error() -> Status {
    print_error(&"the emulator failed; please report this, with the message above");
    Status::ILLEGAL_INSTRUCTION
}
