//! Signal memory, which comes from no pool: it is the value of an HSA signal.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::hsa::{self, Handle, SUCCESS, Status};
use crate::interpose::exports;
use crate::objects::{Kind, Object, ObjectId};
use crate::process::{lock, with_session};
use crate::stack::capture_stack;

/// The signals whose values' addresses have been given out.
static EXPOSED: Mutex<BTreeMap<Handle, ObjectId>> = Mutex::new(BTreeMap::new());

exports! {
    fn hsa_amd_signal_value_pointer(signal: Handle, address: *mut u64) -> Status {
        let status = hsa::hsa_amd_signal_value_pointer(signal, address);
        if status == SUCCESS && !lock(&EXPOSED).contains_key(&signal) {
            let value = Object::new(*address, size_of::<i64>() as u64, Kind::Coarse);
            let object = Object { allocated: capture_stack(), ..value };
            let id = with_session(|session| session.add(object));
            lock(&EXPOSED).insert(signal, id);
        }
        status
    }

    fn hsa_signal_destroy(signal: Handle) -> Status {
        let id = lock(&EXPOSED).remove(&signal);
        if let Some(id) = id {
            with_session(|session| session.remove(id));
        }
        hsa::hsa_signal_destroy(signal)
    }
}
