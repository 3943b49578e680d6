"""A causal transformer learns Python from its standard library, a character at a time, and then writes some."""

import sysconfig
from pathlib import Path

import numpy as np

import lamella as lm

STEPS, TEMPERATURE = 64, 0.6

modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
text = b"".join(module.read_bytes() for module in modules).replace(b"    ", b"\t")
passages = np.frombuffer(text, np.uint8, 48_000 * (STEPS + 1)).clip(max=127).reshape(-1, STEPS + 1)

blocks = [lm.TransformerBlock(heads=4, causal=True)] * 2
net = lm.Network(
    [lm.Embedding(128, 64), lm.PositionEmbedding(STEPS), *blocks, lm.LayerNorm(), lm.Output()],
    classes=range(128),
    updater=lm.Adam(lm.OneCycle(0.006)),
)
history = net.fit(
    passages[:, :-1], passages[:, 1:], batch_size=16, validation=0.05, listeners=[lm.ProgressBar()]
)
print(f"It guesses {history.validation[-1]['accuracy']:.0%} of held-out characters.\n")

# The stepper shows the network the last STEPS characters.
step, rng, written = net.stepper(), np.random.default_rng(0), bytearray(b"\nclass ")
for position in range(600):
    odds = step(np.array([written[position]]))[0].astype(float) ** (1 / TEMPERATURE)
    if position == len(written) - 1:
        written.append(rng.choice(128, p=odds / odds.sum()))
print(written.decode().expandtabs(4))
