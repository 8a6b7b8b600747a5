//! Kernels that hiprtc compiles at run time.
//!
//! hiprtc's compiler cannot load the plugin. So it compiles each program as usual, and answers for
//! errors, logs and names. When the program asks for the code, it gets that of a second, checked
//! build by `hipsan cc`. If that build fails, it gets hiprtc's, whose kernels count as unchecked.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex, OnceLock};

use super::real;
use super::rtc_build::Source;
use crate::process::{lock, with_session};
use crate::vendor::SUCCESS;

/// `hiprtcProgram`
type Handle = u64;

#[derive(Default)]
struct Program {
    source: Mutex<Source>,
    /// Built at the first request after each compilation.
    code: OnceLock<Option<Vec<u8>>>,
}

static PROGRAMS: Mutex<BTreeMap<Handle, Arc<Program>>> = Mutex::new(BTreeMap::new());

hooks! {
    fn [hiprtcCreateProgram](
        program: *mut Handle, text: *const c_char, name: *const c_char,
        count: i32, headers: *const *const c_char, header_names: *const *const c_char,
    ) |real| {
        let status = real(program, text, name, count, headers, header_names);
        if status == SUCCESS {
            let headers = strings(header_names, count).into_iter().zip(strings(headers, count));
            start(*program, Source {
                name: string(name),
                text: string(text),
                headers: headers.collect(),
                ..Source::default()
            });
        }
        status
    }

    fn [hiprtcAddNameExpression](program: Handle, expression: *const c_char) |real| {
        let status = real(program, expression);
        if let (SUCCESS, Some(program)) = (status, find(program)) {
            lock(&program.source).expressions.push(string(expression));
        }
        status
    }

    fn [hiprtcCompileProgram](program: Handle, count: i32, options: *const *const c_char) |real| {
        let status = real(program, count, options);
        if let Some(old) = find(program) {
            let mut source = std::mem::take(&mut *lock(&old.source));
            source.options = (status == SUCCESS).then(|| strings(options, count));
            start(program, source);
        }
        status
    }

    fn [hiprtcGetCodeSize](program: Handle, size: *mut usize) |real| {
        let status = real(program, size);
        if let (SUCCESS, Some(found)) = (status, find(program))
            && let Some(code) = found.code(program)
        {
            *size = code.len();
        }
        status
    }

    fn [hiprtcGetCode](program: Handle, to: *mut u8) |real| {
        let found = find(program).filter(|_| !to.is_null());
        match found.as_ref().and_then(|found| found.code(program)) {
            Some(code) => {
                to.copy_from_nonoverlapping(code.as_ptr(), code.len());
                SUCCESS
            }
            None => real(program, to),
        }
    }

    fn [hiprtcDestroyProgram](program: *mut Handle) |real| {
        if let Some(program) = program.as_ref() {
            lock(&PROGRAMS).remove(program);
        }
        real(program)
    }
}

fn start(handle: Handle, source: Source) {
    let program = Program {
        source: Mutex::new(source),
        ..Program::default()
    };
    lock(&PROGRAMS).insert(handle, Arc::new(program));
}

fn find(handle: Handle) -> Option<Arc<Program>> {
    lock(&PROGRAMS).get(&handle).cloned()
}

impl Program {
    fn code(&self, handle: Handle) -> Option<&[u8]> {
        let build = || {
            let source = lock(&self.source);
            source.options.as_ref()?;
            let expressions = source.expressions.iter();
            let symbols: Vec<_> = expressions.filter_map(|it| symbol(handle, it)).collect();
            let arch = with_session(|session| Ok(session.arch.clone()));
            let built = source.build(&arch, &symbols).inspect_err(|error| {
                let message = format!(
                    "hiprtc's program {:?} stays unchecked: {error:#}",
                    source.name
                );
                with_session(|session| {
                    session.reporter.warn(&message);
                    Ok(())
                });
            });
            built.ok()
        };
        self.code.get_or_init(build).as_deref()
    }
}

/// What hiprtc tells the program that an expression's symbol is.
fn symbol(program: Handle, expression: &str) -> Option<String> {
    let expression = std::ffi::CString::new(expression).ok()?;
    let mut symbol = std::ptr::null();
    // SAFETY: the program has been compiled, and the result is a C string that it owns.
    unsafe {
        let status = real::hiprtcGetLoweredName(program, expression.as_ptr(), &mut symbol);
        (status == SUCCESS).then(|| string(symbol))
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: passed on from the caller.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_string_lossy().into_owned()
}

/// # Safety
/// `texts` points to `count` C strings.
unsafe fn strings(texts: *const *const c_char, count: i32) -> Vec<String> {
    // SAFETY: passed on from the caller.
    let at = |index| unsafe { string(*texts.offset(index)) };
    (0..count as isize).map(at).collect()
}
