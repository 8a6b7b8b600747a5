//! What the runtime has learnt of the vendor's handles, as plain data.
//!
//! It is kept apart from the session for the callers that must not wait for that: a library's
//! constructor, a signal handler, the handler of a device that has stopped, and `fork`.

#[cfg(not(feature = "cuda"))]
pub(crate) mod amd;
#[cfg(feature = "cuda")]
pub(crate) mod nvidia;

use std::collections::BTreeMap;

use hipsan_host::TestContext;

#[derive(Default)]
pub(crate) struct Registry {
    /// The end of each freed block on which the host's code faults, by its start.
    pub(crate) closed_to_host: BTreeMap<u64, u64>,
    /// `None` until it is first asked for.
    test: Option<TestContext>,
    #[cfg(not(feature = "cuda"))]
    pub(crate) amd: amd::Amd,
    #[cfg(feature = "cuda")]
    pub(crate) nvidia: nvidia::Nvidia,
}

impl Registry {
    /// What a session is to start with, here or in the child of a fork.
    pub(crate) fn test(&mut self) -> &mut TestContext {
        self.test.get_or_insert_with(TestContext::inherited)
    }

    /// In the child of a process that was using the devices.
    pub(crate) fn pass_to_bystander(&mut self) {
        #[cfg(not(feature = "cuda"))]
        {
            self.amd.is_inherited = self.amd.users > 0;
            // They are ids of the parent's session.
            self.amd.mapped.clear();
            for pages in self.amd.watched_pages.drain(..) {
                crate::os::pages::protect(pages, crate::os::pages::Allowed::Everything);
            }
        }
    }
}
