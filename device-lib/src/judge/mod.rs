//! Decides whether an access that failed the inline comparison is an error, and which.
//!
//! The comparison was against the object of the pointer's root. But a root may be biased, as in
//! `array - first_index`, and then lies anywhere, even at another object's start. So an access that
//! lands in a live object goes ahead, unless its root is certain. Whether it is also reported
//! depends on the root:
//!
//! | The root is | The access is |
//! |---|---|
//! | Not an object's start | No error, but see [`Memory::RED_ZONE_BEFORE`] |
//! | The start of an allocation or a global | A [`Fault::Jump`], for the host to decide |
//! | The start of a stack or LDS variable | An error, unless what it hit may have biased pointers |

use core::hint::select_unpredictable as select;

use hipsan_abi::finding::{Fault, NULL_PAGES, Origin, is_near_stand_in};

use crate::object::{Object, State};
use crate::target::settle;

/// What is known of the memory that a thread can address.
pub trait Memory {
    /// Where coarse ranges also take in what nobody has allocated, so many of their bytes before an object
    /// count as its red zone, for every pointer into it.
    const RED_ZONE_BEFORE: u64 = 0;

    /// The object that holds `address` or has it in its red zone, or else [`Object::NONE`].
    fn owner(&self, address: u64) -> Object;

    /// Where the coarse range that holds `address` ends, if there is one.
    fn coarse_end(&self, address: u64) -> Option<u64>;

    /// What an access to `address` is if it has no owner: a fault, or `None` if it may be legal.
    fn unowned(&self, address: u64) -> Option<Fault>;

    /// Whether this is the image of the running code, which holds hipsan's own variables too.
    fn is_own_image(&self, object: Object) -> bool;

    /// Whether a jump from inside an object is recorded, as one from its start is.
    fn records_every_jump(&self) -> bool;
}

/// The pointer that an access was derived from.
#[derive(Clone, Copy)]
pub struct Root {
    pub address: u64,
    /// The compiler has traced it to a variable.
    pub is_certain: bool,
}

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub fault: Fault,
    /// The object to blame it on.
    pub object: Object,
    /// For a jump: from the root to the start of the object that was hit.
    pub distance: u64,
    pub goes_ahead: bool,
}

/// A [`Verdict`], or the lack of one, in few registers. It only says where its object is to be
/// found, since few errors need more.
#[derive(Clone, Copy)]
pub(crate) struct Ruling {
    /// The [`Fault`], above it the flags, and then the object's [`Origin`].
    word: u32,
    /// The object's.
    pub(crate) number: u32,
    pub(crate) distance: u64,
}

impl Ruling {
    const FAULT: u32 = 0xf;
    const ORIGIN_SHIFT: u32 = 8;
    const IS_ERROR: u32 = 1 << 5;
    const GOES_AHEAD: u32 = 1 << 4;
    const BLAMES_ROOT: u32 = 1 << 6;

    pub(crate) const NO_ERROR: Self = Self {
        word: Self::GOES_AHEAD,
        number: 0,
        distance: 0,
    };

    /// An error whose access is skipped.
    pub(crate) fn against(fault: Fault, object: Object) -> Self {
        Self {
            word: Self::IS_ERROR | (object.origin as u32) << Self::ORIGIN_SHIFT | fault as u32,
            number: object.number,
            distance: 0,
        }
    }

    /// Takes in that the access lacks the alignment that was asked for, or that it must have.
    pub(crate) fn with_alignment(self, is_unwanted: bool, is_impossible: bool) -> Self {
        let is_misaligned = is_unwanted & !self.is_error();
        let is_stopped = is_impossible & self.goes_ahead() & (self.is_error() | is_unwanted);
        let misaligned = self.word & !Self::FAULT | Self::IS_ERROR | Fault::Misaligned as u32;
        let word = select(is_misaligned, misaligned, self.word);
        let word = select(is_stopped, misaligned & !Self::GOES_AHEAD, word);
        Self { word, ..self }
    }

    pub(crate) fn settled(self) -> Self {
        Self {
            word: settle(self.word),
            ..self
        }
    }

    pub(crate) fn is_error(self) -> bool {
        self.word & Self::IS_ERROR != 0
    }

    pub(crate) fn goes_ahead(self) -> bool {
        self.word & Self::GOES_AHEAD != 0
    }

