//! A decoder in the form of GPT-2, with a key-value cache. Its shapes grow with every token.

use crate::checkpoint::Affine;
use burn::prelude::*;
use burn::tensor::activation::softmax;
use burn::tensor::module::embedding;

const EPSILON: f64 = 1e-5;

pub struct Layer {
    pub attention_norm: Affine<1>,
    /// Query, key, value and output.
    pub attention: [Affine<2>; 4],
    pub feed_norm: Affine<1>,
    pub widen: Affine<2>,
    pub narrow: Affine<2>,
}

pub struct Decoder {
    pub words: Tensor<2>,
    pub positions: Tensor<2>,
    pub layers: Vec<Layer>,
    pub norm: Affine<1>,
    pub head: Affine<2>,
    pub heads: usize,
    pub activation: fn(Tensor<3>) -> Tensor<3>,
}

/// One layer's keys and values of all tokens so far.
type Cache = Option<[Tensor<4>; 2]>;

impl Decoder {
    /// The likeliest tokens to follow `prompt`, which is not empty.
    pub fn continuation(&self, prompt: Vec<i32>) -> impl Iterator<Item = i32> {
        let (mut caches, mut seen, mut unseen) = (vec![None; self.layers.len()], 0, prompt);
        std::iter::repeat_with(move || {
            let token = self.next(&unseen, seen, &mut caches);
            (seen, unseen) = (seen + unseen.len(), vec![token]);
            token
        })
    }

    /// Takes in the `tokens` after those that were `seen`, and gives the likeliest next one.
    fn next(&self, tokens: &[i32], seen: usize, caches: &mut [Cache]) -> i32 {
        let (new, all, device) = (tokens.len(), seen + tokens.len(), &self.words.device());
        let ids = |ids| Tensor::<2, Int>::from_data(TensorData::new(ids, [1, new]), device);
        let penalty = |at: usize| if at % all > seen + at / all { -1e4_f32 } else { 0.0 };
        let mask = TensorData::new((0..new * all).map(penalty).collect(), [1, 1, new, all]);
        let mask = Tensor::<4>::from_data(mask, device);

        let mut x = embedding(self.words.clone(), ids(tokens.to_vec()))
            + embedding(self.positions.clone(), ids((seen as i32..all as i32).collect()));
        for (layer, cache) in self.layers.iter().zip(caches) {
            let normalised = layer.attention_norm.normalise(x.clone(), EPSILON);
            x = self.attend(layer, normalised, mask.clone(), cache) + x;
            let widened = layer.widen.project(layer.feed_norm.normalise(x.clone(), EPSILON));
            x = layer.narrow.project((self.activation)(widened)) + x;
        }
        let last = self.norm.normalise(x.slice_dim(1, new - 1..new), EPSILON);
        self.head.project(last).argmax(2).into_scalar::<i32>()
    }

    fn attend(&self, layer: &Layer, x: Tensor<3>, mask: Tensor<4>, cache: &mut Cache) -> Tensor<3> {
        let ([_, new, width], [query, key, value, output]) = (x.dims(), &layer.attention);
        let head_width = width / self.heads;
        let [query, mut key, mut value] = [query, key, value].map(|affine| {
            affine.project(x.clone()).reshape([1, new, self.heads, head_width]).swap_dims(1, 2)
        });
        if let Some([keys, values]) = cache.take() {
            (key, value) = (Tensor::cat(vec![keys, key], 2), Tensor::cat(vec![values, value], 2));
        }
        *cache = Some([key.clone(), value.clone()]);
        let scores = query.matmul(key.transpose()) / (head_width as f32).sqrt() + mask;
        output.project(softmax(scores, 3).matmul(value).swap_dims(1, 2).reshape([1, new, width]))
    }
}
