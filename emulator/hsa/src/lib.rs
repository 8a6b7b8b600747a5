//! The HSA runtime in front of the emulated machine.
