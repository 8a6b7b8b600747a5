//! Traces pointers back, through phis and selects, to their roots.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::analysis::pointer::{Address, is_merge};
use crate::analysis::root::Variable;
use crate::ir::{Module, Opcode, Value};

/// All that a pointer may have been derived from.
pub(crate) struct Provenance {
    pub(crate) roots: Vec<Value>,
    /// The distance from the root is a multiple of two to this power.
    pub(crate) trailing_zeros: u32,
    pub(crate) may_be_undefined: bool,
    /// The offsets from the address's anchor that lie in its variable, whichever that is.
    pub(crate) inside: Option<Range<i128>>,
}

/// Remembers each phi and select, so that a long chain of them is not walked again for every
/// access. It holds while no pointer that it has seen is replaced.
pub(crate) struct Tracer {
    module: Module,
    merges: HashMap<Value, Sources>,
}

/// As in [`Provenance`], but with the undefined roots.
struct Sources {
    roots: Vec<Value>,
    trailing_zeros: u32,
    inside: Option<Range<i128>>,
}

impl Tracer {
    pub(crate) fn new(module: Module) -> Self {
        Self {
            module,
            merges: HashMap::new(),
        }
    }

    pub(crate) fn roots(&mut self, pointer: Value) -> Vec<Value> {
        self.provenance(&Address::of(self.module, pointer)).roots
    }

    pub(crate) fn provenance(&mut self, address: &Address) -> Provenance {
        for merge in self.unknown_merges(address.anchor) {
            self.merges.insert(merge, self.sources(merge));
        }
        let Sources {
            mut roots,
            trailing_zeros,
            inside,
        } = self.sources(address.anchor);
        let may_be_undefined = roots.iter().any(|root| root.is_undefined());
        // A pointer is not used on the paths where it is undefined.
        if roots.iter().any(|root| !root.is_undefined()) {
            roots.retain(|root| !root.is_undefined());
        }
        Provenance {
            roots,
            trailing_zeros: trailing_zeros.min(address.trailing_zeros(self.module)),
            may_be_undefined,
            inside,
        }
    }

    /// The merges on the way from `anchor`, each after its choices unless a loop leads back to it.
    fn unknown_merges(&self, anchor: Value) -> Vec<Value> {
        let (mut pending, mut seen, mut ordered) = (vec![(anchor, false)], HashSet::new(), vec![]);
        while let Some((value, has_choices_behind_it)) = pending.pop() {
            if has_choices_behind_it {
                ordered.push(value);
            } else if is_merge(value) && !self.merges.contains_key(&value) && seen.insert(value) {
                pending.push((value, true));
                pending.extend(self.choices(value).map(|choice| (choice.anchor, false)));
            }
        }
        ordered
    }

    fn sources(&self, anchor: Value) -> Sources {
        let (mut roots, mut trailing_zeros) = (Vec::new(), u64::BITS);
        let (mut pending, mut seen) = (vec![anchor], HashSet::from([anchor]));
        while let Some(value) = pending.pop() {
            if let Some(known) = self.merges.get(&value) {
                trailing_zeros = trailing_zeros.min(known.trailing_zeros);
                roots.extend(known.roots.iter().filter(|&&root| seen.insert(root)));
            } else if is_merge(value) {
                for choice in self.choices(value) {
                    trailing_zeros = trailing_zeros.min(choice.trailing_zeros(self.module));
                    pending.extend(seen.insert(choice.anchor).then_some(choice.anchor));
                }
            } else {
                roots.push(value);
            }
        }
        Sources {
            roots,
            trailing_zeros,
            inside: self.inside(anchor),
        }
    }

    /// `None` for a merge in a loop, one of whose choices is not known yet.
    fn inside(&self, anchor: Value) -> Option<Range<i128>> {
        let known = |value| match self.merges.get(&value) {
            Some(merge) => merge.inside.clone(),
            None => Some(0..Variable::at(self.module, value)?.size?.into()),
        };
        if !is_merge(anchor) || self.merges.contains_key(&anchor) {
            return known(anchor);
        }
        self.choices(anchor)
            .try_fold(i128::MIN..i128::MAX, |all, choice| {
                let own = choice.shift(known(choice.anchor)?, |it| self.module.signed_range(it));
                Some(all.start.max(own.start)..all.end.min(own.end))
            })
    }

    fn choices(&self, merge: Value) -> impl Iterator<Item = Address> {
        let conditions = usize::from(merge.is(Opcode::LLVMSelect));
        let pointers = merge.operands().into_iter().skip(conditions);
        pointers.map(|pointer| Address::of(self.module, pointer))
    }
}
