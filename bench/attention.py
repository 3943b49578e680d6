"""Transformer encoders beside PyTorch and ONNX Runtime, with the same weights, in interleaved rounds."""

import argparse
import functools
import io
import re
import statistics
import subprocess
import sys
import time

import numpy as np
import onnxruntime
import torch
from torch.nn import functional

import lamella as lm
from bench import machine, markdown
from lamella.engines.native.machine import instruction_set
from lamella.resources import thread_count

VOCABULARY, CLASSES, BATCH = 1000, 10, 32
# Blocks, width, heads and steps.
TRAINED = {
    "small": (2, 64, 4, 32),
    "long": (2, 64, 2, 256),
    "medium": (3, 128, 4, 128),
    "wide": (4, 256, 4, 64),
}
TRAINED |= {"large": (4, 256, 8, 256)}
# The median number of tokens, and how many texts.
TEXTS = {"sentences": (16, 256), "paragraphs": (100, 64)}

LONG_SCRIPT = """
import numpy as np, lamella as lm
net = lm.zoo.transformer(100, blocks=1, dropout=0)
net.fit(np.random.default_rng(0).integers(100, size=(8, 4096)), np.arange(8) % 2)
print(open("/proc/self/status").read())
"""


def encoder(blocks, width, heads, steps, threads):
    layers = [lm.Embedding(VOCABULARY, width, name="words"), lm.PositionEmbedding(steps, name="places")]
    layers += [lm.TransformerBlock(heads, norm_first=False, name=f"block{at}") for at in range(blocks)]
    layers += [lm.GlobalAvgPool(), lm.Output(CLASSES, name="head")]
    return lm.Network(layers, input_shape=(None,), classes=range(CLASSES), threads=threads)


class Peer(torch.nn.Module):
    """The same network. `by_hand` calls the fused attention directly, and not through TransformerEncoderLayer."""

    def __init__(self, net, heads, by_hand):
        super().__init__()
        params = {name: torch.from_numpy(array) for name, array in net.params.items()}
        self.heads, self.by_hand, width = heads, by_hand, params["words.weight"].shape[1]
        self.words, self.places = (
            torch.nn.Parameter(params[f"{name}.weight"]) for name in ("words", "places")
        )
        self.head, self.blocks = torch.nn.Linear(width, CLASSES), torch.nn.ModuleList()
        self.head.load_state_dict({"weight": params["head.weight"].T, "bias": params["head.bias"]})
        while f"{(name := f'block{len(self.blocks)}')}.expand.bias" in params:
            block = torch.nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, "gelu", batch_first=True)
            block.load_state_dict(_renamed(params, name))
            self.blocks.append(block)

    def forward(self, tokens, valid=None):
        x = functional.embedding(tokens, self.words) + self.places[: tokens.shape[1]]
        for block in self.blocks:
            if self.by_hand:
                x = self._block(block, x, None if valid is None else valid[:, None, None])
            else:
                x = block(x, src_key_padding_mask=None if valid is None else ~valid)
        return self.head(x.mean(1) if valid is None else (x * valid[..., None]).sum(1) / valid.sum(1, True))

    def _block(self, block, x, mask):
        attention = block.self_attn
        parts = functional.linear(x, attention.in_proj_weight, attention.in_proj_bias).chunk(3, -1)
        shape = (x.shape[0], x.shape[1], self.heads, attention.head_dim)
        mixed = functional.scaled_dot_product_attention(*(y.view(shape).transpose(1, 2) for y in parts), mask)
        x = block.norm1(x + attention.out_proj(mixed.transpose(1, 2).flatten(2)))
        return block.norm2(x + block.linear2(functional.gelu(block.linear1(x))))


def _renamed(params, block):
    own = {name.removeprefix(f"{block}."): array.t() for name, array in params.items()}
    found = {}
    for part, of_norm in (("weight", "gamma"), ("bias", "beta")):
        projections = [own[f"attention.{name}.{part}"] for name in ("query", "key", "value")]
        found |= {
            f"self_attn.in_proj_{part}": torch.cat(projections),
            f"self_attn.out_proj.{part}": own[f"attention.output.{part}"],
            f"linear1.{part}": own[f"expand.{part}"],
            f"linear2.{part}": own[f"contract.{part}"],
            f"norm1.{part}": own[f"attention_norm.{of_norm}"],
            f"norm2.{part}": own[f"feed_forward_norm.{of_norm}"],
        }
    return found


def raced(rounds, *jobs):
    """Each job's result in a round of warm-up, and its median seconds afterwards."""
    results, seconds = [job() for job in jobs], [[] for _ in jobs]
    for _ in range(rounds):
        for own, job in zip(seconds, jobs, strict=True):
            time.sleep(0.02)  # The last contender's threads are still spinning.
            began = time.perf_counter()
            job()
            own.append(time.perf_counter() - began)
    return results, [statistics.median(own) for own in seconds]


def multiply_adds(blocks, width, lengths):
    """Of the forward pass's products."""
    return blocks * sum(12 * width**2 * length + 2 * width * length**2 for length in map(int, lengths))


