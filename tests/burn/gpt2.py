"""Prints the three tokens that follow a text, by DistilGPT2 in NumPy and with no cache."""

import sys

import numpy as np
import safetensors.numpy
import tokenizers

weights = safetensors.numpy.load_file("model/model.safetensors")
words = weights["transformer.wte.weight"]


def affine(name):
    return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]


def norm(x, name):
    gain, bias = affine(name)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def dense(x, name):
    weight, bias = affine(name)
    return x @ weight + bias


def likeliest(ids):
    n = len(ids)
    x = words[ids] + weights["transformer.wpe.weight"][:n]
    for h in (f"h.{layer}" for layer in range(6)):
        joined = dense(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn")
        query, key, value = joined.reshape(n, 3, 12, 64).transpose(1, 2, 0, 3)
        scores = query @ key.swapaxes(1, 2) / 8 + np.triu(np.full((n, n), -np.inf), 1)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ value
        x = x + dense(mixed.swapaxes(0, 1).reshape(n, -1), f"{h}.attn.c_proj")
        y = dense(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + dense(y, f"{h}.mlp.c_proj")
    return int((words @ norm(x[-1], "ln_f")).argmax())


tokenizer = tokenizers.Tokenizer.from_file("model/tokenizer.json")
ids = tokenizer.encode(sys.argv[1]).ids
for _ in range(3):
    ids.append(likeliest(ids))
print(tokenizer.decode(ids[-3:]))
