//! `--offload-arch=amdgcnspirv`: one program for every GPU, whose code is made when it is loaded.
//!
//! SPIR-V loses what reports need, such as columns and the names of variables. So `emit` puts the
//! bitcode that the SPIR-V was made from inside it. In the program, the runtime has `lower` compile
//! that for the device, with the checks.

mod emit;
mod lower;
mod words;

pub(crate) use self::emit::{EmitArgs, emit, hand_over};
pub(crate) use self::lower::{LowerArgs, lower};
