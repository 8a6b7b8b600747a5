//! Downloads packages of another Debian release and unpacks them, without root and without
//! touching the system's apt state.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::console::say;
use crate::process::{capture, joined, temporary_folder};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The package list of one release or several, in a private apt state.
pub(super) struct Release {
    state: TempDir,
}

impl Release {
    /// Reads the list from the mirror that the system's apt uses.
    pub(super) fn open(name: &str) -> Result<Self> {
        Self::open_all(&[name])
    }

    pub(super) fn open_all(names: &[&str]) -> Result<Self> {
        Self::read(["deb", "Packages"], names)
    }

    pub(super) fn open_sources(name: &str) -> Result<Self> {
        Self::read(["deb-src", "Sources"], &[name])
    }

    fn read([kind, list]: [&str; 2], names: &[&str]) -> Result<Self> {
        let state = temporary_folder()?;
        for folder in ["lists/partial", "cache/archives/partial", "empty"] {
            fs::create_dir_all(state.path().join(folder))?;
        }
        fs::write(state.path().join("status"), "")?;
        let mirror = mirror()?;
        let source =
            |name| format!("{kind} [signed-by={KEYRING} target={list}] {mirror} {name} main\n");
        let sources: String = names.iter().map(source).collect();
        fs::write(state.path().join("sources.list"), sources)?;
        let release = Self { state };
        say!("reading the package list of Debian {}", names.join(", "));
        capture(release.apt("apt-get").args(["update", "--error-on=any"]))?;
        Ok(release)
    }

    pub(super) fn version_of(&self, package: &str) -> Result<String> {
        let record = capture(
            self.apt("apt-cache")
                .args(["show", "--no-all-versions", package]),
        )?;
        let version = record
            .lines()
            .find_map(|line| line.strip_prefix("Version: "));
        Ok(version
            .with_context(|| format!("there is no package {package}"))?
            .to_owned())
    }

    /// `PACKAGE=VERSION`, for the newest version that starts with `series`.
    pub(super) fn newest(&self, package: &str, series: &str) -> Result<String> {
        let records = capture(self.apt("apt-cache").args(["show", package]))?;
        // apt lists the newest first.
        let mut versions = records
            .lines()
            .filter_map(|line| line.strip_prefix("Version: "));
        let version = versions
            .find(|version| version.starts_with(series))
            .with_context(|| format!("Debian no longer has {package} {series}*"))?;
        Ok(format!("{package}={version}"))
    }

    /// The names of the packages that this one depends on.
    pub(super) fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let record = capture(self.apt("apt-cache").args(["show", package]))?;
        let list = record
            .lines()
            .find_map(|line| line.strip_prefix("Depends: "));
        let entries = list.unwrap_or_default().split(',');
        Ok(entries
            .filter_map(|entry| Some(entry.split_whitespace().next()?.to_owned()))
            .collect())
    }

    pub(super) fn unpack(&self, packages: &[impl AsRef<str>], into: &Path) -> Result<()> {
        let packages: Vec<_> = packages.iter().map(AsRef::as_ref).collect();
        let names = packages
            .iter()
            .filter_map(|package| package.split('=').next());
        say!("downloading {}", Vec::from_iter(names).join(" "));
        // They can be too large for the temporary folder.
        fs::create_dir_all(into)?;
        let downloads = tempfile::tempdir_in(into)?;
        capture(
            self.apt("apt-get")
                .arg("download")
                .args(packages)
                .current_dir(&downloads),
        )?;
        for package in fs::read_dir(&downloads)? {
            capture(
                Command::new("dpkg-deb")
                    .arg("--extract")
                    .arg(package?.path())
                    .arg(into),
            )?;
        }
        Ok(())
    }

    /// These folders of a package's upstream source.
    pub(super) fn unpack_source(&self, package: &str, folders: &[&str], into: &Path) -> Result<()> {
        say!("downloading the source of {package}");
        fs::create_dir_all(into)?;
        let downloads = tempfile::tempdir_in(into)?;
        let mut apt = self.apt("apt-get");
        apt.args(["source", "--download-only", "--only-source", package]);
        capture(apt.current_dir(&downloads))?;
        let mut files = fs::read_dir(&downloads)?.flatten();
        let archive = files.find(|it| it.file_name().to_string_lossy().contains(".orig.tar."));
        let archive = archive.with_context(|| format!("{package} has no upstream source"))?;
        let mut tar = Command::new("tar");
        tar.args(["--extract", "--no-same-owner", "--strip-components=1"]);
        tar.arg(joined("--file=", archive.path()));
        tar.args(["--wildcards", "--no-wildcards-match-slash"]);
        tar.args(folders.iter().map(|folder| format!("*/{folder}")));
        capture(tar.current_dir(into)).map(drop)
    }

    fn apt(&self, tool: &str) -> Command {
        let mut command = Command::new(tool);
        for (option, path) in [
            ("Dir::Etc::SourceList=", "sources.list"),
            ("Dir::Etc::SourceParts=", "empty"),
            ("Dir::Etc::Preferences=", "empty/preferences"),
            ("Dir::Etc::PreferencesParts=", "empty"),
            ("Dir::State::Lists=", "lists"),
            ("Dir::State::Status=", "status"),
            ("Dir::Cache=", "cache"),
        ] {
            command
                .arg("-o")
                .arg(joined(option, self.state.path().join(path)));
        }
        command.env("LC_ALL", "C");
        command
    }
}

fn mirror() -> Result<String> {
    // Without release information this also works before the first `apt-get update`.
    let mut apt = Command::new("apt-get");
    apt.args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI) $(RELEASE)",
    ]);
    let sources = capture(&mut apt).unwrap_or_default();
    main_archive(&sources).map(str::to_owned).context(
        "apt has no Debian mirror on this system; for AMD GPUs, install ROCm and set ROCM_PATH",
    )
}

/// Picks Debian's own archive from lines of address and suite.
fn main_archive(sources: &str) -> Option<&str> {
    const SUITES: [&str; 7] = [
        "bookworm",
        "trixie",
        "forky",
        "sid",
        "oldstable",
        "stable",
        "testing",
    ];
    let sources: Vec<_> = sources
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let mut candidates = sources.iter().filter(|(_, suite)| SUITES.contains(suite));
    // Other vendors name their suites after Debian's, but have no `-updates` beside them.
    let with_updates = candidates
        .clone()
        .find(|(address, suite)| sources.contains(&(address, &format!("{suite}-updates"))));
    with_updates
        .or_else(|| candidates.next())
        .map(|&(address, _)| address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mirror_is_debians_main_archive() {
        let sources = "https://vendor.example/linux/debian/ bookworm\n\
                       http://mirror.example/debian-security/ bookworm-security\n\
                       http://mirror.example/debian/ bookworm\n\
                       http://mirror.example/debian/ bookworm-updates\n";
        assert_eq!(main_archive(sources), Some("http://mirror.example/debian/"));
        assert_eq!(main_archive("http://mirror.example/ubuntu/ noble\n"), None);
    }
}
