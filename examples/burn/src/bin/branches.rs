//! Two small models whose host code branches on what the device computed.

use burn::prelude::*;
use burn::tensor::activation::{relu, sigmoid, softmax};
use burn::tensor::module::{embedding, linear};
use clap::Parser;
use frozen_kernels_burn_examples::{Backend, weights};

const WIDTH: usize = 32;

#[derive(Parser)]
struct Args {
    #[arg(value_enum)]
    model: Model,
    #[arg(long, value_enum, default_value = "cuda")]
    device: Backend,
    /// The token at which decoding stops
    #[arg(long, default_value_t = 7)]
    end: i32,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Model {
    /// Scores anchors, and refines those above a threshold
    Detect,
    /// Generates tokens until the end token comes
    Decode,
}

fn detect(device: &Device) {
    const ANCHORS: usize = 2048;
    let features = weights(1, [ANCHORS, WIDTH], device);
    let scores = sigmoid(features.clone().matmul(weights(2, [WIDTH, 1], device)));
    let found = scores.reshape([ANCHORS]).greater_elem(0.9).argwhere();
    let [count, _] = found.dims();
    println!("{count} boxes");
    if count > 0 {
        let chosen = features.select(0, found.reshape([count]));
        let classes = relu(chosen.matmul(weights(3, [WIDTH, 8], device))).sum_dim(0).argmax(1);
        println!("mostly of class {}", classes.into_scalar::<i32>());
    }
}

fn decode(end: i32, device: &Device) {
    const VOCABULARY: usize = 24;
    const WINDOW: usize = 16;
    let table = weights(4, [VOCABULARY, WIDTH], device);
    let positions = weights(5, [WINDOW, WIDTH], device);
    let [query, key, value] = [6, 7, 8].map(|seed| weights(seed, [WIDTH, WIDTH], device) / 4.0);
    let head = weights(9, [WIDTH, VOCABULARY], device);

    let mut tokens = vec![1];
    while tokens.len() < WINDOW && tokens.last() != Some(&end) {
        // The newest token comes first, and zeros pad the window.
        let window: Vec<_> = tokens.iter().rev().copied().chain([0; WINDOW]).take(WINDOW).collect();
        let ids = Tensor::<2, Int>::from_data(TensorData::new(window, [1, WINDOW]), device);
        let x = embedding(table.clone(), ids).reshape([WINDOW, WIDTH]) + positions.clone();
        let [q, k, v] =
            [&query, &key, &value].map(|weight| linear(x.clone(), weight.clone(), None));
        let attended = softmax(q.matmul(k.transpose()) / (WIDTH as f32).sqrt(), 1).matmul(v) + x;
        let logits = attended.slice_dim(0, 0..1).matmul(head.clone());
        // No token comes twice.
        let used: Vec<_> = (0..VOCABULARY as i32).map(|token| tokens.contains(&token)).collect();
        let used = Tensor::from_data(TensorData::new(used, [1, VOCABULARY]), device);
        tokens.push(logits.mask_fill(used, -1e9).argmax(1).into_scalar::<i32>());
    }
    println!("{tokens:?}");
    println!("{}", if tokens.last() == Some(&end) { "ended" } else { "cut off" });
}

fn main() {
    let _kernels = frozen_kernels::install();
    let args = Args::parse();
    match args.model {
        Model::Detect => detect(&args.device.device()),
        Model::Decode => decode(args.end, &args.device.device()),
    }
}
