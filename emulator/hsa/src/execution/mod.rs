//! Does the work that a program submits: the packets of its queues, and its copies.

mod activity;
mod checks;
mod copies;
mod failure;
mod kernels;
mod queues;
mod ring;
mod seniority;
mod statistics;
mod stop;
mod supervision;

use std::sync::Arc;

use hipsan_machine::Machine;

use self::activity::Activity;
use self::copies::Copies;
pub(crate) use self::copies::Transfer;
use self::kernels::Kernels;
use self::queues::Queues;
pub(crate) use self::queues::{ErrorCallback, QUEUE_SIZES};
pub(crate) use self::ring::Header as QueueHeader;
use self::seniority::Seniority;
pub(crate) use self::stop::{Places, current_stop};
use crate::client::Client;
use crate::clock::Clock;
use crate::executables::Executables;
use crate::host_threads::HostThreads;
use crate::memory::Memory;
use crate::settings::Settings;
use crate::signals::Signals;

/// What running kernels and copies builds on.
#[derive(Clone)]
pub(crate) struct Resources {
    pub(crate) client: Arc<Client>,
    pub(crate) machine: Arc<Machine>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) signals: Arc<Signals>,
    pub(crate) executables: Arc<Executables>,
    pub(crate) host_threads: Arc<HostThreads>,
    pub(crate) clock: Clock,
}

pub(crate) struct Execution {
    pub(crate) kernels: Arc<Kernels>,
    pub(crate) queues: Queues,
    pub(crate) copies: Copies,
}

impl Execution {
    pub(crate) fn new(resources: &Resources, settings: &Settings) -> Self {
        let seniority = Arc::new(Seniority::new(resources));
        let activity = Arc::new(Activity::default());
        let kernels = Arc::new(Kernels::new(resources, &seniority, &activity, settings));
        Self {
            queues: Queues::new(resources, &kernels, &activity),
            copies: Copies::new(resources, &seniority, &activity),
            kernels,
        }
    }
}
