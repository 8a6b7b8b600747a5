//! Makes HIP 6 work with GPUs and code objects that came after it.
//!
//! HIP 6.3, the newest that `hipsan setup` can get, has a fixed table of GPUs that ends before gfx950
//! and gfx1152, and its compiler library, comgr, knows neither those nor generic targets. No setting
//! changes that, so when HIP starts us we change its copy in memory:
//!
//! - If the table lacks our GPU, the row of a *stand-in* gets our name and our size of LDS. That is
//!   the first GPU of the same generic family, such as gfx942 for gfx950.
//! - Some of HIP's calls of comgr come to `comgr`. There they find generic code, and what HIP
//!   compiles itself, its copy kernels and hiprtc's programs, is built for the stand-in.
//!
//! HIP 7 needs none of this, and on a real GPU this library is not loaded.

mod comgr;
mod library;

use std::borrow::Cow;
use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use hipsan_abi::gpus::Arch;

use self::comgr::{ELF_MACHINE_AT, Real};
use self::library::Library;
use crate::settings::Model;

const HIP: &CStr = c"libamdhip64.so.6";
const HIPRTC: &CStr = c"libhiprtc.so.6";

/// In a row of HIP's table (`amd::Isa`), which opens with the address of its target id: the word that
/// has the width of a memory bank, and in its upper half the size of LDS.
const LDS_WORD: usize = 6;
const BANK_WIDTH: u64 = 256;

struct Adaptation {
    model: Model,
    stand_in: Option<Arch>,
    /// HIP's table points to it.
    _name: CString,
    real: Real,
}

/// There is one HIP in a process, and its calls of comgr bring no argument of ours.
static ADAPTATION: OnceLock<Option<Adaptation>> = OnceLock::new();

fn adaptation() -> Option<&'static Adaptation> {
    ADAPTATION.get()?.as_ref()
}

/// Whether the process had HIP 6 when it started HSA.
pub(crate) fn is_in_use() -> bool {
    ADAPTATION.get().is_some()
}

/// Does nothing if there is no HIP 6, or none that looks as we know it.
pub(crate) fn adapt_to(model: Model) {
    let Some(hip) = Library::loaded(HIP) else {
        return;
    };
    let adaptation = ADAPTATION.get_or_init(|| {
        let (real, name) = (Real::found_by(&hip)?, CString::new(model.to_string()).ok()?);
        Some(Adaptation {
            model,
            stand_in: add_to_table(&hip, model, &name),
            _name: name,
            real,
        })
    });
    if let Some(adaptation) = adaptation {
        for library in [Some(hip), Library::loaded(HIPRTC)].iter().flatten() {
            adaptation.real.divert(library);
        }
    }
}

/// Returns the GPU whose row was taken, if one was. `name` must last.
#[allow(unsafe_code, reason = "writes to HIP's table")]
fn add_to_table(hip: &Library, model: Model, name: &CStr) -> Option<Arch> {
    let lds_word = |arch: Arch| u64::from(arch.features().lds_size) << 32 | BANK_WIDTH;
    let row_of = |arch| {
        let id = Model { arch, ..model }.to_string();
        let mut rows = hip.data().flat_map(|words| words.windows(LDS_WORD + 1));
        rows.find(|row| row[LDS_WORD].get() == lds_word(arch) && hip.has_text(row[0].get(), &id))
    };
    if row_of(model.arch).is_some() {
        return None;
    }
    let mut family = Arch::running(model.arch.row().generic?.name);
    let (stand_in, row) = family.find_map(|arch| Some((arch, row_of(arch)?)))?;
    // SAFETY: these two fields get values of their kinds, before HIP has a device to use them for.
    let is_written = unsafe {
        hip.write(&row[LDS_WORD], lds_word(model.arch)) && hip.write(&row[0], name.as_ptr() as u64)
    };
    is_written.then_some(stand_in)
}

/// A code object that was built for the stand-in, marked as one for our GPU, or else `file` itself.
pub(crate) fn relabel(file: &[u8]) -> Cow<'_, [u8]> {
    let mut file = Cow::Borrowed(file);
    if let Some(Adaptation {
        model,
        stand_in: Some(stand_in),
        ..
    }) = adaptation()
        && file.get(ELF_MACHINE_AT) == Some(&stand_in.row().own.elf_machine)
    {
        file.to_mut()[ELF_MACHINE_AT] = model.arch.row().own.elf_machine;
    }
    file
}
