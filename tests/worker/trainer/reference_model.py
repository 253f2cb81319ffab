"""docs/method.md in plain PyTorch and fp64, sharing no code with the trainer.

It also draws the initial weights and the batches by itself, so a change to either fails the parity
tests. Such a change needs a new recipe version.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass
class Recipe:
    layers: int
    heads: int
    width: int
    seq_len: int
    batch_size: int
    steps: int
    lr: float
    warmup_steps: int
    seed: int = 1
    norm: str = "pre"
    decay: str = "harmonic"
    step_size: float = 1
    clamp: float = math.pi / 4
    embedding_norm: bool = True
    input_norm: bool = False
    norm_layer: str = "layernorm"
    positions: str = "rotary"
    tie_embeddings: bool = False
    beta1: float = 0.9
    beta2: float = 0.95
    weight_decay: float = 0.1
    grad_clip: float = 1


def scramble(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def random_bits(key: int, index: int) -> int:
    return scramble((scramble(key) + (index + 1) * 0x9E3779B97F4A7C15) % 2**64)


def initial_draw(seed: int, name: str, count: int) -> Tensor:
    for letter in name.encode():
        seed = random_bits(seed, letter)
    halves = np.array([divmod(random_bits(seed, i), 2**32) for i in range(count)], np.float32)
    length, turn = torch.from_numpy(halves).double().T
    return 0.02 * (-2 * ((length + 1) / 2**32).log()).sqrt() * (math.tau * turn / 2**32).cos()


def batch_offsets(tokens: int, recipe: Recipe, step: int) -> list[int]:
    windows = max(1, tokens // recipe.seq_len - 1)
    side = 2 ** ((windows.bit_length() + 1) // 2)
    offsets = []
    for drawn in range((step - 1) * recipe.batch_size, step * recipe.batch_size):
        key, index = random_bits(recipe.seed, drawn // windows), drawn % windows
        while True:
            high, low = divmod(index, side)
            for turn in range(6):
                high, low = low, high ^ random_bits(random_bits(key, turn), low) % side
            index = high * side + low
            if index < windows:
                break
        start = random_bits(key, 6) % (tokens - windows * recipe.seq_len)
        offsets.append(start + index * recipe.seq_len)
    return offsets


def matrix(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, columns))


def gain(recipe: Recipe) -> nn.Parameter:
    return nn.Parameter(torch.ones(recipe.width))


def normalise(recipe: Recipe, x: Tensor, scale: Tensor) -> Tensor:
    if recipe.norm_layer == "layernorm":
        x = x - x.mean(-1, keepdim=True)
    return scale * x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()


def rotate(x: Tensor) -> Tensor:
    length, size = x.shape[-2:]
    angles = torch.outer(torch.arange(length), 10000 ** (-torch.arange(0, size, 2).double() / size))
    turned = torch.complex(*x.chunk(2, -1)) * (1j * angles).exp()
    return torch.cat([turned.real, turned.imag], -1)


class Sublayer(nn.Module):
    def __init__(self, recipe: Recipe, block: int):
        super().__init__()
        self.recipe, self.block = recipe, block
        if recipe.norm != "geonorm" or recipe.input_norm:
            self.norm = gain(recipe)
        if recipe.norm == "sandwich":
            self.output_norm = gain(recipe)

    def f(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def n(self, x: Tensor) -> Tensor:
        return normalise(self.recipe, x, self.norm)

    def forward(self, x: Tensor) -> Tensor:
        match self.recipe.norm:
            case "pre":
                return x + self.f(self.n(x))
            case "post":
                return self.n(x + self.f(x))
            case "deepnorm":
                return self.n((2 * self.recipe.layers) ** 0.25 * x + self.f(x))
            case "sandwich":
                return x + normalise(self.recipe, self.f(self.n(x)), self.output_norm)
        return self.geodesic(x, self.f(self.n(x) if self.recipe.input_norm else x))

    def geodesic(self, x: Tensor, s: Tensor) -> Tensor:
        k, layers = self.block, self.recipe.layers
        decays = {"harmonic": 1 / (k + 1), "sqrt": (k + 1) ** -0.5, "linear": 1 - k / layers}
        radius = x.norm(dim=-1, keepdim=True)
        v = s - (x * s).sum(-1, keepdim=True) / radius**2 * x
        ratio = v.norm(dim=-1, keepdim=True) / radius
        self.clamped = ratio > self.recipe.clamp
        theta = ratio.clamp(max=self.recipe.clamp) * self.recipe.step_size
        theta = theta * decays.get(self.recipe.decay, 1)
        return theta.cos() * x + radius * theta.sin() * functional.normalize(v, dim=-1)


class Attention(Sublayer):
    def __init__(self, recipe: Recipe, block: int):
        super().__init__(recipe, block)
        self.qkv = matrix(3 * recipe.width, recipe.width)
        self.output = matrix(recipe.width, recipe.width)

    def f(self, x: Tensor) -> Tensor:
        heads = (*x.shape[:2], self.recipe.heads, -1)
        q, k, v = ((x @ w.T).view(heads).transpose(1, 2) for w in self.qkv.chunk(3))
        if self.recipe.positions == "rotary":
            q, k = rotate(q), rotate(k)
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        future = torch.ones_like(scores).triu(1).bool()
        mixed = scores.masked_fill(future, -math.inf).softmax(-1) @ v
        return mixed.transpose(1, 2).reshape(x.shape) @ self.output.T


class FeedForward(Sublayer):
    def __init__(self, recipe: Recipe, block: int):
        super().__init__(recipe, block)
        self.expand = matrix(4 * recipe.width, recipe.width)
        self.output = matrix(recipe.width, 4 * recipe.width)

    def f(self, x: Tensor) -> Tensor:
        return functional.gelu(x @ self.expand.T) @ self.output.T


class Model(nn.Module):
    def __init__(self, recipe: Recipe, vocab_size: int):
        super().__init__()
        self.recipe = recipe
        self.embedding = matrix(vocab_size, recipe.width)
        if recipe.positions == "learned":
            self.positions = matrix(recipe.seq_len, recipe.width)
        self.blocks = nn.ModuleList(nn.Sequential() for _ in range(recipe.layers))
        for k, block in enumerate(self.blocks):
            block.add_module("attention", Attention(recipe, k))
            block.add_module("feed_forward", FeedForward(recipe, k))
        if recipe.norm not in ("post", "deepnorm"):
            self.final = nn.ParameterDict({"norm": gain(recipe)})
        if not recipe.tie_embeddings:
            self.head = matrix(vocab_size, recipe.width)
        self.double()
        self.initialise()

    @torch.no_grad()
    def initialise(self) -> None:
        recipe = self.recipe
        for name, weight in self.named_parameters():
            if weight.dim() == 1:
                continue
            weight.copy_(initial_draw(recipe.seed, name, weight.numel()).view_as(weight))
            if recipe.norm == "deepnorm" and name.startswith("blocks"):
                scaled = weight[2 * recipe.width :] if name.endswith("qkv") else weight
                scaled *= (8 * recipe.layers) ** -0.25
            elif recipe.norm != "post" and name.endswith("output"):
                weight.div_(math.sqrt(2 * recipe.layers))

    def forward(self, tokens: np.ndarray, offsets: Any) -> Tensor:
        """The mean loss. `states` keeps what entered the first block and left each one."""
        recipe = self.recipe
        windows = torch.tensor(np.stack([tokens[i : i + recipe.seq_len + 1] for i in offsets]))
        x = self.embedding[windows[:, :-1].long()]
        if recipe.positions == "learned":
            x = x + self.positions
        if recipe.norm == "geonorm" and recipe.embedding_norm:
            x = math.sqrt(recipe.width) * functional.normalize(x, dim=-1)
        self.states = [x]
        for block in self.blocks:
            x = block(x)
            self.states.append(x)
        if hasattr(self, "final"):
            x = normalise(recipe, x, self.final["norm"])
        logits = x @ (self.embedding if recipe.tie_embeddings else self.head).T
        return functional.cross_entropy(logits.mT, windows[:, 1:].long())

    @torch.no_grad()
    def validation_loss(self, tokens: np.ndarray) -> float:
        return self(tokens, range(0, len(tokens) - self.recipe.seq_len, self.recipe.seq_len)).item()


@dataclass
class Step:
    loss: float
    grad_norm: float
    lr: float
    gradients: dict[str, Tensor]  # before clipping


def train(model: Model, tokens: np.ndarray) -> list[Step]:
    """The whole run, on a cosine schedule."""
    recipe = model.recipe
    groups = [
        {"params": [w for w in model.parameters() if w.dim() == dims], "weight_decay": decay}
        for dims, decay in [(2, recipe.weight_decay), (1, 0)]
    ]
    optimizer = torch.optim.AdamW(groups, betas=(recipe.beta1, recipe.beta2))
    steps = []
    for step in range(1, recipe.steps + 1):
        progress = (step - recipe.warmup_steps) / (recipe.steps - recipe.warmup_steps)
        share = 0.55 + 0.45 * math.cos(math.pi * progress)
        lr = recipe.lr * (share if progress > 0 else step / recipe.warmup_steps)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.zero_grad()
        loss = model(tokens, batch_offsets(len(tokens), recipe, step))
        loss.backward()
        gradients = {n: w.grad.clone() for n, w in model.named_parameters() if w.grad is not None}
        norm = nn.utils.clip_grad_norm_(model.parameters(), recipe.grad_clip or math.inf)
        optimizer.step()
        steps.append(Step(loss.item(), norm.item(), lr, gradients))
    return steps
