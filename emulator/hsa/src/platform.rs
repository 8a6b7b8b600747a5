//! The one owner of the emulator's state: a host with its GPUs, and all that a program has made on them.
//!
//! Each part uses only those above it. A platform is never torn down, since programs load code and
//! free memory even while they exit. Several can live in one process, as they do in the tests.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use hipsan_machine::{AddressSpace, Machine};

use crate::client::Client;
use crate::executables::Executables;
use crate::execution::{Execution, Resources};
use crate::host_threads::HostThreads;
use crate::memory::Memory;
use crate::settings::{Model, Settings};
use crate::signals::Signals;
use crate::topology::Topology;

pub(crate) struct Platform {
    pub(crate) topology: Topology,
    pub(crate) machine: Arc<Machine>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) host_threads: Arc<HostThreads>,
    pub(crate) signals: Arc<Signals>,
    pub(crate) executables: Arc<Executables>,
    pub(crate) execution: Execution,
}

impl Platform {
    fn new(settings: &Settings, model: Model, client: &Arc<Client>) -> Self {
        let addresses = match model.has_xnack {
            #[allow(unsafe_code, reason = "opens all of the process to kernels")]
            // SAFETY: the user has asked for this, and on a GPU the program has the same duties.
            true => unsafe { AddressSpace::with_host_memory(settings.layout) },
            false => AddressSpace::new(settings.layout),
        };
        let machine = Arc::new(Machine::new(model.arch, addresses));
        let host_threads = Arc::default();
        let resources = Resources {
            client: Arc::clone(client),
            memory: Arc::new(Memory::new(&machine)),
            signals: Arc::new(Signals::new(&machine, &host_threads)),
            executables: Arc::new(Executables::new(&machine, client)),
            clock: settings.clock.clone(),
            host_threads,
            machine,
        };
        Self {
            topology: Topology {
                model,
                gpus: settings.gpus,
            },
            execution: Execution::new(&resources, settings),
            machine: resources.machine,
            memory: resources.memory,
            host_threads: resources.host_threads,
            signals: resources.signals,
            executables: resources.executables,
        }
    }
}

type Environment = Box<dyn Fn(&str) -> Option<OsString> + Send + Sync>;

/// Makes a platform at its first use. Until then a client may listen for mistakes in the settings,
/// and choose the model of GPU.
pub(crate) struct Starter {
    environment: Environment,
    pub(crate) client: Arc<Client>,
    /// With the target ids of their models.
    settings: OnceLock<(Settings, String)>,
    platform: OnceLock<Platform>,
}

impl Starter {
    pub(crate) fn new(environment: Environment) -> Self {
        Self {
            environment,
            client: Arc::default(),
            settings: OnceLock::new(),
            platform: OnceLock::new(),
        }
    }

    fn settings(&self) -> &(Settings, String) {
        self.settings.get_or_init(|| {
            let settings = Settings::read(&self.environment);
            let settings = settings.unwrap_or_else(|error| self.client.give_up(&error));
            let ids = Vec::from_iter(settings.models.iter().map(Model::to_string));
            (settings, ids.join(" "))
        })
    }

    /// The target ids to choose from, with a space between them.
    pub(crate) fn offer(&self) -> &str {
        &self.settings().1
    }

    /// `choice` is a position in the offer, and counts only at the first call.
    pub(crate) fn start(&self, choice: usize) -> &Platform {
        self.platform.get_or_init(|| {
            let (settings, _) = self.settings();
            let model = settings.models.get(choice).unwrap_or(&settings.models[0]);
            Platform::new(settings, *model, &self.client)
        })
    }
}
