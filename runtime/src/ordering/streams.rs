//! HIP's rules for what comes after what: streams, the null stream, events, and the host's waits.
//!
//! All threads of the host share one clock, since how they order each other cannot be seen.

use std::sync::Arc;
use std::thread::ThreadId;

use rustc_hash::FxHashMap;

use super::clock::Clock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StreamId {
    Null {
        device: i32,
    },
    PerThread {
        device: i32,
        thread: ThreadId,
    },
    /// `device` counts only if its creation was not seen.
    Created {
        handle: u64,
        device: i32,
    },
}

impl StreamId {
    fn key(self) -> Self {
        match self {
            Self::Created { handle, .. } => Self::Created { handle, device: 0 },
            other => other,
        }
    }
}

/// What never changes of a stream.
pub(crate) struct Identity {
    /// For reports.
    pub(crate) name: String,
    pub(crate) device: i32,
    /// It and the null stream wait for each other.
    is_blocking: bool,
}

struct Stream {
    identity: Arc<Identity>,
    last: Clock,
}

/// What has been queued on a device's streams.
#[derive(Default)]
struct Device {
    null: Clock,
    blocking: Clock,
    all: Clock,
}

#[derive(Default)]
pub(crate) struct Streams {
    pub(crate) host: Clock,
    streams: FxHashMap<StreamId, Stream>,
    devices: FxHashMap<i32, Device>,
    /// By handle, as of their last records.
    pub(crate) events: FxHashMap<u64, Clock>,
    created: u64,
}

impl Streams {
    pub(crate) fn create(&mut self, id: StreamId, is_blocking: bool) {
        self.created += u64::from(matches!(id, StreamId::Created { .. }));
        let (name, device) = match id {
            StreamId::Null { device } => ("the default stream".to_owned(), device),
            StreamId::PerThread { device, .. } => ("a thread's default stream".to_owned(), device),
            StreamId::Created { device, .. } => {
                let kind = if is_blocking { "" } else { "non-blocking " };
                (format!("{kind}stream {}", self.created), device)
            }
        };
        let identity = Arc::new(Identity {
            name: match device {
                0 => name,
                _ => format!("{name} of device {device}"),
            },
            device,
            is_blocking,
        });
        let last = Clock::default();
        self.streams.insert(id.key(), Stream { identity, last });
    }

    pub(crate) fn destroy(&mut self, id: StreamId) {
        self.streams.remove(&id.key());
    }

    fn stream(&mut self, id: StreamId) -> &Stream {
        if !self.streams.contains_key(&id.key()) {
            self.create(id, true);
        }
        &self.streams[&id.key()]
    }

    pub(crate) fn identity(&mut self, id: StreamId) -> Arc<Identity> {
        Arc::clone(&self.stream(id).identity)
    }

    /// What a wait for the stream is a wait for. One for a blocking stream does not take in the null
    /// stream, unless something has been queued since.
    pub(crate) fn of_stream(&mut self, id: StreamId) -> Clock {
        let mut clock = self.stream(id).last.clone();
        if let StreamId::Null { device } = id {
            clock.join(&self.devices.entry(device).or_default().blocking);
        }
        clock
    }

    pub(crate) fn of_device(&mut self, device: i32) -> Clock {
        self.devices.entry(device).or_default().all.clone()
    }

    pub(crate) fn of_event(&self, event: u64) -> Clock {
        self.events.get(&event).cloned().unwrap_or_default()
    }

    /// What the next thing on the stream comes after.
    pub(crate) fn next_on(&mut self, id: StreamId) -> Clock {
        let (mut clock, identity) = (self.of_stream(id), self.identity(id));
        clock.join(&self.host);
        if identity.is_blocking {
            clock.join(&self.devices.entry(identity.device).or_default().null);
        }
        clock
    }

    /// All that is queued on the stream from now on comes after `clock`, and after what the stream
    /// would wait for now. Gives both.
    pub(crate) fn advance(&mut self, id: StreamId, clock: &Clock) -> Clock {
        let (mut last, identity) = (self.next_on(id), self.identity(id));
        last.join(clock);
        let device = self.devices.entry(identity.device).or_default();
        device.all.join(&last);
        match id {
            StreamId::Null { .. } => device.null.join(&last),
            _ if identity.is_blocking => device.blocking.join(&last),
            _ => {}
        }
        let stream = Stream {
            identity,
            last: last.clone(),
        };
        self.streams.insert(id.key(), stream);
        last
    }

    pub(crate) fn record(&mut self, event: u64, stream: StreamId) {
        let clock = self.advance(stream, &Clock::default());
        self.events.insert(event, clock);
    }
}
