//! What the base cache says of an object.

use hipsan_abi::table::CacheEntry;

#[test]
fn only_whole_elements_count_and_never_a_negative_index() {
    let counts = |size| CacheEntry::new(4096, size).counts;
    assert_eq!(counts(3), [0, 0]);
    assert_eq!(counts(23), [5, 2]);
    assert_eq!(counts((1 << 33) - 1), [(1 << 31) - 1, (1 << 30) - 1]);
    assert_eq!(counts(1 << 34), [1 << 31, 1 << 31]);
    assert_eq!(counts(1 << 40), [1 << 31, 1 << 31]);
}
