//! Kernels that hiprtc compiles at run time.
//!
//! hiprtc's compiler cannot load the plugin. So it compiles each program as usual, and answers for
//! errors, logs and names. When the program asks for the code, it gets that of a second, checked
//! build by `hipsan cc`. If that build fails, it gets hiprtc's, which has line tables
//! for the emulator's reports.

use std::ffi::CString;
use std::sync::Arc;

use super::real::{self, LIBRARIES};
use super::rtc_build::build;
use crate::interpose::{In, Out, Text, interpose};
use crate::process::{with_registry, with_session};
use crate::registry::amd::programs::{Program, Source};
use crate::vendor::{SUCCESS, Status, on_success};

/// `hiprtcProgram`
type Handle = u64;

interpose! {
    from LIBRARIES, giving Status;

    #[allow(unsafe_code, reason = "reads the program's arrays")]
    fn [hiprtcCreateProgram](
        program: Out<Handle>, text: Text, name: Text, count: i32, headers: In<Text>, header_names: In<Text>,
    ) |call| on_success(call(), || {
        // SAFETY: hiprtc has just read this many of each.
        let [names, headers] = unsafe { [strings(header_names, count), strings(headers, count)] };
        let source = Arc::new(Source {
            name: name.read().unwrap_or_default(),
            text: text.read().unwrap_or_default(),
            headers: names.into_iter().zip(headers).collect(),
            ..Source::default()
        });
        let handle = program.get();
        with_registry(|it| it.amd.programs.insert(handle, Program { source, code: None }));
    });

    fn [hiprtcAddNameExpression](program: Handle, expression: Text) |call| on_success(call(), || {
        let expression = expression.read().unwrap_or_default();
        with_program(program, |it| Arc::make_mut(&mut it.source).expressions.push(expression));
    });

    #[allow(unsafe_code, reason = "reads the program's array")]
    fn [hiprtcCompileProgram](program: Handle, count: i32, options: In<Text>) |call, real| {
        let Ok(length) = usize::try_from(count) else {
            return call();
        };
        // SAFETY: the program says that there are this many. Its own `-g` comes later, and wins.
        let status = unsafe {
            let all = [vec![Text::from(c"-gline-tables-only")], options.read_all(length)].concat();
            real(program, all.len() as i32, In::array(&all))
        };
        // SAFETY: as above.
        let options = (status == SUCCESS).then(|| unsafe { strings(options, count) });
        with_program(program, |it| (Arc::make_mut(&mut it.source).options, it.code) = (options, None));
        status
    };

    fn [hiprtcGetCodeSize](program: Handle, size: Out<usize>) |call| on_success(call(), || {
        if let Some(code) = checked_code(program) {
            size.set(code.len());
        }
    });

    #[allow(unsafe_code, reason = "fills the program's buffer")]
    fn [hiprtcGetCode](program: Handle, to: *mut u8) |call| {
        let Some(code) = (!to.is_null()).then(|| checked_code(program)).flatten() else {
            return call();
        };
        // SAFETY: the buffer has the size that `hiprtcGetCodeSize` gave.
        unsafe { to.copy_from_nonoverlapping(code.as_ptr(), code.len()) };
        SUCCESS
    };

    fn [hiprtcDestroyProgram](program: Out<Handle>) |call| {
        let handle = program.get();
        with_registry(|it| it.amd.programs.remove(&handle));
        call()
    };
}

fn with_program<T>(handle: Handle, work: impl FnOnce(&mut Program) -> T) -> Option<T> {
    with_registry(|it| it.amd.programs.get_mut(&handle).map(work))
}

/// The build takes seconds, and holds no lock. Threads that ask together all get the first result.
fn checked_code(handle: Handle) -> Option<Arc<[u8]>> {
    let (source, code) = with_program(handle, |it| (it.source.clone(), it.code.clone()))?;
    if let Some(code) = code {
        return code;
    }
    source.options.as_ref()?;
    let expressions = source.expressions.iter();
    let symbols = Vec::from_iter(expressions.filter_map(|it| symbol(handle, it)));
    let arch = with_registry(|it| it.amd.arch.clone());
    let built = build(&source, &arch, &symbols);
    with_session(|session| {
        if let Err(error) = &built {
            let name = &source.name;
            let message = format!("hiprtc's program {name:?} is not built with checks: {error:#}");
            session.reporter.warn(&message);
        }
        Ok(())
    });
    let built = built.ok().map(Arc::from);
    with_program(handle, |it| it.code.get_or_insert(built).clone())?
}

/// What hiprtc tells the program that an expression's symbol is.
#[allow(unsafe_code, reason = "calls hiprtc")]
fn symbol(program: Handle, expression: &str) -> Option<String> {
    let expression = CString::new(expression).ok()?;
    let mut symbol = std::ptr::null();
    // SAFETY: the program has been compiled, and the result is a C string that it owns.
    unsafe {
        let status = real::hiprtcGetLoweredName(program, expression.as_ptr(), &mut symbol);
        (status == SUCCESS).then(|| Text::new(symbol).read())?
    }
}

/// # Safety
/// The array has `count` elements.
#[allow(unsafe_code, reason = "reads the program's array")]
unsafe fn strings(texts: In<Text>, count: i32) -> Vec<String> {
    // SAFETY: passed on from the caller.
    let texts = unsafe { texts.read_all(count.try_into().unwrap_or(0)) };
    texts
        .iter()
        .map(|it| it.read().unwrap_or_default())
        .collect()
}
