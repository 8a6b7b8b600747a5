//! What the checks find.

use hipsan_abi::checks::{Act, Event, Problem, Subject};

use crate::grid::Group;

/// Of a stack, only so many of the innermost places are kept.
pub(crate) const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// It says what the moments are.
    pub problem: Problem,
    pub moments: Vec<Moment>,
    pub subject: Subject,
    /// For a subject on the stack: an instruction of the function that has the frame.
    pub frame: Option<u64>,
    /// For a bad access: its assembly text, and the launch's block of arguments.
    pub instruction: String,
    pub arguments: Vec<u8>,
}

impl Finding {
    pub(crate) fn new(problem: Problem, moments: Vec<Moment>) -> Self {
        Self {
            problem,
            moments,
            subject: Subject::None,
            frame: None,
            instruction: String::new(),
            arguments: Vec::new(),
        }
    }
}

/// Something that a thread did. Its stack has the instruction's address, and then those of the calls.
pub type Moment = Event<Vec<u64>>;

pub(crate) fn moment(act: Act, group: Group, wave: usize, lane: usize, stack: Vec<u64>) -> Moment {
    Moment {
        act,
        block: group.id,
        thread: group.thread(wave, lane),
        waves: 1,
        size: 0,
        address: 0,
        stack,
    }
}

/// Joins the moments of waves that are at the same place.
pub(crate) fn by_place(waves: impl Iterator<Item = Moment>) -> Vec<Moment> {
    let mut places = Vec::<Moment>::new();
    for wave in waves {
        match places.iter_mut().find(|place| place.stack == wave.stack) {
            Some(place) => place.waves += 1,
            None => places.push(wave),
        }
    }
    places
}
