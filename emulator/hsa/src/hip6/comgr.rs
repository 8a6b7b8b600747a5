//! Stands between HIP 6 and five functions of comgr, the library that reads and builds its code.

#![allow(unsafe_code, reason = "these are C functions, and call others")]

use std::ffi::{CStr, CString, c_char, c_void};

use super::library::Library;
use super::{Adaptation, adaptation};
use crate::settings::ISA_PREFIX;

/// Where an ELF header has `EF_AMDGPU_MACH`. The next byte has XNACK's setting, and then ECC's.
pub(super) const ELF_MACHINE_AT: usize = 48;
const FEATURE_OFF: u8 = 2;
const FEATURE_ON: u8 = 3;

type Status = u32;
type Handle = u64;
const SUCCESS: Status = 0;
const ERROR: Status = 1;

/// `amd_comgr_code_object_info_t`. The size stays 0 if the bundle has no such code.
#[repr(C)]
struct Query {
    isa: *const c_char,
    size: usize,
    offset: u64,
}

type ReadOut = unsafe extern "C" fn(Handle, *mut usize, *mut u8) -> Status;

/// comgr's own functions.
pub(super) struct Real {
    get_data: ReadOut,
    get_data_isa_name: ReadOut,
    get_isa_metadata: unsafe extern "C" fn(*const c_char, *mut Handle) -> Status,
    lookup_code_object: unsafe extern "C" fn(Handle, *mut Query, usize) -> Status,
    set_isa_name: unsafe extern "C" fn(Handle, *const c_char) -> Status,
    set_option_list: unsafe extern "C" fn(Handle, *const *const c_char, usize) -> Status,
}

impl Real {
    pub(super) fn found_by(hip: &Library) -> Option<Self> {
        /// # Safety
        /// `F` is the type of a pointer to that function.
        unsafe fn function<F>(hip: &Library, name: &CStr) -> Option<F> {
            // SAFETY: the caller's promise.
            Some(unsafe { std::mem::transmute_copy(&hip.symbol(name)?) })
        }
        // SAFETY: the types are those of `amd_comgr.h`.
        unsafe {
            Some(Self {
                get_data: function(hip, c"amd_comgr_get_data")?,
                get_data_isa_name: function(hip, c"amd_comgr_get_data_isa_name")?,
                get_isa_metadata: function(hip, c"amd_comgr_get_isa_metadata")?,
                lookup_code_object: function(hip, c"amd_comgr_lookup_code_object")?,
                set_isa_name: function(hip, c"amd_comgr_action_info_set_isa_name")?,
                set_option_list: function(hip, c"amd_comgr_action_info_set_option_list")?,
            })
        }
    }

    /// Our function, for the address of one that we stand in front of. HIP gets most with `dlsym`.
    fn substitute(&self, address: u64) -> Option<u64> {
        let pairs: [(*const (), *const ()); _] = [
            (self.get_data_isa_name as _, get_data_isa_name as _),
            (self.get_isa_metadata as _, get_isa_metadata as _),
            (self.lookup_code_object as _, lookup_code_object as _),
            (self.set_isa_name as _, set_isa_name as _),
            (self.set_option_list as _, set_option_list as _),
            (libc::dlsym as _, dlsym as _),
        ];
        let (_, ours) = pairs.into_iter().find(|pair| pair.0 as u64 == address)?;
        Some(ours as u64)
    }

    /// Has `library` call our functions from now on.
    pub(super) fn divert(&self, library: &Library) {
        for word in library.data().flatten() {
            if let Some(ours) = self.substitute(word.get()) {
                // SAFETY: the word is the address of a function, and ours has the same type.
                unsafe { library.write(word, ours) };
            }
        }
    }
}

impl Adaptation {
    /// Whether HIP may load the code object with this ELF header, where comgr would not say so.
    fn admits(&self, header: &[u8; ELF_MACHINE_AT + 2]) -> bool {
        let [.., machine, features] = *header;
        let (own, generic) = (self.model.arch.row().own, self.model.arch.row().generic);
        let renamed = self.stand_in.into_iter().flat_map(|it| [it.row().own, own]);
        let suits = |bits: u8, is_on| bits & 3 != if is_on { FEATURE_OFF } else { FEATURE_ON };
        renamed.chain(generic).any(|it| it.elf_machine == machine)
            && suits(features, self.model.has_xnack)
            && suits(features >> 2, self.model.has_ecc)
    }

