//! `freeze-kernels init`.

use super::Output;
use crate::Error;
use crate::backend::Target;
use crate::project::config::FILE_NAME;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

/// What follows the targets in a new configuration.
const REST: &str = include_str!("init.toml");

#[derive(clap::Args)]
pub struct Args {
    /// The targets to write into it
    #[arg(long, short, value_delimiter = ',', default_value = "sm_86")]
    target: Vec<String>,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    args.target.iter().try_for_each(|text| Target::parse_all(text, Path::new("")).map(drop))?;
    let targets = toml::Value::from(args.target);
    let text = format!(
        "# `freeze-kernels targets` lists the architectures and cards.\ntargets = {targets}\n\n{REST}"
    );
    match std::fs::File::create_new(FILE_NAME).and_then(|mut file| file.write_all(text.as_bytes()))
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            anyhow::bail!("{FILE_NAME} exists. Edit it, or remove it first")
        }
        result => result.map_err(Error::io("write", FILE_NAME.as_ref()))?,
    }
    output
        .result(&serde_json::json!({ "path": FILE_NAME }), || vec![format!("wrote {FILE_NAME}")])?;
    Ok(ExitCode::SUCCESS)
}
