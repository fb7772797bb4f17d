//! The command line, and what it does.

use crate::bert;
use anyhow::{Result, anyhow};
use burn::tensor::FloatDType;
use clap::Parser;
use frozen_kernels_burn_examples::Backend;
use frozen_kernels_burn_examples::checkpoint::Files;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;
use tokenizers::TruncationParams;

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// Shapes decide which kernels run, so every text is padded to one of these lengths in tokens.
const LENGTHS: [usize; 3] = [16, 64, 256];

/// Prints one JSON array for each text. Texts are cut at 256 tokens.
#[derive(Parser)]
struct Args {
    /// The texts [default: the lines of standard input]
    texts: Vec<String>,
    /// A folder with config.json, tokenizer.json and model.safetensors [default: from the Hugging Face Hub]
    #[arg(long)]
    model: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "cuda")]
    device: Backend,
    /// Compute in f16
    #[arg(long)]
    half: bool,
    /// Embed one text of each padded length, as a workload for freeze-kernels
    #[arg(long, conflicts_with = "texts")]
    warm_up: bool,
    /// Write the seconds until the weights were loaded, and from then to the first result, to this file
    #[arg(long)]
    timings: Option<PathBuf>,
}

pub fn run() -> Result<()> {
    let (args, started) = (Args::parse(), Instant::now());
    let files = Files { name: MODEL, folder: args.model.as_deref() };
    let mut tokenizer = files.tokenizer()?;
    let truncation = TruncationParams { max_length: LENGTHS[2], ..TruncationParams::default() };
    tokenizer
        .with_padding(None)
        .with_truncation(Some(truncation))
        .map_err(|error| anyhow!(error))?;
    let precision = if args.half { FloatDType::F16 } else { FloatDType::F32 };
    let model = bert::Bert::load(&files, precision, args.device.device())?;
    let loaded = started.elapsed();

    let texts: Box<dyn Iterator<Item = std::io::Result<String>>> = match &args.texts[..] {
        _ if args.warm_up => {
            Box::new(LENGTHS.into_iter().map(|length| Ok("a ".repeat(length - 2))))
        }
        [] => Box::new(std::io::stdin().lines()),
        texts => Box::new(texts.iter().cloned().map(Ok)),
    };
    let mut timings = args.timings.as_ref();
    for text in texts {
        let tokens = tokenizer.encode(text?, true).map_err(|error| anyhow!(error))?;
        let length =
            LENGTHS.into_iter().find(|length| *length >= tokens.len()).unwrap_or(LENGTHS[2]);
        writeln!(
            std::io::stdout(),
            "{}",
            serde_json::to_string(&model.embed(tokens.get_ids(), length)?)?
        )?;
        if let Some(file) = timings.take() {
            std::fs::write(
                file,
                serde_json::to_vec(&[loaded, started.elapsed() - loaded].map(|t| t.as_secs_f64()))?,
            )?;
        }
    }
    Ok(())
}