    /// The names that a bundle may have for code that runs on our GPU, the best first. comgr matches
    /// a name that it does not know only letter for letter.
    fn spellings(&self) -> impl Iterator<Item = CString> {
        let [ecc, xnack] = self.model.suffixes();
        self.model.arch.processors().flat_map(move |processor| {
            let suffixes = [(ecc, xnack), ("", xnack), (ecc, ""), ("", "")];
            let name = move |(ecc, xnack)| format!("{ISA_PREFIX}{}{ecc}{xnack}", processor.name);
            suffixes.map(name).into_iter().flat_map(CString::new)
        })
    }

    /// An ISA's name or a compiler's option, with the stand-in where it names our GPU.
    fn for_stand_in(&self, text: &CStr) -> CString {
        let renamed = || {
            let (stand_in, text) = (self.stand_in?, text.to_str().ok()?);
            let (prefix, features) = text.split_once(self.model.arch.name())?;
            [ISA_PREFIX, "--offload-arch=", "-mcpu="]
                .contains(&prefix)
                .then_some(())?;
            CString::new(format!("{prefix}{stand_in}{features}")).ok()
        };
        renamed().unwrap_or_else(|| text.into())
    }
}

unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: HIP's own arguments.
    let found = unsafe { libc::dlsym(library, name) };
    let ours = adaptation().and_then(|it| it.real.substitute(found as u64));
    ours.map_or(found, |address| address as _)
}

unsafe extern "C" fn lookup_code_object(
    bundle: Handle,
    queries: *mut Query,
    count: usize,
) -> Status {
    let Some(adaptation) = adaptation() else {
        return ERROR;
    };
    let look_up = adaptation.real.lookup_code_object;
    // SAFETY: HIP passes `count` queries, all for our GPU. A name lasts for the call that has it.
    unsafe {
        let status = look_up(bundle, queries, count);
        for query in (0..count).map(|index| &mut *queries.add(index)) {
            for name in adaptation.spellings() {
                let mut other = Query {
                    isa: name.as_ptr(),
                    size: 0,
                    offset: 0,
                };
                if query.size == 0 && look_up(bundle, &raw mut other, 1) == SUCCESS {
                    (query.size, query.offset) = (other.size, other.offset);
                }
            }
        }
        status
    }
}

unsafe extern "C" fn get_data_isa_name(code: Handle, size: *mut usize, name: *mut u8) -> Status {
    let Some(adaptation @ Adaptation { model, real, .. }) = adaptation() else {
        return ERROR;
    };
    let (mut header, mut length) = ([0; _], 0);
    // SAFETY: both functions give the length if there is no buffer, and else fill in that many bytes.
    unsafe {
        (real.get_data)(code, &raw mut length, std::ptr::null_mut());
        let has_header = length >= size_of_val(&header)
            && (real.get_data)(code, &mut size_of_val(&header), header.as_mut_ptr()) == SUCCESS;
        if !has_header || !adaptation.admits(&header) || size.is_null() {
            return (real.get_data_isa_name)(code, size, name);
        }
        let own = format!("{ISA_PREFIX}{model}\0");
        if !name.is_null() {
            name.copy_from(own.as_ptr(), own.len().min(*size));
        }
        *size = own.len();
    }
    SUCCESS
}

unsafe extern "C" fn get_isa_metadata(name: *const c_char, metadata: *mut Handle) -> Status {
    let Some(adaptation) = adaptation() else {
        return ERROR;
    };
    // SAFETY: the name is null or a C string, which comgr does not keep.
    unsafe {
        let other = (!name.is_null()).then(|| adaptation.for_stand_in(CStr::from_ptr(name)));
        (adaptation.real.get_isa_metadata)(other.as_deref().map_or(name, CStr::as_ptr), metadata)
    }
}

unsafe extern "C" fn set_isa_name(action: Handle, name: *const c_char) -> Status {
    let Some(adaptation) = adaptation() else {
        return ERROR;
    };
    // SAFETY: the name is null or a C string, which comgr copies.
    unsafe {
        let other = (!name.is_null()).then(|| adaptation.for_stand_in(CStr::from_ptr(name)));
        (adaptation.real.set_isa_name)(action, other.as_deref().map_or(name, CStr::as_ptr))
    }
}

unsafe extern "C" fn set_option_list(
    action: Handle,
    options: *const *const c_char,
    count: usize,
) -> Status {
    let Some(adaptation) = adaptation() else {
        return ERROR;
    };
    // SAFETY: there are `count` C strings, which comgr copies.
    unsafe {
        let option = |index| adaptation.for_stand_in(CStr::from_ptr(*options.add(index)));
        let others = Vec::from_iter((0..count).map(option));
        let pointers = Vec::from_iter(others.iter().map(|it| it.as_ptr()));
        (adaptation.real.set_option_list)(action, pointers.as_ptr(), count)
    }
}
