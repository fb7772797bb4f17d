//! `freeze-kernels verify`.

use super::Output;
use frozen_kernels_bundle::{BuildId, Bundle};
use frozen_kernels_host::libdevice::Shipped;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// Bundles, or folders of them
    #[arg(required = true)]
    path: Vec<PathBuf>,
    /// Also check, without running it, that they belong to this executable or library
    #[arg(long = "for", value_name = "PROGRAM")]
    program: Option<PathBuf>,
}

#[derive(Serialize)]
struct Verified {
    ok: bool,
    bundles: Vec<Verdict>,
    /// The copies in the folders that were named.
    libdevice: Vec<Verdict>,
}

#[derive(Serialize)]
struct Verdict {
    path: String,
    problem: Option<String>,
}

fn problem(path: &Path, build: Option<&BuildId>) -> Option<String> {
    match Bundle::open(path).and_then(|bundle| bundle.verify().map(|()| bundle)) {
        Err(damage) => Some(format!("{damage}. Copy or freeze it again")),
        Ok(bundle) => bundle
            .manifest()
            .check_build(build?)
            .err()
            .map(|other| format!("{other}. Freeze this executable")),
    }
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<ExitCode> {
    let build = args.program.as_deref().map(crate::build_id_of).transpose()?;
    let files = args
        .path
        .iter()
        .map(|path| super::files::list(path))
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    let verdict = |file: &PathBuf| Verdict {
        path: file.display().to_string(),
        problem: problem(file, build.as_ref()),
    };
    let bundles: Vec<_> = files.iter().map(verdict).collect();
    let copies = args.path.iter().flat_map(|folder| Shipped::in_folder(folder));
    let libdevice = Vec::from_iter(copies.map(|copy| Verdict {
        path: copy.root.display().to_string(),
        problem: (!copy.is_whole()).then(|| "it is damaged. Copy or freeze it again".into()),
    }));
    let ok = bundles.iter().chain(&libdevice).all(|verdict| verdict.problem.is_none());
    let verified = Verified { ok, bundles, libdevice };
    let line = |Verdict { path, problem }: &Verdict| {
        format!("{path}: {}", problem.as_deref().unwrap_or("ok"))
    };
    output.result(&verified, || {
        verified.bundles.iter().chain(&verified.libdevice).map(line).collect()
    })?;
    Ok(super::output::exit_code(verified.ok))
}
