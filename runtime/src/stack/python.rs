//! Reads the calling thread's Python frames, in a process that is CPython.
//!
//! The public way to frames needs the GIL, and allocates. We are called inside HIP, under its locks
//! and perhaps an allocator's. Waiting for the GIL there can deadlock with a thread that has it, and
//! an allocation can start the collector, whose finalizers call HIP again. So the chain of frames is
//! followed by each version's [`Layout`], as `faulthandler` follows it from a signal. That needs no
//! lock: a thread's own frames stand still while it is in C, and keep their code and its names alive.
//! Lines and text come from public functions that only read.
#![allow(unsafe_code, reason = "reads the interpreter's structures")]

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hipsan_host::Frame;
use hipsan_host::symbolize::PythonStack;

/// pytest alone takes 40.
const MAX_DEPTH: usize = 128;
/// How many stacks each thread remembers, so that equal ones share their memory.
const REMEMBERED: usize = 1024;

/// Offsets in CPython's structures, which are fixed within a minor version.
struct Layout {
    /// The pointers that lead from a `PyThreadState` to its innermost frame.
    innermost: &'static [usize],
    /// In a frame.
    caller: usize,
    code: usize,
    line: Line,
    /// In a `PyCodeObject`. The name is the qualified one from 3.11 on.
    file: usize,
    name: usize,
}

enum Line {
    /// This function takes the frame.
    OfFrame(&'static CStr),
    /// `PyCode_Addr2Line` takes the distance of the frame's instruction from the code's first.
    OfInstruction { current: usize, first: usize },
}

impl Layout {
    /// Takes the text of `Py_GetVersion`. Without the GIL, objects have another header.
    fn of(version: &str) -> Option<Self> {
        let minor = version.strip_prefix("3.")?.split('.').next()?;
        let newest = Self {
            innermost: &[72],
            caller: 8,
            code: 0,
            line: Line::OfFrame(c"PyUnstable_InterpreterFrame_GetLine"),
            file: 112,
            name: 128,
        };
        match minor {
            _ if version.contains("free-threading") => None,
            "9" | "10" => Some(Self {
                innermost: &[24],
                caller: 24,
                code: 32,
                line: Line::OfFrame(c"PyFrame_GetLineNumber"),
                file: 104,
                name: 112,
            }),
            "11" => Some(Self {
                innermost: &[56, 8],
                caller: 48,
                code: 32,
                line: Line::OfInstruction {
                    current: 56,
                    first: 184,
                },
                ..newest
            }),
            "12" => Some(Self {
                innermost: &[56, 0],
                ..newest
            }),
            "13" | "14" => Some(newest),
            _ => None,
        }
    }
}

struct Interpreter {
    layout: Layout,
    code_type: usize,
    /// Of the function that [`Layout::line`] names.
    line_function: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    length: unsafe extern "C" fn(usize) -> isize,
    characters: unsafe extern "C" fn(usize, *mut u32, isize, c_int) -> *mut u32,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();
static READERS: AtomicUsize = AtomicUsize::new(0);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static RECENT: RefCell<HashSet<Arc<PythonStack>>> = RefCell::default();
}

/// Call it at the start: `find` takes the loader's lock, which a holder of ours must not wait for.
///
/// # Safety
/// `find` gives the address of the process's symbol of that name.
pub(crate) unsafe fn look_for_interpreter(find: impl Fn(&CStr) -> Option<usize>) {
    /// # Safety
    /// `T` is the type of the function at this address.
    unsafe fn function<T>(address: usize) -> T {
        // SAFETY: passed on from the caller.
        unsafe { std::mem::transmute_copy(&address) }
    }
    // SAFETY: the types are those of Python's headers. The version may be asked for at any time.
    let interpreter = || unsafe {
        let version: unsafe extern "C" fn() -> *const c_char = function(find(c"Py_GetVersion")?);
        let layout = Layout::of(CStr::from_ptr(version()).to_str().ok()?)?;
        // Only a build that traces references has this, and a longer header on each object.
        find(c"_Py_GetObjects").is_none().then_some(())?;
        Some(Interpreter {
            code_type: find(c"PyCode_Type")?,
            line_function: find(match layout.line {
                Line::OfFrame(name) => name,
                Line::OfInstruction { .. } => c"PyCode_Addr2Line",
            })?,
            is_initialized: function(find(c"Py_IsInitialized")?),
            thread_state: function(find(c"PyGILState_GetThisThreadState")?),
            length: function(find(c"PyUnicode_GetLength")?),
            characters: function(find(c"PyUnicode_AsUCS4")?),
            layout,
        })
    };
    if let Some(interpreter) = interpreter() {
        INTERPRETER.get_or_init(|| interpreter);
    }
}

/// The interpreter is about to free the frames of its daemon threads, whatever those are doing.
pub(crate) fn stop_reading() {
    IS_ENDING.store(true, SeqCst);
    // The child of a fork may count a thread that it does not have.
    let deadline = Instant::now() + Duration::from_secs(1);
    while READERS.load(SeqCst) > 0 && Instant::now() < deadline {
        std::thread::yield_now();
    }
}

pub(super) fn capture() -> Option<Arc<PythonStack>> {
    let interpreter = INTERPRETER.get()?;
    READERS.fetch_add(1, SeqCst);
    let frames = (!IS_ENDING.load(SeqCst)).then(|| interpreter.frames());
    READERS.fetch_sub(1, SeqCst);
    let stack = Arc::new(PythonStack {
        interpreter: interpreter.thread_state as usize as u64,
        frames: frames.filter(|frames| !frames.is_empty())?,
    });
    // A thread that is ending has no cache any more.
    let shared = RECENT.try_with(|recent| {
        let mut recent = recent.try_borrow_mut().ok()?;
        if recent.len() == REMEMBERED {
            recent.clear();
        }
        let known = recent.get(&stack).cloned();
        if known.is_none() {
            recent.insert(stack.clone());
        }
        known
    });
    Some(shared.ok().flatten().unwrap_or(stack))
}

/// # Safety
/// The structure has a pointer at this offset.
unsafe fn field(structure: usize, offset: usize) -> usize {
    // SAFETY: passed on from the caller.
    unsafe { ((structure + offset) as *const usize).read() }
}

impl Interpreter {
    fn frames(&self) -> Vec<Frame> {
        let mut frames = Vec::new();
        // SAFETY: both functions work without the GIL. The state is this thread's own, and each
        // offset is that of a pointer to the next structure, or of null.
        unsafe {
            if (self.is_initialized)() == 0 {
                return frames;
            }
            let follow = |at, &offset| if at == 0 { 0 } else { field(at, offset) };
            let mut frame = (self.layout.innermost.iter()).fold((self.thread_state)(), follow);
            while frame != 0 && frames.len() < MAX_DEPTH {
                frames.extend(self.describe(frame));
                frame = field(frame, self.layout.caller);
            }
        }
        frames
    }

