//! What a checked build adds to a plain one.

use std::path::Path;

use super::invocation::Invocation;
use super::request::Request;
use crate::arch::Vendor;
use crate::passes::OPTIMIZER_FLAGS;
use crate::process::joined;

/// The other flags that only the device's compilation gets.
const DEVICE_FLAGS: &[&str] = &[
    // Reports name stack variables.
    "-fno-discard-value-names",
    // Without ASan these attributes leave no trace in IR, so add ones that do. Inside `[[clang::...]]` only
    // the first has the namespace.
    "-Dno_sanitize(...)=annotate(\"hipsan.no_sanitize\", __VA_ARGS__), no_sanitize(__VA_ARGS__)",
    "-D__no_sanitize__(...)=annotate(\"hipsan.no_sanitize\", __VA_ARGS__), __no_sanitize__(__VA_ARGS__)",
    // These must stay single words, or `__has_attribute(no_sanitize_address)` does not parse.
    "-Dno_sanitize_address=disable_sanitizer_instrumentation",
    "-D__no_sanitize_address__=disable_sanitizer_instrumentation",
    // Neither replacement has a `gnu::` spelling. The host's compilation still warns of typos.
    "-Wno-unknown-attributes",
];

pub(super) fn add(clang: &mut Invocation, request: &Request, vendor: Vendor, plugin: &Path) {
    clang.for_device(joined("-fpass-plugin=", plugin));
    for flag in [OPTIMIZER_FLAGS, DEVICE_FLAGS].concat() {
        clang.for_device(flag);
    }
    // For hipsan.h, and for programs that want to know.
    clang.add(["-D__HIPSAN__=1"]);
    // Lifetime markers at -O0. The driver cannot send `-Xclang` to the device alone.
    clang.add(["-Xclang", "-fsanitize-address-use-after-scope"]);
    // A tail call to hipMalloc would take the caller's frame out of the allocation's stack.
    clang.add(["-Xarch_host", "-fno-optimize-sibling-calls"]);
    if !request.has_full_debug_info {
        clang.add(["-g"]);
    }
    match vendor {
        // The race check reads the line table as it lies, and needs its discriminators.
        Vendor::Amd => {
            clang.for_device("-gdwarf-5");
            clang.for_device("-gz=none");
            // The plugin has passes in the back end too, which may run as late as the link.
            clang.add([
                "-Xoffload-linker".into(),
                joined("--load-pass-plugin=", plugin),
            ]);
        }
        Vendor::Nvidia => {
            // Anything fuller turns off ptxas's optimisations.
            clang.for_device("-gline-directives-only");
            // The plugin needs variables and types, and drops them when it is done. The driver
            // offers no such level for this target, so go around it.
            clang.for_device("-Wp,-debug-info-kind=constructor");
        }
    }
    if request.relocatable_device_code || request.is_offloading {
        // Tells the plugin to leave the checks to the link, where the module is whole.
        clang.env("HIPSAN_RDC", "1");
        if request.has_flag_starting_with("-foffload-lto=thin") {
            clang.add(["-foffload-lto=full"]);
        }
        match vendor {
            // A padded global and the alias that stands for it must stay in one partition.
            Vendor::Amd => clang.add(["-flto-partitions=1"]),
            // AMD's code stays bitcode until the link anyway.
            Vendor::Nvidia => clang.add([
                "-foffload-lto".into(),
                "-Xoffload-linker".into(),
                joined("-mllvm=-load-pass-plugin=", plugin),
            ]),
        }
    }
    for (name, value) in request.settings().variables() {
        clang.env(name, value);
    }
}
