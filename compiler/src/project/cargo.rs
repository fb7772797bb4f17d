//! Building the program with Cargo, and taking its path from Cargo's own messages.

use crate::Error;
use cargo_metadata::{Artifact, Message, MetadataCommand, TargetKind};
use serde::Deserialize;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// What to build. The same keys go in the `[cargo]` table of the configuration.
#[derive(Debug, Clone, Default, PartialEq, Eq, clap::Args, Deserialize)]
#[command(next_help_heading = "Cargo (when no program is given)")]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CargoOptions {
    /// Build this binary
    #[arg(long, value_name = "NAME", conflicts_with = "example")]
    pub bin: Option<String>,
    /// Build this example
    #[arg(long, value_name = "NAME")]
    pub example: Option<String>,
    /// Build this package
    #[arg(long, short, value_name = "SPEC")]
    pub package: Option<String>,
    /// Turn on these features
    #[arg(long, short = 'F')]
    pub features: Vec<String>,
    /// Leave the default features off
    #[arg(long)]
    pub no_default_features: bool,
    /// Build with this profile [default: release]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    pub locked: bool,
    /// The project's Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
}

impl CargoOptions {
    /// These options, with the gaps filled from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        let names_target = self.bin.is_some() || self.example.is_some();
        Self {
            bin: if names_target { self.bin } else { defaults.bin },
            example: if names_target { self.example } else { defaults.example },
            package: self.package.or(defaults.package),
            features: if self.features.is_empty() { defaults.features } else { self.features },
            no_default_features: self.no_default_features || defaults.no_default_features,
            profile: self.profile.or(defaults.profile),
            locked: self.locked || defaults.locked,
            manifest_path: self.manifest_path.or(defaults.manifest_path),
        }
    }

    /// Builds, and returns the one executable.
    pub fn build(&self, quiet: bool) -> Result<PathBuf, Error> {
        let Self {
            bin,
            example,
            package,
            features,
            no_default_features,
            profile,
            locked,
            manifest_path,
        } = self;
        let here = std::env::current_dir().unwrap_or_default();
        if manifest_path.is_none() && !here.ancestors().any(|dir| dir.join("Cargo.toml").is_file())
        {
            let why = "no program was given, and this is not a Cargo project. Name the program after `--`";
            return Err(Error::Usage(why.into()));
        }
        let cargo = PathBuf::from(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        let mut command = Command::new(&cargo);
        command.args(["build", "--message-format=json-render-diagnostics"]);
        command.arg(format!("--profile={}", profile.as_deref().unwrap_or("release")));
        let values = [("bin", bin), ("example", example), ("package", package)];
        command.args(
            values.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))),
        );
        command.args(features.iter().map(|features| format!("--features={features}")));
        let switches = [
            ("--no-default-features", *no_default_features),
            ("--locked", *locked),
            ("--quiet", quiet),
        ];
        command.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        if let Some(path) = manifest_path {
            command.arg("--manifest-path").arg(path);
        }

        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(Error::io("run", &cargo))?;
        let messages =
            Message::parse_stream(BufReader::new(child.stdout.take().expect("it is piped")));
        let artifacts = messages.map_while(Result::ok).filter_map(|message| match message {
            Message::CompilerArtifact(artifact) => Some(artifact),
            _ => None,
        });
        let artifacts: Vec<_> = artifacts.collect();
        if !child.wait().map_err(Error::io("run", &cargo))?.success() {
            return Err(Error::Tool("cargo build failed. Fix the errors above".into()));
        }
        self.choose(&artifacts)
    }

    fn choose(&self, artifacts: &[Artifact]) -> Result<PathBuf, Error> {
        let mut executables: Vec<_> =
            artifacts.iter().filter(|artifact| artifact.executable.is_some()).collect();
        if executables.len() > 1
            && let Some(default) = self.default_run(&executables)
        {
            executables = vec![default];
        }
        match executables[..] {
            [Artifact { executable: Some(path), .. }] => Ok(path.into()),
            [] if artifacts.iter().any(|artifact| artifact.target.is_kind(TargetKind::CDyLib)) => Err(Error::Usage(
                "this project builds a library. Name a program that loads it, after `--`; the bundle \
                 goes beside the library"
                    .into(),
            )),
            [] => Err(Error::Usage("this project builds no executable. Choose one with -p, --bin or --example".into())),
            _ => {
                let mut names: Vec<_> = executables.iter().map(|artifact| &*artifact.target.name).collect();
                names.sort();
                Err(Error::Usage(format!("this project builds several executables. Choose one with --bin: {}", names.join(", "))))
            }
        }
    }

    /// The executable that `cargo run` would choose.
    fn default_run<'a>(&self, executables: &[&'a Artifact]) -> Option<&'a Artifact> {
        let first = executables
            .first()
            .filter(|first| executables.iter().all(|a| a.package_id == first.package_id))?;
        let metadata =
            MetadataCommand::new().manifest_path(&first.manifest_path).no_deps().exec().ok()?;
        let name = metadata
            .packages
            .iter()
            .find(|package| package.id == first.package_id)?
            .default_run
            .as_ref()?;
        executables.iter().copied().find(|artifact| artifact.target.name == *name)
    }
}
