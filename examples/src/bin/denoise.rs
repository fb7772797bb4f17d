//! Denoises video with NL4D, from `av-denoise-core`.

use clap::Parser;

fn main() -> anyhow::Result<()> {
    let _kernels = frozen_kernels::install();
    frozen_kernels_examples::Denoise::parse().run()
}
