//! One way of running the program.

use super::input::Input;
use super::vary::{Space, Values, Vary};
use crate::Error;
use frozen_kernels_bundle::Printable;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::process::Command;

/// The placeholder that stands for a server's port.
pub const PORT: &str = "port";

#[derive(Debug, Clone, Default)]
pub struct Workload {
    /// What the configuration calls it.
    pub name: Option<String>,
    pub program: PathBuf,
    /// The program's arguments, passed as they are, without a shell.
    pub args: Vec<OsString>,
    /// Variables to add to the program's environment.
    pub env: BTreeMap<String, String>,
    pub input: Input,
    /// The program's working folder.
    pub dir: Option<PathBuf>,
    /// If the program is a server, the command that drives it, and that command's arguments. `{port}`
    /// is then a free loopback port, here and in `args` and `env`.
    pub client: Vec<OsString>,
    /// The values that `{NAME}` takes in `args`, `env` and `client`.
    pub vary: Vec<Vary>,
}

impl Workload {
    pub fn is_server(&self) -> bool {
        !self.client.is_empty()
    }

    /// Whether it is a server that listens where we say.
    pub fn takes_a_port(&self) -> bool {
        self.is_server() && self.tells_the_program(PORT)
    }

    /// Whether the program's own arguments or variables hold `{name}`.
    pub fn tells_the_program(&self, name: &str) -> bool {
        holds(self.args.iter().map(AsRef::as_ref).chain(self.env.values().map(AsRef::as_ref)), name)
    }

    pub fn tells_the_client(&self, name: &str) -> bool {
        holds(self.client.iter().map(AsRef::as_ref), name)
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.tells_the_program(name) || self.tells_the_client(name)
    }

    /// The combinations of its ranges. Fails for a range that would change nothing.
    pub fn space(&self) -> Result<Space<'_>, Error> {
        match self.vary.iter().find(|vary| !self.mentions(&vary.name)) {
            None => Space::new(&self.vary),
            Some(Vary { name, .. }) => Err(Error::Usage(format!(
                "{name} is varied, but no argument, variable or client of {self} holds {{{name}}}. Put \
                 that where the value belongs, in the same letter case"
            ))),
        }
    }

    /// A command with the workload's variables and working folder.
    pub fn command(&self, program: &OsStr, args: &[OsString]) -> Command {
        let mut command = Command::new(program);
        command.args(args).envs(&self.env);
        if let Some(dir) = &self.dir {
            command.current_dir(dir);
        }
        command
    }

    /// A copy with its placeholders filled.
    pub fn filled(&self, values: &Values) -> Self {
        let fill = |word: &OsString| {
            let chunks = word.as_bytes().utf8_chunks();
            let filled =
                chunks.map(|it| [values.fill(it.valid()).as_bytes(), it.invalid()].concat());
            OsString::from_vec(filled.flatten().collect())
        };
        Self {
            args: self.args.iter().map(fill).collect(),
            env: self.env.iter().map(|(name, text)| (name.clone(), values.fill(text))).collect(),
            client: self.client.iter().map(fill).collect(),
            vary: Vec::new(),
            ..self.clone()
        }
    }
}

fn holds<'a>(mut words: impl Iterator<Item = &'a OsStr>, name: &str) -> bool {
    let placeholder = format!("{{{name}}}");
    words.any(|word| word.to_string_lossy().contains(&placeholder))
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let file = self.program.file_name().unwrap_or(self.program.as_ref());
        write!(f, "{}", Printable(file.display()))?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " (workload {})", Printable(name)))
    }
}