    /// A [`Fault`]'s number.
    pub(crate) fn fault(self) -> u32 {
        self.word & Self::FAULT
    }

    /// An [`Origin`]'s number.
    pub(crate) fn origin(self) -> u32 {
        self.word >> Self::ORIGIN_SHIFT
    }

    /// An address whose owner is the object, if the ruling came from [`rule`] with these two.
    pub(crate) fn blamed(self, root: u64, address: u64) -> u64 {
        select(self.word & Self::BLAMES_ROOT != 0, root, address)
    }
}

/// What is remembered of the two objects, in one register.
#[derive(Clone, Copy)]
struct Facts(u32);

impl Facts {
    /// The low bits are the [`Origin`] of the object to blame.
    const ORIGIN: u32 = 3;
    const HAS_OWNER: u32 = 1 << 2;
    const IS_START: u32 = 1 << 3;
    const IS_INSIDE: u32 = 1 << 4;
    const IS_LISTED: u32 = 1 << 5;
    const IS_SUSPECT: u32 = 1 << 6;
    const IS_CERTAIN: u32 = 1 << 7;
    /// The object to blame is dead, and the access begins in it.
    const HITS_DEAD: u32 = 1 << 8;
    const REACHES_OBJECT: u32 = 1 << 9;
    const FITS: u32 = 1 << 10;
    /// The access may not land in the object that it reaches.
    const IS_BARRED: u32 = 1 << 11;
    /// If it lands there, it is no error.
    const IS_EXCUSED: u32 = 1 << 12;
    /// The access lies in the object of its root.
    const IS_GOOD: u32 = 1 << 13;

    fn with(self, fact: u32, holds: bool) -> Self {
        Self(settle(self.0 | (settle(u32::from(holds)) * fact)))
    }

    fn has(self, fact: u32) -> bool {
        self.0 & fact != 0
    }

    fn settled(self) -> Self {
        Self(settle(self.0))
    }

    fn blames_root(self) -> bool {
        self.has(Self::IS_INSIDE) | !self.has(Self::REACHES_OBJECT)
    }
}

fn is_dead_at(object: Object, address: u64) -> bool {
    (object.state == State::Dead) & object.holds(address)
}

/// The object that accesses through `root` are compared with, given its owner.
#[inline(always)]
pub(crate) fn bounds(memory: &impl Memory, owner: Object, root: u64) -> Object {
    select(is_unlisted(memory, owner, root), Object::ANYTHING, owner)
}

#[inline(always)]
pub(crate) fn is_unlisted(memory: &impl Memory, owner: Object, root: u64) -> bool {
    let may_be_memory = (root >= NULL_PAGES) & !is_near_stand_in(root);
    !owner.exists() & may_be_memory & memory.unowned(root).is_none()
}

/// `None` if nothing is wrong with the access.
pub fn judge(memory: &impl Memory, root: Root, address: u64, length: u64) -> Option<Verdict> {
    let rooted = memory.owner(root.address);
    let ruling = rule(memory, root, rooted, (address, length), false);
    Some(Verdict {
        fault: Fault::from_wire(ruling.fault()).filter(|_| ruling.is_error())?,
        object: match ruling.origin() == Origin::None as u32 {
            true => Object::NONE,
            false => memory.owner(ruling.blamed(root.address, address)),
        },
        distance: ruling.distance,
        goes_ahead: ruling.goes_ahead(),
    })
}

