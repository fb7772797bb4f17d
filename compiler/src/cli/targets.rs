//! `freeze-kernels targets`.

use super::Output;
use crate::backend::{self, Listing, TargetFile};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Print the attached card as a target file
    #[arg(long)]
    attached: bool,
    /// Which attached card
    #[arg(long, default_value_t = 0, value_name = "N", requires = "attached")]
    device: u16,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let Listing { json, lines } = if args.attached {
        let TargetFile { contents: file, warnings } = backend::describe_attached(args.device)?;
        warnings.iter().for_each(|warning| output.warning(warning));
        file
    } else {
        let mut all = Listing::join(backend::ALL.map(|it| it.built_in_targets()), &[""]);
        all.lines.push(format!(
            "Also: all, for every one of NVIDIA's architectures; the attached device ({}); and the path of a \
             target file.",
            backend::ALL.map(|it| it.name()).join(", ")
        ));
        all
    };
    output.result(&json, || lines)?;
    Ok(ExitCode::SUCCESS)
}
