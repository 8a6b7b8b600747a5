//! LLVM's amdgcn disassembler, loaded privately so that it cannot clash with the LLVM inside HIP.

#![allow(unsafe_code, reason = "calls LLVM's C interface")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use libloading::Library;

use crate::target::Arch;

const LIBRARY_VARIABLE: &str = "HIPSAN_LIBLLVM";
const LIBRARY_NAME: &str = "libLLVM.so.22.1";

type Create = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const c_char,
    usize,
    c_int,
    usize,
    usize,
) -> *mut c_void;
type Disassemble =
    unsafe extern "C" fn(*mut c_void, *const u8, u64, u64, *mut c_char, usize) -> usize;

struct Llvm {
    create: Create,
    disassemble: Disassemble,
    _library: Library,
}

static LLVM: LazyLock<Result<Llvm, String>> =
    LazyLock::new(|| open().map_err(|error| error.to_string()));

fn open() -> Result<Llvm, libloading::Error> {
    let path = std::env::var_os(LIBRARY_VARIABLE).unwrap_or_else(|| LIBRARY_NAME.into());
    // SAFETY: the types are those of llvm-c/Target.h and llvm-c/Disassembler.h, and the function
    // pointers are kept together with the library.
    unsafe {
        let library = Library::new(path)?;
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            let name = format!("LLVMInitializeAMDGPU{part}");
            library.get::<unsafe extern "C" fn()>(name.as_bytes())?();
        }
        Ok(Llvm {
            create: *library.get(b"LLVMCreateDisasmCPUFeatures")?,
            disassemble: *library.get(b"LLVMDisasmInstruction")?,
            _library: library,
        })
    }
}

struct LlvmContext(*mut c_void);

// SAFETY: a disassembler context is not tied to a thread.
unsafe impl Send for LlvmContext {}

pub(crate) struct Disassembler {
    arch: Arch,
    llvm: &'static Llvm,
    context: Mutex<LlvmContext>,
}

impl Disassembler {
    pub(crate) fn for_arch(arch: Arch) -> Result<&'static Self, String> {
        static ALL: [OnceLock<Result<Disassembler, String>>; Arch::ALL.len()] =
            [const { OnceLock::new() }; _];
        ALL[arch as usize]
            .get_or_init(|| Self::new(arch))
            .as_ref()
            .map_err(Clone::clone)
    }

    fn new(arch: Arch) -> Result<Self, String> {
        let llvm = LLVM.as_ref().map_err(Clone::clone)?;
        let cpu = CString::new(arch.name()).map_err(|error| error.to_string())?;
        // Without this, LLVM 22 prints the low half for gfx12's high one, which newer compilers use.
        let features = match arch.features().names_halves {
            true => c"+real-true16",
            false => c"",
        };
        let triple = c"amdgcn-amd-amdhsa";
        // SAFETY: the names are C strings, and the callbacks may be null.
        let context =
            unsafe { (llvm.create)(triple.as_ptr(), cpu.as_ptr(), features.as_ptr(), 0, 0, 0, 0) };
        if context.is_null() {
            return Err(format!("it does not know {arch}"));
        }
        Ok(Self {
            arch,
            llvm,
            context: Mutex::new(LlvmContext(context)),
        })
    }

    pub(crate) fn arch(&self) -> Arch {
        self.arch
    }

    /// The text and the size in bytes of the first instruction in `bytes`.
    pub(crate) fn disassemble(&self, bytes: &[u8]) -> Option<(String, u8)> {
        let mut text = [0u8; 512];
        let context = self.context.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock gives us the context, and both buffers come with their lengths.
        let size = unsafe {
            (self.llvm.disassemble)(
                context.0,
                bytes.as_ptr(),
                bytes.len() as u64,
                0,
                text.as_mut_ptr().cast(),
                text.len(),
            )
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        (size != 0).then(|| (text.trim().to_owned(), size as u8))
    }
}
