use super::input::Input;
use std::collections::BTreeMap;
use std::ffi::OsString;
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
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.program.file_name().unwrap_or(self.program.as_ref()).display())?;
        self.name.as_ref().map_or(Ok(()), |name| write!(f, " (workload {name})"))
    }
}
