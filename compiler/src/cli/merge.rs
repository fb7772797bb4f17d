//! `freeze-kernels merge`.

use super::Output;
use crate::{Error, Packed};
use anyhow::anyhow;
use frozen_kernels_bundle::{Bundle, EXTENSION, Writer, slug};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The bundles, or folders of them
    #[arg(required = true)]
    bundles: Vec<PathBuf>,
    /// The .fkb file to write, or a folder for it. It may be one of the inputs
    #[arg(long, short, value_name = "PATH")]
    out: PathBuf,
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let inputs =
        args.bundles.iter().map(|path| super::open_all(path)).collect::<Result<Vec<_>, _>>()?;
    let inputs: Vec<_> = inputs.into_iter().flatten().collect();
    let (first_path, first) = &inputs[0];
    let mut writer = Writer::new(first.manifest().clone());
    for (path, bundle) in &inputs {
        writer.merge(bundle).map_err(|error| match error {
            frozen_kernels_bundle::Error::Differs { .. } => anyhow!(
                "cannot merge {} with {}: {error}. Only bundles of one executable and one architecture \
                 merge; others can ship side by side",
                first_path.display(),
                path.display()
            ),
            error => Error::bundle(path)(error).into(),
        })?;
    }

    let is_file =
        args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION));
    let path = if is_file {
        args.out
    } else {
        args.out.join(format!("{}.{EXTENSION}", slug(&first.manifest().target)))
    };
    let merged =
        writer.save(&path).and_then(|()| Bundle::open(&path)).map_err(Error::bundle(&path))?;
    let packed = Packed::of(&path, &merged);
    output.result(&packed, || super::freeze::summary(&packed))?;
    Ok(ExitCode::SUCCESS)
}
