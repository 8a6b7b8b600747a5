//! The program and the libraries that are in this process now, and the GPU code in them.
#![allow(unsafe_code, reason = "uses the dynamic loader")]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hipsan_host::fatbin;

const PROGRAM: &str = "/proc/self/exe";

/// It stays loaded while it is being visited.
pub(crate) struct LoadedFile<'a> {
    name: &'a [u8],
    base: u64,
    segments: &'a [libc::Elf64_Phdr],
}

impl LoadedFile<'_> {
    /// `visitor` must not call the dynamic loader.
    pub(crate) fn visit_all(mut visitor: impl FnMut(&LoadedFile<'_>)) {
        type Visitor<'a> = &'a mut dyn FnMut(&LoadedFile<'_>);
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader's description lasts for this call, and `data` is what is given below.
            unsafe {
                let info = &*info;
                (*data.cast::<Visitor<'_>>())(&LoadedFile {
                    name: CStr::from_ptr(info.dlpi_name).to_bytes(),
                    base: info.dlpi_addr,
                    segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                });
            }
            0
        }
        let mut visitor: Visitor<'_> = &mut visitor;
        // SAFETY: the callback and its data belong together.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
    }

    pub(crate) fn is_program(&self) -> bool {
        self.name.is_empty()
    }

    fn path(&self) -> &Path {
        match self.is_program() {
            true => Path::new(PROGRAM),
            false => Path::new(OsStr::from_bytes(self.name)),
        }
    }

    pub(crate) fn file_name(&self) -> Option<&str> {
        self.path().file_name()?.to_str()
    }

    /// Without links. `None` if the file has gone since it was loaded.
    pub(crate) fn real_path(&self) -> Option<PathBuf> {
        self.path().canonicalize().ok()
    }

    pub(crate) fn some_address(&self) -> Option<u64> {
        let loaded = self.segments.iter().find(|it| it.p_type == libc::PT_LOAD)?;
        Some(self.base.wrapping_add(loaded.p_vaddr))
    }

    /// Whether these addresses are all in one of its readable segments.
    pub(crate) fn holds(&self, addresses: &Range<u64>) -> bool {
        self.segments.iter().any(|segment| {
            let start = self.base.wrapping_add(segment.p_vaddr);
            segment.p_type == libc::PT_LOAD
                && segment.p_flags & libc::PF_R != 0
                && start <= addresses.start
                && addresses.end <= start + segment.p_memsz
        })
    }

    /// Its offload bundles, end to end.
    pub(crate) fn bundles(&self) -> Option<&[u8]> {
        self.section(fatbin::HIP_SECTION)
    }

    /// One that holds GPU code.
    pub(crate) fn section(&self, name: &str) -> Option<&[u8]> {
        let section = fatbin::addresses_of(self.path(), name)?;
        let (start, end) = (
            self.base.checked_add(section.start)?,
            self.base.checked_add(section.end)?,
        );
        // SAFETY: the bytes are mapped while the file is loaded, and nothing writes to GPU code.
        self.holds(&(start..end)).then(|| unsafe {
            std::slice::from_raw_parts(start as *const u8, (end - start) as usize)
        })
    }
}