    /// `None` for a frame that the interpreter has put in for its own use.
    ///
    /// # Safety
    /// The frame is on this thread's stack.
    unsafe fn describe(&self, frame: usize) -> Option<Frame> {
        /// From 3.14 on, these bits of a reference say whether it is counted.
        const TAG: usize = 3;
        const TYPE: usize = 8;
        type OfFrame = unsafe extern "C" fn(usize) -> c_int;
        type OfInstruction = unsafe extern "C" fn(usize, c_int) -> c_int;
        // SAFETY: the layout is this version's, and the function is the one that it names.
        unsafe {
            let code = field(frame, self.layout.code) & !TAG;
            (code != 0 && field(code, TYPE) == self.code_type).then_some(())?;
            let line = match self.layout.line {
                Line::OfFrame(_) => {
                    std::mem::transmute::<usize, OfFrame>(self.line_function)(frame)
                }
                Line::OfInstruction { current, first } => {
                    let distance = field(frame, current).wrapping_sub(code + first) as c_int;
                    std::mem::transmute::<usize, OfInstruction>(self.line_function)(code, distance)
                }
            };
            let line = u32::try_from(line).ok().filter(|&line| line > 0)?;
            let file = self.text(field(code, self.layout.file));
            (!matches!(&*file, "" | "<shim>")).then(|| Frame {
                function: Some(self.text(field(code, self.layout.name))),
                file: Some(file),
                line: Some(line),
                ..Frame::default()
            })
        }
    }

    /// # Safety
    /// It is a live `str`.
    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: with a `str` and room for all of it, neither function fails or allocates.
        let characters = unsafe {
            let length = (self.length)(string);
            let mut characters = vec![0; length.unsigned_abs()];
            (self.characters)(string, characters.as_mut_ptr(), length, 0);
            characters
        };
        let decode = |number| char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER);
        characters.into_iter().map(decode).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreter_of_unknown_layout_is_not_read() {
        assert!(Layout::of("3.14.0rc1 (main, Jul 22 2025) [GCC 14.3.0]").is_some());
        for version in ["2.7.18", "3.8.18", "3.15.0", "3.14.0 free-threading build"] {
            assert!(Layout::of(version).is_none(), "{version}");
        }
    }
}
