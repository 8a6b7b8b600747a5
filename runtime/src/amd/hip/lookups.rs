//! A function that HIP looks up by its name would take the program's calls past us.

use super::real::LIBRARIES;
use crate::interpose::{Out, interpose};
use crate::os::loader::own_definition;
use crate::vendor::{Status, on_success};

interpose! {
    from LIBRARIES, giving Status;

    fn [hipGetProcAddress, hipGetProcAddress_spt](name: u64, function: Out<usize>, version: i32, flags: u64, result: u64) |call| {
        on_success(call(), || prefer_ours(function))
    };

    fn [hipGetDriverEntryPoint, hipGetDriverEntryPoint_spt](name: u64, function: Out<usize>, flags: u64, result: u64) |call| {
        on_success(call(), || prefer_ours(function))
    };
}

fn prefer_ours(function: Out<usize>) {
    if let Some(ours) = function.read().and_then(own_definition) {
        function.set(ours);
    }
}
