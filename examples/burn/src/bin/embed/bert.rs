//! A BERT encoder with mean pooling, over the weights of a Hugging Face checkpoint.

use anyhow::{Result, anyhow};
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::activation::{gelu, softmax};
use burn::tensor::module::embedding;
use frozen_kernels_burn_examples::checkpoint::{Affine, Checkpoint, Files};
use safetensors::SafeTensors;

#[derive(serde::Deserialize)]
struct Settings {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

struct Layer {
    query: Affine<2>,
    key: Affine<2>,
    value: Affine<2>,
    attended: Affine<2>,
    attended_norm: Affine<1>,
    widen: Affine<2>,
    narrow: Affine<2>,
    norm: Affine<1>,
}

pub struct Bert {
    settings: Settings,
    precision: FloatDType,
    device: Device,
    words: Tensor<2>,
    positions: Tensor<2>,
    segments: Tensor<2>,
    norm: Affine<1>,
    layers: Vec<Layer>,
}

impl Layer {
    fn load(checkpoint: &Checkpoint, index: usize) -> Result<Self> {
        let norm = |name| checkpoint.affine(&format!("encoder.layer.{index}.{name}.LayerNorm"));
        // PyTorch stores a projection as outputs by inputs.
        let dense = |name| {
            let Affine::<2>(weight, bias) =
                checkpoint.affine(&format!("encoder.layer.{index}.{name}"))?;
            anyhow::Ok(Affine(weight.transpose(), bias))
        };
        Ok(Self {
            query: dense("attention.self.query")?,
            key: dense("attention.self.key")?,
            value: dense("attention.self.value")?,
            attended: dense("attention.output.dense")?,
            attended_norm: norm("attention.output")?,
            widen: dense("intermediate.dense")?,
            narrow: dense("output.dense")?,
            norm: norm("output")?,
        })
    }
}

impl Bert {
    pub fn load(files: &Files, precision: FloatDType, device: Device) -> Result<Self> {
        let settings: Settings = serde_json::from_slice(&files.read("config.json")?)?;
        let weights = files.read("model.safetensors")?;
        let checkpoint = Checkpoint(SafeTensors::deserialize(&weights)?, &device, precision);
        let model = Self {
            words: checkpoint.tensor("embeddings.word_embeddings.weight")?,
            positions: checkpoint.tensor("embeddings.position_embeddings.weight")?,
            segments: checkpoint.tensor("embeddings.token_type_embeddings.weight")?,
            norm: checkpoint.affine("embeddings.LayerNorm")?,
            layers: (0..settings.num_hidden_layers)
                .map(|index| Layer::load(&checkpoint, index))
                .collect::<Result<_>>()?,
            settings,
            precision,
            device: device.clone(),
        };
        device.sync().map_err(|error| anyhow!("{error}"))?;
        Ok(model)
    }

    fn normalise(&self, x: Tensor<3>, norm: &Affine<1>) -> Tensor<3> {
        norm.normalise(x, self.settings.layer_norm_eps)
    }

    /// The unit vector of `tokens`, which are padded to `length`.
    pub fn embed(&self, tokens: &[u32], length: usize) -> Result<Vec<f32>> {
        let ids = |id: &dyn Fn(usize) -> i32| {
            Tensor::<2, Int>::from_data(
                TensorData::new((0..length).map(id).collect(), [1, length]),
                &self.device,
            )
        };
        let present: Vec<_> = (0..length).map(|i| f32::from(i < tokens.len())).collect();
        let present = Tensor::<1>::from_data(TensorData::new(present, [length]), &self.device);
        let penalty =
            ((present.clone() - 1.0) * 1e4).cast(self.precision).reshape([1, 1, 1, length]);

        let x = embedding(self.words.clone(), ids(&|i| tokens.get(i).map_or(0, |id| *id as i32)))
            + embedding(self.positions.clone(), ids(&|i| i as i32))
            + embedding(self.segments.clone(), ids(&|_| 0));
        let mut x = self.normalise(x, &self.norm);
        let ([.., width], heads) = (x.dims(), self.settings.num_attention_heads);
        for layer in &self.layers {
            let [query, key, value] = [&layer.query, &layer.key, &layer.value].map(|affine| {
                affine.project(x.clone()).reshape([1, length, heads, width / heads]).swap_dims(1, 2)
            });
            let scores =
                query.matmul(key.transpose()) / ((width / heads) as f32).sqrt() + penalty.clone();
            let mixed =
                softmax(scores, 3).matmul(value).swap_dims(1, 2).reshape([1, length, width]);
            x = self.normalise(layer.attended.project(mixed) + x, &layer.attended_norm);
            let fed = layer.narrow.project(gelu(layer.widen.project(x.clone())));
            x = self.normalise(fed + x, &layer.norm);
        }
        // The mean's divisor cancels when the vector is scaled to unit length.
        let sum = (x.cast(FloatDType::F32) * present.reshape([1, length, 1])).sum_dim(1);
        let unit = sum.clone() / (sum.clone() * sum).sum_dim(2).sqrt().clamp_min(1e-12);
        unit.into_data().try_into_vec().map_err(|error| anyhow!("{error:?}"))
    }
}
