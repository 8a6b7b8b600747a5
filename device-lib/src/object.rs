//! An object as the device sees it, whichever table it came from.

use hipsan_abi::finding::Origin;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Live,
    /// Freed, or out of scope.
    Dead,
    /// Legal memory that may hold several objects, or be part of one.
    Coarse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Object {
    pub base: u64,
    pub size: u64,
    pub state: State,
    pub origin: Origin,
    /// The object's number, if its origin is [`Origin::Declared`].
    pub number: u32,
    /// A stack or LDS variable, to which a pointer that lies elsewhere may be meant to lead.
    pub may_be_biased: bool,
    /// Only of such a variable can this be ruled out.
    pub may_have_end_pointer: bool,
}

impl Object {
    /// Stands in where an error has no object.
    pub const NONE: Self = Self {
        base: 0,
        size: 0,
        state: State::Dead,
        origin: Origin::None,
        number: 0,
        may_be_biased: false,
        may_have_end_pointer: true,
    };

    /// Stands in for memory whose objects are unknown, and where every access must be let through.
    pub(crate) const ANYTHING: Self = Self {
        size: i64::MAX as u64,
        state: State::Coarse,
        ..Self::NONE
    };

    pub fn exists(self) -> bool {
        self.origin != Origin::None
    }

    pub fn end(self) -> u64 {
        self.base.wrapping_add(self.size)
    }

    pub fn spans(self, address: u64, length: u64) -> bool {
        let end = self.end();
        (self.base <= address) & (address <= end) & (length <= end.wrapping_sub(address))
    }

    /// Spans one byte there.
    pub(crate) fn holds(self, address: u64) -> bool {
        (self.base <= address) & (address < self.end())
    }

    /// The first address that may be reached from `root`, and how many bytes from `root` on.
    pub(crate) fn reach_from(self, root: u64) -> (u64, u64) {
        if self.permits(root, 0) {
            (self.base, self.end().wrapping_sub(root))
        } else {
            (root, 0)
        }
    }

    pub fn permits(self, address: u64, length: u64) -> bool {
        (self.state != State::Dead) & self.spans(address, length)
    }
}