def training(name, options):
    blocks, width, heads, steps = TRAINED[name]
    work = 3 * multiply_adds(blocks, width, [steps] * BATCH)
    count, random = max(int(1e10 // work), 3), np.random.default_rng(0)
    x, y = (
        random.integers(VOCABULARY, size=(count * BATCH, steps)),
        random.integers(CLASSES, size=count * BATCH),
    )
    net = encoder(blocks, width, heads, steps, options.threads)

    def fit(peer, optimizer):
        losses = []
        for tokens, labels in zip(*(torch.from_numpy(part).split(BATCH) for part in (x, y)), strict=True):
            losses.append(functional.cross_entropy(peer(tokens), labels))
            losses[-1].backward()
            optimizer.step()
            optimizer.zero_grad()
        return losses[0].item()

    peers = [Peer(net, heads, by_hand) for by_hand in (False, True)]
    (first, *others), (own, *theirs) = raced(
        options.rounds,
        lambda: net.fit(x, y, batch_size=BATCH, shuffle=False).scores[0],
        *(functools.partial(fit, peer, torch.optim.Adam(peer.parameters(), fused=True)) for peer in peers),
    )
    np.testing.assert_allclose(others, first, rtol=1e-4)
    title = f"A step of {BATCH} × {steps} tokens: {blocks} blocks, width {width}, {heads} heads"
    yield title, work, own / count, "PyTorch", min(theirs) / count, 2


def inference(name, options):
    """The peers get batches of texts of about one length, padded ahead of time."""
    (median, count), random = TEXTS[name], np.random.default_rng(0)
    lengths = np.sort(random.lognormal(np.log(median), 0.5, count).clip(3, 256).astype(int))
    texts, batches = [random.integers(VOCABULARY, size=length) for length in lengths], []
    for rows in np.array_split(np.arange(count), 8):
        valid = torch.from_numpy(np.arange(lengths[rows].max()) < lengths[rows, None])
        tokens = [torch.from_numpy(texts[row]) for row in rows]
        batches.append((torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True), valid))
    net, order = encoder(6, 384, 12, 256, options.threads), random.permutation(count)
    peers = [Peer(net, 12, by_hand).eval() for by_hand in (False, True)]
    session, shuffled = _session(peers[1], batches[0], options.threads), [texts[row] for row in order]

    @torch.inference_mode()
    def in_pytorch(peer):
        return torch.cat([peer(*batch) for batch in batches])

    def in_runtime():
        feeds = ({"tokens": tokens.numpy(), "valid": valid.numpy()} for tokens, valid in batches)
        return torch.from_numpy(np.concatenate([session.run(None, feed)[0] for feed in feeds]))

    jobs = (
        lambda: net.output(shuffled),
        in_runtime,
        *(functools.partial(in_pytorch, peer) for peer in peers),
    )
    (answers, *others), (own, runtime, *pytorch) = raced(options.rounds, *jobs)
    for logits in others:
        np.testing.assert_allclose(logits.softmax(1)[order], answers, atol=1e-4)
    title = f"Encode {count} texts of {lengths[0]} to {lengths[-1]} tokens: 6 blocks, width 384, 12 heads"
    yield title, multiply_adds(6, 384, lengths), own, "PyTorch", min(pytorch), 2
    yield title, multiply_adds(6, 384, lengths), own, "ONNX Runtime", runtime, 1


def _session(peer, batch, threads):
    names, file, settings = ["tokens", "valid"], io.BytesIO(), onnxruntime.SessionOptions()
    free = {name: {0: "rows", 1: "time"} for name in names}
    torch.onnx.export(peer, batch, file, input_names=names, dynamic_axes=free, dynamo=False)
    settings.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file.getvalue(), settings)


def memory():
    status = subprocess.check_output([sys.executable, "-c", LONG_SCRIPT])
    peak, scores = int(re.findall(rb"VmHWM:\s*(\d+)", status)[0]) / 1e3, 8 * 4 * 4096**2 * 4 / 1e6
    return (
        f"A step of 8 × 4,096 tokens with 4 heads peaks at {peak:,.0f} MB. Its scores are {scores:,.0f} MB."
    )


def main():
    parser = argparse.ArgumentParser("python -m bench.attention", description=__doc__)
    names = [*TRAINED, *TEXTS, "memory"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--threads", type=int, default=thread_count(None))
    parser.add_argument("--rounds", type=int, default=5)
    options, rows = parser.parse_args(), []
    torch.set_num_threads(options.threads)
    peak = 1e9 * machine.peak_gflops(instruction_set().name, options.threads)
    for name in (name for name in options.only if name != "memory"):
        for title, work, own, peer, theirs, wanted in (training if name in TRAINED else inference)(
            name, options
        ):
            times = markdown.duration(own), f"{2 * work / own / peak:.0%}", peer, markdown.duration(theirs)
            goal = markdown.goal(f"{wanted}×", theirs / own >= wanted)
            rows.append([title, *times, markdown.ratio(theirs / own), goal])
    print(markdown.table(["Job", "Lamella", "Of the FMA peak", "Peer", "Its time", "Ratio", "Goal"], rows))
    if "memory" in options.only:
        print(memory())


if __name__ == "__main__":
    main()
