//! The compiler's division and square root sequences are exact over the whole exponent range.

use hipsan_machine::Arch;

use crate::support::{Kernel, Random};

const PAIRS: usize = 1 << 16;

/// Floats of any exponent, with extra weight on both ends and on short fractions, which make ties.
fn awkward(random: &mut Random, exponent_bits: u32, fraction_bits: u32) -> u64 {
    let top = (1 << exponent_bits) - 1;
    let (any, near) = (random.next() & top, random.next() % 60);
    let exponent = random.pick(&[
        any,
        any,
        0,
        near,
        top - near,
        top - near % 4,
        top / 2 + near,
    ]);
    let any = random.next() >> (64 - fraction_bits);
    let fraction = random.pick(&[
        any,
        any,
        any,
        0,
        any & 7,
        any & (7 << (fraction_bits - 3)),
        (1 << fraction_bits) - 1,
    ]);
    ((random.next() & 1) << exponent_bits | exponent) << fraction_bits | fraction
}

macro_rules! exact {
    ($test:ident, $float:ty, $c_type:literal, $exponent_bits:literal) => {
        #[test]
        fn $test() {
            let source = format!(
                "KERNEL k(u64 *words) {{
                     {0} *a = ({0} *)(words + 2 * (BLOCK * 256 + THREAD)), *b = ({0} *)((u64 *)a + 1);
                     *a /= *b;
                     *b = __builtin_elementwise_sqrt(*b);
                 }}",
                $c_type
            );
            let mut random = Random(1);
            let bits: Vec<u64> = (0..2 * PAIRS).map(|_| awkward(&mut random, $exponent_bits, <$float>::MANTISSA_DIGITS - 1)).collect();
            let words: Vec<u32> = bits.iter().flat_map(|&value| [value as u32, (value >> 32) as u32]).collect();
            for arch in Arch::DISTINCT {
                let results = Kernel::compile(arch, "-O2", &source).transform(PAIRS as u32 / 256, 256, &words);
                for (before, after) in words.chunks(4).zip(results.chunks(4)) {
                    let float = |words: &[u32]| <$float>::from_bits((u64::from(words[0]) | u64::from(words[1]) << 32) as _);
                    let same = |a: $float, b: $float| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
                    let [a, b, quotient, root] = [before, &before[2..], after, &after[2..]].map(float);
                    assert!(same(quotient, a / b), "{arch}: {a:e} / {b:e} gave {quotient:e}, not {:e}", a / b);
                    assert!(same(root, b.sqrt()), "{arch}: the root of {b:e} gave {root:e}");
                }
            }
        }
    };
}

exact!(single_precision, f32, "float", 8);
exact!(double_precision, f64, "double", 11);
