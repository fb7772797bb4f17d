//! NL4D video denoising with `av-denoise-core`, shared by the `denoise` example and the benchmark.

mod clip;

use anyhow::{Context, Result};
use av_denoise_core::{
    DevicePlane, Engine, EngineSpec, Nl4dOptions, TuningConfig, TuningMode, build_engine,
};
use clip::{Clip, Frame};
use cubecl::device::{Device, WgpuDeviceKind};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

/// Denoises a Y4M clip with NL4D. Without an input, it denoises a synthetic 10-bit grey clip.
#[derive(clap::Parser)]
pub struct Denoise {
    /// The clip to read, or - for standard input
    #[arg(long, short, conflicts_with_all = ["width", "height", "frames"])]
    input: Option<PathBuf>,
    /// The clip to write, or - for standard output
    #[arg(long, short)]
    output: Option<PathBuf>,
    /// The back end [default: CUDA if there is a card, else Vulkan]
    #[arg(long, value_enum)]
    device: Option<Backend>,
    /// The synthetic clip's width
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(16..=16384))]
    width: u32,
    /// The synthetic clip's height
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(16..=16384))]
    height: u32,
    /// The synthetic clip's length
    #[arg(long, default_value_t = 6)]
    frames: u32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Backend {
    Cuda,
    Vulkan,
}

impl Denoise {
    pub fn run(&self) -> Result<()> {
        let mut clip = match &self.input {
            None => Clip::synthetic(self.width, self.height, self.frames),
            Some(path) if path.as_os_str() == "-" => Clip::read(Box::new(io::stdin().lock()))?,
            Some(path) => {
                let file =
                    File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
                Clip::read(Box::new(io::BufReader::new(file)))?
            }
        };
        let device = match self.device {
            Some(Backend::Cuda) => Device::cuda(0)?,
            Some(Backend::Vulkan) => Device::vulkan(WgpuDeviceKind::DefaultDevice)?,
            None => Device::default(),
        };
        let (client, sides) = (device.client(), clip.plane_sides());
        let options = Some(Nl4dOptions::default());
        let spec = EngineSpec::Nl4d {
            luma: options,
            chroma: options.filter(|_| sides.len() > 1),
            geometry: clip.geometry,
        };
        let tuning = TuningConfig { mode: TuningMode::Off, ..TuningConfig::default() };
        let mut engine = build_engine(&device, &client, spec, &tuning)?;

        let mut sink: Box<dyn Write> = match &self.output {
            None => Box::new(io::sink()),
            Some(path) if path.as_os_str() == "-" => Box::new(io::stdout().lock()),
            Some(path) => Box::new(BufWriter::new(
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            )),
        };
        let mut encoder = clip.encoder().write_header(&mut sink)?;
        let (sample_bytes, format) = (clip.sample_bytes(), clip.geometry.output);
        let pixels = |(width, height): (u32, u32)| u64::from(width) * u64::from(height);
        let outputs: Vec<_> = sides
            .iter()
            .map(|&side| client.empty(format.plane_bytes(pixels(side)) as usize))
            .collect();
        let mut emit = |engine: &mut dyn Engine, frames: usize| -> Result<()> {
            for _ in 0..frames {
                engine.emit_into(&on_device(&outputs, &sides))?;
                let planes = client.read(outputs.clone())?;
                let plane = |n: usize| {
                    planes
                        .get(n)
                        .map_or(&[][..], |bytes| &bytes[..pixels(sides[n]) as usize * sample_bytes])
                };
                encoder.write_frame(&y4m::Frame::new([0, 1, 2].map(plane), None))?;
            }
            Ok(())
        };

        while let Some(Frame(mut planes)) = clip.next_frame()? {
            // The engine reads whole 32-bit words.
            planes.iter_mut().for_each(|plane| plane.resize(plane.len().next_multiple_of(4), 0));
            let inputs: Vec<_> =
                planes.iter().map(|plane| client.create_from_slice(plane)).collect();
            let ready = engine.push(&on_device(&inputs, &sides))?;
            emit(&mut *engine, ready)?;
        }
        let rest = engine.finish()?;
        emit(&mut *engine, rest)?;
        Ok(sink.flush()?)
    }
}

fn on_device<'a>(
    handles: &'a [cubecl::server::Handle],
    sides: &[(u32, u32)],
) -> Vec<DevicePlane<'a>> {
    handles
        .iter()
        .zip(sides)
        .map(|(handle, &(width, height))| DevicePlane::new(handle, width, height))
        .collect()
}
