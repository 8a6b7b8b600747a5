//! Platforms with different settings, side by side.

use hipsan_abi::gpus::Arch;

use super::*;
use crate::settings::Settings;

const ARCH: &str = "HIPSAN_EMULATOR_ARCH";
const GPU_GROUP_POOL: u64 = GPU << 8 | 4;

fn visited(iterate: impl FnOnce(Visitor, &mut Handles) -> Status) -> Vec<u64> {
    extern "C" fn note(handle: u64, found: &mut Handles) -> Status {
        *found.iter_mut().find(|it| **it == 0).unwrap() = handle;
        Status::SUCCESS
    }
    let mut found = Handles::default();
    assert_eq!(iterate(note, &mut found), Status::SUCCESS);
    found.into_iter().filter(|&it| it != 0).collect()
}

fn target_ids() -> String {
    let id = |isa| {
        let mut name = [0; 64];
        assert_eq!(hsa_isa_get_info_alt(isa, 1, &mut name), Status::SUCCESS);
        let name = CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
        name.strip_prefix("amdgcn-amd-amdhsa--").unwrap().to_owned()
    };
    let isas = visited(|visitor, found| hsa_agent_iterate_isas(GPU, visitor, found));
    Vec::from_iter(isas.into_iter().map(id)).join(" ")
}

#[test]
fn a_gpu_describes_itself_by_its_row() {
    for (name, ids, lanes, lds) in [
        ("gfx90a", "gfx90a:sramecc+:xnack-", 64, 64),
        (
            "gfx950",
            "gfx950:sramecc+:xnack- gfx9-4-generic:sramecc+:xnack-",
            64,
            160,
        ),
        ("gfx1153", "gfx1153 gfx11-generic", 32, 64),
        ("gfx12-generic", "gfx1201 gfx12-generic", 32, 64),
    ] {
        start(&[(ARCH, name)]);
        assert_eq!(target_ids(), ids);
        assert_eq!(result_of(|it| hsa_agent_get_info(GPU, 6, it)), lanes);
        assert_eq!(
            result_of(|it| hsa_amd_memory_pool_get_info(GPU_GROUP_POOL, 2, it)),
            lds << 10
        );
    }
}

#[test]
fn the_first_choice_from_the_offer_stands() {
    let starter = start(&[(ARCH, "gfx90a"), ("HSA_XNACK", "1")]);
    assert_eq!(
        starter.offer(),
        "gfx90a:sramecc+:xnack+ gfx90a:sramecc-:xnack+"
    );
    starter.start(1);
    starter.start(0);
    assert_eq!(target_ids(), "gfx90a:sramecc-:xnack+");
    let offer = Vec::from_iter(start(&[]).offer().split([' ', ':']));
    assert!(Arch::ALL.iter().all(|arch| offer.contains(&arch.name())));
}

#[test]
fn platforms_share_nothing() {
    let first = start(&[(ARCH, "gfx1100"), ("HIPSAN_EMULATOR_GPUS", "3")]);
    let agents = || visited(|visitor, found| hsa_iterate_agents(visitor, found)).len();
    let available = || result_of(|it| hsa_agent_get_info(GPU, 0xa015, it));
    let lanes = |word| {
        let kernel = load("*word = __builtin_amdgcn_wavefrontsize();");
        wait_for(Queue::new().launch(kernel, word), 0);
        read(word)
    };
    let (all, word) = (available(), allocate(1 << 20));

    start(&[("HIPSAN_EMULATOR_LAYOUT", "packed")]);
    assert_eq!((agents(), available()), (2, all));
    assert_eq!(hsa_amd_memory_pool_free(word), Status::INVALID_ALLOCATION);
    let neighbours = [allocate(8), allocate(8)];
    assert_eq!(
        (neighbours[1] - neighbours[0], lanes(neighbours[0])),
        (4096, 64)
    );

    ENTERED.set(Some(first));
    assert_eq!(
        (agents(), available(), lanes(word)),
        (4, all - (1 << 20), 32)
    );
}

#[test]
fn a_time_limit_ends_a_kernel_and_statistics_count_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    start(&[
        ("HIPSAN_EMULATOR_TIMEOUT", "0"),
        ("HIPSAN_EMULATOR_STATS", path),
    ]);
    let queue = Queue::new();
    queue.launch(
        load("for (;;) ++*(volatile unsigned long *)word;"),
        allocate(8),
    );
    wait_for(queue.error, 0x1000);
    let line = std::fs::read_to_string(path).unwrap();
    assert!(line.starts_with(r#"{"kernel":"k","launches":1,"#), "{line}");
}

#[test]
fn a_wrong_setting_is_named() {
    for (variable, value, start) in [
        (ARCH, "gfx906", "cannot emulate `gfx906`; the emulator has"),
        ("HIPSAN_EMULATOR_GPUS", "17", "cannot emulate `17` GPUs"),
        ("HIPSAN_EMULATOR_TIMEOUT", "-1", "`-1` is not a time limit"),
        ("HIPSAN_EMULATOR_CLOCK", "x", "`x` is not a clock"),
        ("HIPSAN_EMULATOR_LAYOUT", "x", "HIPSAN_EMULATOR_LAYOUT: `x`"),
    ] {
        let error = Settings::read(|name| (name == variable).then(|| value.into())).err();
        assert!(error.unwrap().starts_with(start), "{variable}");
    }
}
