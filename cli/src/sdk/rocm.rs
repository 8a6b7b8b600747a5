//! AMD's HIP headers, runtime and device libraries: an installed ROCm, else packages in the cache.

use std::path::{self, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use super::conda::{self, Dependencies};
use super::{LLVM_VERSION, Piece, bitcode, debian, math};
use crate::arch::Arch;
use crate::console::say;
use crate::{cache, process};

const HEADER: &str = "include/hip/hip_runtime.h";
const RUNTIME_LIBRARY: &str = "libamdhip64.so";
const CACHED_BITCODE: &str = "lib/amdgcn/bitcode";
const ISA_LIBRARY_PREFIX: &str = "oclc_isa_version_";

const RUNTIME: Piece = Piece {
    what: "the HIP runtime",
    folder: "hip-runtime-6.3.3",
    witness: "lib/libamdhip64.so",
    fetch: |into| conda::create(into, &["hip-runtime-amd=6.3.3"], Dependencies::Install),
};

const DEVICE_LIBRARIES: Piece = Piece {
    what: "AMD's device libraries",
    folder: "device-libs-6.4.3",
    witness: "lib/amdgcn/bitcode/ockl.bc",
    fetch: |into| conda::create(into, &["rocm-device-libs=6.4.3"], Dependencies::Skip),
};

const HEADERS: Piece = Piece {
    what: "the HIP headers",
    folder: "hip-headers",
    witness: "usr/include/hip/hip_runtime.h",
    fetch: fetch_headers,
};

#[derive(Debug)]
pub(crate) struct Rocm {
    /// Holds `include/hip` and the version file that clang reads.
    pub(crate) root: PathBuf,
    /// Holds `libamdhip64.so`.
    pub(crate) lib: PathBuf,
    /// Holds `ockl.bc` and its siblings.
    pub(crate) bitcode: PathBuf,
    /// Why those are not ROCm's own.
    pub(crate) why_other_bitcode: Option<String>,
}

impl Rocm {
    pub(crate) fn find() -> Result<Self> {
        Self::with(None, None)
    }

    /// Takes what the flags `--rocm-path` and `--rocm-device-lib-path` name.
    pub(crate) fn with(root: Option<&Path>, bitcode: Option<&Path>) -> Result<Self> {
        let mut rocm = match root {
            Some(root) => Self::named("--rocm-path", root)?,
            None => Self::installed()?.map_or_else(Self::cached, Ok)?,
        };
        if let Some(bitcode) = bitcode {
            rocm.bitcode = bitcode.to_owned();
        } else if let Some(problem) = rocm.problem_with_bitcode() {
            let remedy = match root {
                Some(root) => format!("ROCM_PATH={} hipsan setup", root.display()),
                None => "hipsan setup".into(),
            };
            let standby = DEVICE_LIBRARIES.find(&remedy);
            let standby = standby.with_context(|| format!("{problem}, so others must stand in"))?;
            rocm.bitcode = standby.path().join(CACHED_BITCODE);
            rocm.why_other_bitcode = Some(problem);
        }
        Ok(rocm)
    }

    /// Holds HIP's and HSA's libraries.
    pub(crate) fn library_folder() -> Result<PathBuf> {
        Ok(Self::installed()?.map_or_else(Self::cached, Ok)?.lib)
    }

    /// The same, unless ROCm is installed or nothing has been fetched.
    pub(crate) fn fetched_library_folder() -> Option<PathBuf> {
        let is_installed = Self::installed().ok()?.is_some();
        let base = || Some(RUNTIME.find("hipsan setup").ok()?.path().join("lib"));
        let folder = Self::math_library_folder().or_else(base)?;
        (!is_installed).then_some(folder)
    }

    /// Holds the fetched math libraries with their HIP, and nothing that a system's programs would mind.
    pub(crate) fn math_library_folder() -> Option<PathBuf> {
        Some(Self::with_math()?.lib)
    }

    /// The ROCm that came with the math libraries, once those are fetched.
    fn with_math() -> Option<Self> {
        Self::at(&math::PIECE.find(math::REMEDY).ok()?.path().join("usr")).ok()
    }

    fn cached() -> Result<Self> {
        if let Some(rocm) = Self::with_math() {
            return Ok(rocm);
        }
        let find = |piece: Piece| piece.find("hipsan setup");
        Ok(Self {
            lib: find(RUNTIME)?.path().join("lib"),
            bitcode: find(DEVICE_LIBRARIES)?.path().join(CACHED_BITCODE),
            root: find(HEADERS)?.path().join("usr"),
            why_other_bitcode: None,
        })
    }

    fn problem_with_bitcode(&self) -> Option<String> {
        let version = bitcode::llvm_version(&self.bitcode.join("ockl.bc"))?;
        (version > LLVM_VERSION).then(|| {
            let folder = self.bitcode.display();
            format!(
                "the device libraries in {folder} are from LLVM {version}, too new for clang {}",
                LLVM_VERSION
            )
        })
    }

    /// Fetches what `find` lacks.
    pub(crate) fn set_up() -> Result<Self> {
        match Self::installed()? {
            None if Self::with_math().is_some() => {}
            None => [RUNTIME, DEVICE_LIBRARIES, HEADERS]
                .iter()
                .try_for_each(Piece::install)?,
            Some(rocm) if rocm.problem_with_bitcode().is_some() => DEVICE_LIBRARIES.install()?,
            Some(_) => {}
        }
        Self::find()
    }

    /// The same, with the math libraries. They are built for one release of HIP, so an installed
    /// ROCm must bring its own.
    pub(crate) fn set_up_with_math(clang: &Path, llvm_library: &Path) -> Result<Self> {
        match Self::installed()? {
            None => math::install(clang, llvm_library)?,
            Some(rocm) => drop(rocm.rocblas()?),
        }
        Self::set_up()
    }

    /// A ROCm that the user named must be whole. One that is merely on `PATH`, as after
    /// `module load`, or in `/opt` need not be, and `ROCM_PATH=none` passes those over.
    fn installed() -> Result<Option<Self>> {
        if env::var_os("ROCM_PATH").is_some_and(|value| value == "none") {
            return Ok(None);
        }
        if let Some(root) = cache::folder_from_env("ROCM_PATH") {
            return Self::named("ROCM_PATH", &root).map(Some);
        }
        let hipconfig =
            process::which("hipconfig".as_ref()).and_then(|path| path.canonicalize().ok());
        let on_path = hipconfig
            .as_deref()
            .and_then(|path| path.parent()?.parent());
        let mut roots = on_path.into_iter().chain([Path::new("/opt/rocm")]);
        Ok(roots.find_map(|root| Self::at(root).ok()))
    }

    /// The ROCm that the user gave with this variable or flag.
    fn named(setting: &str, root: &Path) -> Result<Self> {
        Self::at(&path::absolute(root)?).with_context(|| {
            let root = root.display();
            format!("cannot use {setting}={root} (correct it, or drop it and run `hipsan setup`)")
        })
    }

    fn at(root: &Path) -> Result<Self> {
        ensure!(root.join(HEADER).is_file(), "it has no {HEADER}");
        let lib = ["lib", "lib64", "lib/x86_64-linux-gnu"]
            .map(|folder| root.join(folder))
            .into_iter()
            .find(|folder| folder.join(RUNTIME_LIBRARY).is_file())
            .with_context(|| format!("it has no lib/{RUNTIME_LIBRARY}"))?;
        // Newer releases keep them in the resource folder of ROCm's own clang, or of Debian's.
        let clangs = ["lib/llvm/lib/clang", "lib/llvm-22/lib/clang"]
            .into_iter()
            .filter_map(|folder| fs::read_dir(root.join(folder)).ok())
            .flatten()
            .flatten();
        let bitcode = [root.to_owned(), root.join("lib"), root.join("lib/llvm")]
            .into_iter()
            .chain(clangs.flat_map(|version| [version.path().join("lib"), version.path()]))
            .map(|folder| folder.join("amdgcn/bitcode"))
            .find(|folder| folder.join("ockl.bc").is_file())
            .context("it has no amdgcn/bitcode/ockl.bc")?;
        Ok(Self {
            root: root.to_owned(),
            lib,
            bitcode,
            why_other_bitcode: None,
        })
    }

    /// The release of HIP's headers, such as `6.4.43484`.
    pub(crate) fn version(&self) -> Result<String> {
        let path = self.include().join("hip/hip_version.h");
        let header =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let part = |name: &str| {
            let definition = format!("#define HIP_VERSION_{name} ");
            let number = header
                .lines()
                .find_map(|line| line.strip_prefix(&definition));
            number
                .map(str::trim)
                .with_context(|| format!("{} has no HIP_VERSION_{name}", path.display()))
        };
        Ok([part("MAJOR")?, part("MINOR")?, part("PATCH")?].join("."))
    }

    pub(crate) fn include(&self) -> PathBuf {
        self.root.join("include")
    }

    pub(crate) fn runtime(&self) -> PathBuf {
        self.lib.join(RUNTIME_LIBRARY)
    }

    /// It stands for all the math libraries.
    pub(crate) fn rocblas(&self) -> Result<PathBuf> {
        let library = self.lib.join("librocblas.so");
        if library.is_file() {
            return Ok(library);
        }
        match Self::installed()? {
            None => bail!("they have not been fetched; run `{}`", math::REMEDY),
            Some(_) => bail!(
                "the ROCm in {} has no rocBLAS; install it, or set ROCM_PATH=none and run `{}`",
                self.root.display(),
                math::REMEDY
            ),
        }
    }

    /// Those that clang links into HIP code for `arch` by default.
    pub(crate) fn device_libraries(&self, arch: &Arch) -> Vec<PathBuf> {
        let isa = ISA_LIBRARY_PREFIX.to_owned() + arch.processor().trim_start_matches("gfx");
        let lanes = match arch.wavefront_size() {
            64 => "oclc_wavefrontsize64_on",
            _ => "oclc_wavefrontsize64_off",
        };
        #[rustfmt::skip]
        let names = [
            "ocml", "ockl", "oclc_daz_opt_off", "oclc_unsafe_math_off", "oclc_finite_only_off",
            "oclc_correctly_rounded_sqrt_on", lanes, &isa, "oclc_abi_version_600",
        ];
        // Later releases have dropped some of the switches.
        let files = names.map(|name| self.bitcode.join(name).with_added_extension("bc"));
        files.into_iter().filter(|file| file.is_file()).collect()
    }

    /// Fails unless the device libraries serve `arch`.
    pub(crate) fn require(&self, arch: &Arch) -> Result<()> {
        let files = fs::read_dir(&self.bitcode)
            .with_context(|| format!("cannot read {}", self.bitcode.display()))?;
        let mut known: Vec<_> = files
            .filter_map(|file| {
                let name = file.ok()?.file_name().into_string().ok()?;
                Some(format!(
                    "gfx{}",
                    name.strip_prefix(ISA_LIBRARY_PREFIX)?.strip_suffix(".bc")?
                ))
            })
            .collect();
        if arch.is_spirv() || known.iter().any(|name| name == arch.processor()) {
            return Ok(());
        }
        known.retain(|name| !name.ends_with("generic"));
        known.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        bail!(
            "unknown architecture `{arch}`; choose from {}",
            known.join(", ")
        )
    }
}

/// The HIP runtime in the cache is 6.3, so the headers must be no newer than 6.x. Forky's are
/// closest but will move on; trixie's are frozen at 5.7.
fn fetch_headers(into: &Path) -> Result<()> {
    const HIP: &str = "libamdhip64-dev";
    let packages = [
        HIP,
        "libhsa-runtime-dev",
        "librocprim-dev",
        "libhipcub-dev",
        "librocthrust-dev",
    ];
    let from_forky = || {
        let forky = debian::Release::open("forky")?;
        let version = forky.version_of(HIP)?;
        ensure!(
            version.starts_with("6."),
            "forky has moved on to HIP {version}"
        );
        forky.unpack(&packages, into)
    };
    from_forky().or_else(|error| {
        say!("falling back to older headers: {error:#}");
        if into.exists() {
            fs::remove_dir_all(into)?;
        }
        debian::Release::open("trixie")?.unpack(&packages, into)
    })
}
