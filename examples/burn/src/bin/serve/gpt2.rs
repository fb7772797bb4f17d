//! Loading a checkpoint of the GPT-2 family.

use anyhow::{Result, anyhow};
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::gelu_approximate;
use frozen_kernels_burn_examples::checkpoint::{Affine, Checkpoint, Files};
use frozen_kernels_burn_examples::decoder::{Decoder, Layer};
use safetensors::SafeTensors;

#[derive(serde::Deserialize)]
pub struct Settings {
    n_layer: usize,
    n_head: usize,
    pub eos_token_id: i32,
}

pub fn load(files: &Files, device: &Device) -> Result<(Decoder, Settings)> {
    let settings: Settings = serde_json::from_slice(&files.read("config.json")?)?;
    let weights = files.read("model.safetensors")?;
    let checkpoint = Checkpoint(SafeTensors::deserialize(&weights)?, device, FloatDType::F32);
    let words: Tensor<2> = checkpoint.tensor("transformer.wte.weight")?;
    let decoder = Decoder {
        positions: checkpoint.tensor("transformer.wpe.weight")?,
        layers: (0..settings.n_layer).map(|n| layer(&checkpoint, n)).collect::<Result<_>>()?,
        norm: checkpoint.affine("transformer.ln_f")?,
        head: Affine(words.clone().transpose(), None),
        words,
        heads: settings.n_head,
        activation: gelu_approximate,
    };
    device.sync().map_err(|error| anyhow!("{error}"))?;
    Ok((decoder, settings))
}

fn layer(checkpoint: &Checkpoint, index: usize) -> Result<Layer> {
    let name = |part| format!("transformer.h.{index}.{part}");
    // Query, key and value are stored side by side.
    let Affine::<2>(weight, bias) = checkpoint.affine(&name("attn.c_attn"))?;
    let [width, _] = weight.dims();
    let [query, key, value] = [0, 1, 2].map(|n| {
        let bias = bias.clone().map(|bias| bias.narrow(0, n * width, width));
        Affine(weight.clone().narrow(1, n * width, width), bias)
    });
    Ok(Layer {
        attention_norm: checkpoint.affine(&name("ln_1"))?,
        attention: [query, key, value, checkpoint.affine(&name("attn.c_proj"))?],
        feed_norm: checkpoint.affine(&name("ln_2"))?,
        widen: checkpoint.affine(&name("mlp.c_fc"))?,
        narrow: checkpoint.affine(&name("mlp.c_proj"))?,
    })
}
