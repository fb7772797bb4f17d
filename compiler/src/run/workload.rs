use super::input::Input;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

/// One way of running the program.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Workload {
    /// What the configuration calls it.
    pub name: Option<String>,
    /// The executable.
    pub program: PathBuf,
    /// Its arguments, passed as they are, without a shell.
    pub args: Vec<OsString>,
    /// Variables to add to its environment.
    pub env: BTreeMap<String, String>,
    /// Its standard input.
    pub input: Input,
    /// Its working folder.
    pub dir: Option<PathBuf>,
    /// If the program is a server, the command that drives it, and that command's arguments. `{port}`
    /// is then a free loopback port, here and in `args` and `env`.
    pub client: Vec<OsString>,
}

impl Workload {
    /// Runs `program` without arguments or input.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub(crate) fn is_server(&self) -> bool {
        !self.client.is_empty()
    }

    /// Whether it is a server that listens where we say.
    pub(crate) fn takes_a_port(&self) -> bool {
        self.is_server() && self.is_told(super::port::PLACEHOLDER)
    }

    /// Whether the program's own arguments or variables hold `placeholder`.
    pub(crate) fn is_told(&self, placeholder: &str) -> bool {
        self.args.iter().any(|arg| arg.to_string_lossy().contains(placeholder))
            || self.env.values().any(|value| value.contains(placeholder))
    }

    /// A copy with `value` in place of `placeholder`.
    pub(crate) fn filled(&self, placeholder: &str, value: &str) -> Self {
        let fill = |word: &OsString| {
            let chunks = word.as_bytes().utf8_chunks();
            let filled = chunks.map(|it| {
                [it.valid().replace(placeholder, value).as_bytes(), it.invalid()].concat()
            });
            OsString::from_vec(filled.flatten().collect())
        };
        let env =
            self.env.iter().map(|(name, text)| (name.clone(), text.replace(placeholder, value)));
        Self {
            args: self.args.iter().map(fill).collect(),
            env: env.collect(),
            client: self.client.iter().map(fill).collect(),
            ..self.clone()
        }
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.program.file_name().unwrap_or(self.program.as_ref()).display())?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " (workload {name})"))
    }
}
