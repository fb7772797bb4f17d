//! `freeze-kernels init`.

use super::Output;
use crate::config::FILE_NAME;
use crate::{Error, Target};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

const REST: &str = r#"
# The folder for the bundles. By default <executable>.kernels, where the program looks.
# out = "dist/kernels"

# How much the stand-in driver computes: "all", "none", or a multiple of its budget.
# execute = "10x"

# What FROZEN_KERNELS_PROFILE took on real cards. With these, a start does not tune.
# profiles = ["a10g.profile"]

# What to build, if the project has several executables or needs features.
# [cargo]
# bin = "app"
# features = ["cuda"]

# The kernels of all workloads go into one bundle a target. Add one for each shape that
# production will meet. They run in this file's folder.
[workloads.default]
args = []
# env = { BATCH = "8" }
# stdin = "samples/input.bin"
# For a server, a command that drives it. {port} is then a free port, in args and env too.
# client = ["./ask", "{port}"]
# The values that {tokens} takes in all of these.
# vary = { tokens = "1..512" }
"#;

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
        "# `freeze-kernels targets` lists the architectures and cards.\ntargets = {targets}\n{REST}"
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
