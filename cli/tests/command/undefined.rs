//! How flags and suppressions govern `-fsanitize=undefined`. The programs in `tests` cover each check.

use crate::support::Scratch;

const PROGRAM: &str = r#"
#include <hip/hip_runtime.h>
__device__ int shifted(int a) { return 1 << a; }
__device__ __attribute__((no_sanitize("signed-integer-overflow"))) int hash(int a) { return a * 50000; }
[[clang::no_sanitize("integer")]] __device__ int mix(int a) { return a * 50000; }
[[clang::no_sanitize("unsigned-integer-overflow")]] __device__ int product(int a) { return a * 40000; }
__global__ void compute(int a, int* out) { *out = product(a) ^ shifted(a) ^ hash(a) ^ mix(a); }
int main(int count, char**) {
  int* out;
  (void)hipMalloc(&out, sizeof(int));
  compute<<<1, 1>>>(65536, out);
  volatile int on_host = count + 0x7fffffff;
  return hipDeviceSynchronize();
}
"#;
const PRODUCT: &str = "65536 * 40000 does not fit in int";
const SHIFT: &str = "1 is shifted by 65536";
const ON_HOST: &str = "runtime error: signed integer overflow: 1 + 2147483647";

fn with_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("app.hip", PROGRAM);
    scratch
}

#[test]
fn both_sides_are_checked_and_suppressions_apply() {
    let scratch = with_program();
    scratch
        .shell("hipsan cc -fsanitize=undefined app.hip -o app; hipsan run ./app")
        .exits(1)
        .says(PRODUCT)
        .says(SHIFT)
        .says(ON_HOST)
        .never_says("50000 does not");
    scratch.write("known", "undefined-behavior:product");
    scratch
        .hipsan("run --suppressions known ./app")
        .exits(1)
        .never_says(PRODUCT)
        .says(SHIFT);
}

#[test]
fn flags_take_checks_away_from_the_device() {
    let scratch = with_program();
    let run = |flags| {
        scratch.shell(&format!(
            "hipsan cc {flags} app.hip -o app; hipsan run ./app"
        ))
    };
    scratch.write("ignored", "fun:*product*\n");
    run("-fsanitize=undefined -fno-sanitize=shift -fsanitize-ignorelist=ignored")
        .succeeds()
        .says(ON_HOST);
    run("-Xarch_host -fsanitize=undefined")
        .succeeds()
        .says(ON_HOST);
}
