//! A two-layer decoder with a key-value cache and made-up weights. Its shapes grow with every token.

use anyhow::{Result, anyhow};
use burn::prelude::*;
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::{embedding, layer_norm, linear};
use clap::Parser;
use frozen_kernels_burn_examples::{Backend, weights};
use std::path::PathBuf;
use std::time::Instant;

const WIDTH: usize = 128;
const HEADS: usize = 4;
const VOCABULARY: usize = 256;
const MAX_TOKENS: usize = 1024;

/// Prints the tokens that follow a made-up prompt.
#[derive(Parser)]
struct Args {
    /// The length of the prompt
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=512))]
    tokens: u16,
    /// Do so for every shorter prompt first
    #[arg(long)]
    sweep: bool,
    /// How many tokens to generate
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=512))]
    steps: u16,
    #[arg(long, value_enum, default_value = "cuda")]
    device: Backend,
    /// Write the seconds until the weights were loaded, and from then to the result, to this file
    #[arg(long)]
    timings: Option<PathBuf>,
}

struct Layer {
    /// Query, key, value and output.
    attention: [Tensor<2>; 4],
    widen: Tensor<2>,
    narrow: Tensor<2>,
    /// The keys and values of all tokens so far.
    cache: Option<[Tensor<4>; 2]>,
}

impl Layer {
    fn new(seed: u32, device: &Device) -> Self {
        let matrix = |n, shape| weights(seed + n, shape, device) / 8.0;
        Self {
            attention: [0, 1, 2, 3].map(|n| matrix(n, [WIDTH, WIDTH])),
            widen: matrix(4, [WIDTH, 4 * WIDTH]),
            narrow: matrix(5, [4 * WIDTH, WIDTH]),
            cache: None,
        }
    }

    fn attend(&mut self, x: Tensor<3>, mask: Tensor<4>) -> Tensor<3> {
        let ([_, new, _], [query, key, value, output]) = (x.dims(), self.attention.clone());
        let [query, mut key, mut value] = [query, key, value].map(|weight| {
            linear(x.clone(), weight, None).reshape([1, new, HEADS, WIDTH / HEADS]).swap_dims(1, 2)
        });
        if let Some([keys, values]) = self.cache.take() {
            (key, value) = (Tensor::cat(vec![keys, key], 2), Tensor::cat(vec![values, value], 2));
        }
        self.cache = Some([key.clone(), value.clone()]);
        let scores = query.matmul(key.transpose()) / ((WIDTH / HEADS) as f32).sqrt() + mask;
        let mixed = softmax(scores, 3).matmul(value).swap_dims(1, 2).reshape([1, new, WIDTH]);
        linear(mixed, output, None)
    }

    fn feed(&self, x: Tensor<3>) -> Tensor<3> {
        linear(gelu(linear(x, self.widen.clone(), None)), self.narrow.clone(), None)
    }
}

struct Decoder {
    words: Tensor<2>,
    positions: Tensor<2>,
    gain: Tensor<1>,
    layers: [Layer; 2],
    head: Tensor<2>,
    /// How many tokens the caches hold.
    seen: usize,
}

impl Decoder {
    fn new(device: &Device) -> Self {
        Self {
            words: weights(1, [VOCABULARY, WIDTH], device),
            positions: weights(2, [MAX_TOKENS, WIDTH], device),
            gain: Tensor::ones([WIDTH], device),
            layers: [10, 20].map(|seed| Layer::new(seed, device)),
            head: weights(3, [WIDTH, VOCABULARY], device),
            seen: 0,
        }
    }

    /// The tokens that follow a made-up prompt of this length.
    fn answer(&mut self, length: u16, steps: u16, device: &Device) -> Vec<i32> {
        self.seen = 0;
        self.layers.iter_mut().for_each(|layer| layer.cache = None);
        let prompt = (0..i32::from(length)).map(|n| n * 7 % VOCABULARY as i32).collect();
        let mut tokens = vec![self.next(prompt, device)];
        while tokens.len() < steps.into() {
            tokens.push(self.next(vec![tokens[tokens.len() - 1]], device));
        }
        tokens
    }

    /// Takes in more tokens, and gives the likeliest next one.
    fn next(&mut self, tokens: Vec<i32>, device: &Device) -> i32 {
        let (new, seen, all) = (tokens.len(), self.seen, self.seen + tokens.len());
        let ids = |ids| Tensor::<2, Int>::from_data(TensorData::new(ids, [1, new]), device);
        let penalty = |at: usize| if at % all > seen + at / all { -1e4_f32 } else { 0.0 };
        let mask = TensorData::new((0..new * all).map(penalty).collect(), [1, 1, new, all]);
        let mask = Tensor::<4>::from_data(mask, device);
        let normalised = |x: &Tensor<3>| layer_norm(x.clone(), self.gain.clone(), None, 1e-5);

        let mut x = embedding(self.words.clone(), ids(tokens))
            + embedding(self.positions.clone(), ids((seen as i32..all as i32).collect()));
        for layer in &mut self.layers {
            x = layer.attend(normalised(&x), mask.clone()) + x;
            x = layer.feed(normalised(&x)) + x;
        }
        let logits = linear(normalised(&x.slice_dim(1, new - 1..new)), self.head.clone(), None);
        self.seen = all;
        logits.argmax(2).into_scalar::<i32>()
    }
}

fn main() -> Result<()> {
    let _kernels = frozen_kernels::install();
    let (args, started) = (Args::parse(), Instant::now());
    let device = args.device.device();
    let mut decoder = Decoder::new(&device);
    device.sync().map_err(|error| anyhow!("{error}"))?;
    let loaded = started.elapsed();

    let shortest = if args.sweep { 1 } else { args.tokens };
    for length in shortest..=args.tokens {
        println!("{:?}", decoder.answer(length, args.steps, &device));
    }
    if let Some(file) = args.timings {
        let seconds = [loaded, started.elapsed() - loaded].map(|time| time.as_secs_f64());
        std::fs::write(file, serde_json::to_vec(&seconds)?)?;
    }
    Ok(())
}
