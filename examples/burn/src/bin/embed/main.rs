//! Sentence embeddings with all-MiniLM-L6-v2 on Burn, with fusion and autotune on.

mod bert;
mod command;

fn main() -> anyhow::Result<()> {
    let _kernels = frozen_kernels::install();
    command::run()
}
