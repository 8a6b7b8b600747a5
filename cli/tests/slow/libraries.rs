//! ROCm's math libraries, as `hipsan setup --libraries` fetches them.

use std::ops::Deref;
use std::sync::Once;

use crate::support::{Ran, Scratch};

/// Not the user's cache, where the libraries would move every other test to HIP 7.
const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/libraries-cache");
const MATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slow/math");

/// A scratch folder whose `shell` has the libraries.
pub(crate) struct WithLibraries(Scratch);

pub(crate) fn scratch() -> WithLibraries {
    static FETCH: Once = Once::new();
    let scratch = Scratch::without_space();
    // With no time limit, since the download is large.
    FETCH.call_once(|| {
        Ran::of(&mut scratch.shell_command(&with_settings("hipsan setup --libraries"))).succeeds();
    });
    WithLibraries(scratch)
}

fn with_settings(script: &str) -> String {
    format!("export HIPSAN_CACHE='{CACHE}' ROCM_PATH=none MATH='{MATH}'; {script}")
}

impl WithLibraries {
    pub(crate) fn shell(&self, script: &str) -> Ran {
        self.0.shell(&with_settings(script))
    }
}

impl Deref for WithLibraries {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

#[test]
fn each_library_builds_loads_and_computes() {
    let script = r#"hipsan cc -O1 --offload-arch=gfx942 "$MATH/others.hip" -o app \
            -lhipblas -lrocblas -lrocsolver -lhiprand -lhipfft
        hipsan run --device emulator ./app"#;
    scratch()
        .shell(script)
        .succeeds()
        .prints("ok")
        .says("no findings")
        .never_says("error");
}