/// [`judge`], where `rooted` is the owner of the root. It looks at one object at a time.
#[inline(always)]
pub(crate) fn rule<M: Memory>(
    memory: &M,
    Root {
        address: root,
        is_certain,
    }: Root,
    rooted: Object,
    (address, length): (u64, u64),
    is_settled: bool,
) -> Ruling {
    let is_good = is_settled | (length == 0) | rooted.permits(address, length);
    let is_exact = rooted.exists() & (rooted.state != State::Coarse);
    let facts = Facts(rooted.origin as u32)
        .with(Facts::IS_GOOD, is_good)
        .with(Facts::HITS_DEAD, is_dead_at(rooted, address))
        .with(Facts::IS_START, is_exact & (rooted.base == root))
        .with(Facts::IS_INSIDE, rooted.exists() & rooted.spans(root, 0));
    let may_jump = is_exact & facts.has(Facts::IS_INSIDE) & (rooted.origin != Origin::Declared);
    let facts = facts
        .with(
            Facts::IS_SUSPECT,
            facts.has(Facts::IS_START) | may_jump & memory.records_every_jump(),
        )
        .with(Facts::HAS_OWNER, rooted.exists())
        .with(Facts::IS_LISTED, rooted.origin == Origin::Declared)
        .with(Facts::IS_CERTAIN, is_certain);
    if facts.has(Facts::IS_GOOD) {
        return Ruling::NO_ERROR;
    }

    let reached = memory.owner(address);
    // A variable whose address travels is listed, so no pointer into one leads to an unlisted
    // neighbour, whether in LDS or in the heap block that LDS was lowered to.
    let is_unlisted = facts.has(Facts::IS_LISTED) & (reached.origin == Origin::Heap);
    let facts = facts.with(Facts::IS_BARRED, is_unlisted);
    // What lies around a block, such as the rest of its pool, is that block's red zone.
    let is_just_before = (M::RED_ZONE_BEFORE != 0)
        & may_jump
        & (rooted.base.wrapping_sub(address).wrapping_sub(1) < M::RED_ZONE_BEFORE);
    let is_around = (facts.has(Facts::IS_SUSPECT) | is_just_before) & reached.holds(root);
    let facts = facts.with(Facts::IS_BARRED, is_around);
    let is_forbidden =
        facts.has(Facts::IS_START) & (facts.has(Facts::IS_CERTAIN) | memory.is_own_image(reached));
    let facts = facts.with(Facts::IS_BARRED, is_forbidden);
    // Where no red zone separates them, one object's start is also another's end.
    let is_end = reached.may_have_end_pointer & (reached.end() == root);
    let is_excused = !facts.has(Facts::IS_SUSPECT) | reached.may_be_biased | is_end;
    let mut facts = facts
        .with(Facts::IS_EXCUSED, is_excused)
        .with(Facts::REACHES_OBJECT, reached.exists());
    let mut number = rooted.number;
    if !facts.blames_root() {
        number = reached.number;
        facts = Facts(facts.0 & !(Facts::ORIGIN | Facts::HITS_DEAD) | reached.origin as u32)
            .with(Facts::HITS_DEAD, is_dead_at(reached, address));
    }

    facts = facts.with(Facts::FITS, reached.permits(address, length));
    // Adjacent mappings can be one buffer, so an access may begin in one and end in the next.
    if !facts.has(Facts::FITS) & (reached.state == State::Coarse) & reached.holds(address) {
        let fits = |end: u64| length <= end.wrapping_sub(address);
        facts = facts.with(
            Facts::FITS,
            memory.coarse_end(reached.end()).is_some_and(fits),
        );
    }

    let facts = facts.settled();
    let has_landed = facts.has(Facts::FITS) & !facts.has(Facts::IS_BARRED);
    let is_jump = has_landed & !facts.has(Facts::IS_LISTED);
    let outside = select(facts.has(Facts::HITS_DEAD), Fault::Dead, Fault::OutOfBounds);
    let fault = settle(select(is_jump, Fault::Jump, outside) as u32);
    let origin = (facts.0 & Facts::ORIGIN) << Ruling::ORIGIN_SHIFT;
    let Facts(mut word) = Facts(Ruling::IS_ERROR | origin | fault)
        .with(Ruling::GOES_AHEAD, has_landed)
        .with(Ruling::BLAMES_ROOT, facts.blames_root());
    word = select(
        has_landed & facts.has(Facts::IS_EXCUSED),
        Ruling::NO_ERROR.word,
        word,
    );
    if !facts.has(Facts::IS_START | Facts::IS_LISTED | Facts::REACHES_OBJECT) {
        let has_owner = facts.has(Facts::HAS_OWNER);
        let is_near_null = !has_owner & (address < NULL_PAGES);
        word = match select(is_near_null, Some(Fault::Null), memory.unowned(address)) {
            None => Ruling::NO_ERROR.word,
            Some(_) if has_owner => word,
            Some(fault) => Ruling::IS_ERROR | select(root == 0, Fault::Null, fault) as u32,
        };
    }
    let is_error = word & Ruling::IS_ERROR != 0;
    Ruling {
        word,
        number: select(is_error, number, 0),
        distance: select(is_jump & is_error, reached.base.wrapping_sub(root), 0),
    }
}

#[cfg(test)]
mod tests;
