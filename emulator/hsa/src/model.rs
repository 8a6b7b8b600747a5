//! Which model of GPU this process has: what the environment fixes, and the rest by its own choice.

use std::fmt;
use std::sync::{LazyLock, OnceLock};

use hipsan_abi::models::Table;
use hipsan_abi::stop::Array;
use hipsan_machine::Arch;

use crate::device::setting;
use crate::failure;

/// The first is the default.
const PREFERRED: [Arch; Arch::ALL.len()] = Arch::ALL;

#[derive(Clone, Copy)]
pub(crate) struct Model {
    pub(crate) arch: Arch,
    pub(crate) has_xnack: bool,
    /// It changes nothing but the code objects that HIP accepts.
    has_ecc: bool,
}

static OFFER: LazyLock<Vec<Model>> = LazyLock::new(|| {
    let archs = setting("HIPSAN_EMULATOR_ARCH").map_or(PREFERRED.into(), |name| {
        vec![
            name.parse()
                .unwrap_or_else(|error| failure::give_up(&error)),
        ]
    });
    let xnack = setting("HSA_XNACK").map(|value| value == "1");
    let mut models = Vec::new();
    for arch in archs {
        for (has_xnack, has_ecc) in [(false, true), (true, true), (false, false), (true, false)] {
            let exists = match !arch.features().has_xnack_and_ecc {
                true => !has_xnack && !has_ecc,
                false => xnack.is_none_or(|wanted| wanted == has_xnack),
            };
            models.extend(exists.then_some(Model {
                arch,
                has_xnack,
                has_ecc,
            }));
        }
    }
    models
});

static CHOSEN: OnceLock<Model> = OnceLock::new();

impl Model {
    /// The first call ends the choice.
    pub(crate) fn current() -> Self {
        *CHOSEN.get_or_init(|| OFFER[0])
    }
}

/// Its target id.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.arch.fmt(f)?;
        if !self.arch.features().has_xnack_and_ecc {
            return Ok(());
        }
        let [ecc, xnack] =
            [self.has_ecc, self.has_xnack].map(|is_on| if is_on { '+' } else { '-' });
        write!(f, ":sramecc{ecc}:xnack{xnack}")
    }
}

pub(crate) fn extension() -> Table {
    extern "C" fn offer() -> Array {
        static IDS: LazyLock<String> =
            LazyLock::new(|| Vec::from_iter(OFFER.iter().map(Model::to_string)).join(" "));
        Array::of(IDS.as_bytes())
    }
    extern "C" fn choose(position: usize) {
        if let Some(&model) = OFFER.get(position) {
            CHOSEN.get_or_init(|| model);
        }
    }
    Table {
        offer: Some(offer),
        choose: Some(choose),
        listen: Some(failure::listen_for_inability),
    }
}
