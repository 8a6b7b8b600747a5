//! What a framework has said that the calling thread is doing, such as a labelled `parallel_for`.

use std::cell::RefCell;
use std::sync::Arc;

thread_local! {
    /// Innermost last. A thread that is ending has none any more.
    static ENTERED: RefCell<Vec<Arc<str>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn enter(name: Arc<str>) {
    let _ = ENTERED.try_with(|it| it.borrow_mut().push(name));
}

pub(crate) fn leave() {
    let _ = ENTERED.try_with(|it| it.borrow_mut().pop());
}

pub(crate) fn innermost() -> Option<Arc<str>> {
    ENTERED
        .try_with(|it| it.try_borrow().ok()?.last().cloned())
        .ok()?
}
