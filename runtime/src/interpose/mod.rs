//! Stands in front of the vendor's functions, and calls the vendor's own definitions of them.
//!
//! Whoever uses [`imports!`] or [`interpose!`] promises that each signature is that of the vendor's
//! header. A pointer that is only passed on is written as an integer, which the C ABI treats alike.

mod pointers;

use std::ffi::CStr;

pub(crate) use self::pointers::{In, Out, Text};
use crate::os::exit::fail_now;
use crate::os::loader::NextDefinition;

pub(crate) const fn named(name: &'static str) -> NextDefinition {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => NextDefinition::new(name),
        Err(_) => panic!("a function's name has no zero byte in it"),
    }
}

pub(crate) fn address_of(function: &NextDefinition, libraries: &[&CStr]) -> usize {
    function.find(libraries).unwrap_or_else(|| {
        let name = function.name.to_string_lossy();
        fail_now(&format!("the GPU's runtime library does not define {name}"))
    })
}

/// Defines, for each C signature, an `unsafe fn` of the same name that calls the vendor's function.
macro_rules! imports {
    (from $libraries:expr; $(fn $name:ident($($argument:ident: $ty:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "the vendor chose them")]
        #[allow(unsafe_code, reason = "calls C")]
        pub(crate) unsafe fn $name($($argument: $ty),*) $(-> $result)? {
            type Signature = unsafe extern "C" fn($($ty),*) $(-> $result)?;
            static NEXT: $crate::os::loader::NextDefinition =
                $crate::interpose::named(concat!(stringify!($name), "\0"));
            let address = $crate::interpose::address_of(&NEXT, $libraries);
            // SAFETY: the signature is that of the vendor's header. The caller vouches for the rest.
            unsafe { std::mem::transmute::<usize, Signature>(address)($($argument),*) }
        }
    )*};
}
pub(crate) use imports;

/// Exports functions in the vendor's place. Those in one pair of brackets share a signature and a body.
///
/// ```ignore
/// interpose! {
///     from LIBRARIES, giving Status;
///
///     fn [hipFree, hipHostFree](address: u64) |call| allocator::free::<Hip>(address, call);
/// }
/// ```
///
/// The body is safe code, in which `call()` makes the program's call as it was. With `|call, real|`
/// it also gets the vendor's function, which takes other arguments and is `unsafe`. `CALLED` is the name.
macro_rules! interpose {
    (from $libraries:expr, giving $result:ty; $(
        $(#[$attribute:meta])*
        fn $names:tt $parameters:tt |$call:pat_param $(, $real:ident)?| $body:expr;
    )*) => {$(
        $crate::interpose::interpose!(
            @each $names ($libraries, $result, $parameters, [$($attribute)*], $call, [$($real)?], $body)
        );
    )*};
    (@each [$($name:ident),+ $(,)?] $rest:tt) => {
        $($crate::interpose::interpose!(@one $name $rest);)+
    };
    (@one $name:ident (
        $libraries:expr, $result:ty, ($($argument:ident: $ty:ty),* $(,)?), [$($attribute:meta)*],
        $call:pat_param, [$($real:ident)?], $body:expr
    )) => {
        const _: () = {
            #[allow(dead_code, reason = "few bodies need it")]
            const CALLED: &str = stringify!($name);
            struct Real;
            impl Real {
                $crate::interpose::imports! {
                    from $libraries;
                    fn $name($($argument: $ty),*) -> $result;
                }
            }

            $(#[$attribute])*
            #[allow(clippy::too_many_arguments, reason = "the vendor chose them")]
            fn body($($argument: $ty),*) -> $result {
                #[allow(unsafe_code, reason = "calls C")]
                // SAFETY: these are the program's own arguments.
                let call = || unsafe { Real::$name($($argument),*) };
                // With one type for all calls, the code that they are given to is compiled only once.
                let $call = &call as &dyn Fn() -> _;
                $(let $real = Real::$name;)?
                $body
            }

            #[allow(unsafe_code, reason = "is called from C")]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $ty),*) -> $result {
                body($($argument),*)
            }
        };
    };
}
pub(crate) use interpose;
