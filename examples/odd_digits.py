"""An autoencoder finds odd digits: those that it redraws worst. Ten are laid over another to test it."""

import numpy as np
from PIL import Image

import lamella as lm

train, test = (part.x.reshape(-1, 784) / np.float32(255) for part in lm.datasets.digits())
test[:10] = np.maximum(test[:10], test[10:20].reshape(10, 28, 28).swapaxes(1, 2).reshape(10, 784))

net = lm.Network(
    [lm.Dense(256), lm.Dense(24, "identity"), lm.Dense(256), lm.Output(loss="mse", activation="sigmoid")],
    updater=lm.Adam(lm.OneCycle(0.005)),
)
net.fit(train, train, epochs=15, batch_size=64)

ranking = np.argsort(-((net.predict(test) - test) ** 2).mean(axis=1))
found = int((ranking[:20] < 10).sum())
print(f"The 20 oddest of {len(test):,} digits include {found} of the 10 that were tampered with.")

rows = [np.hstack(test[chosen].reshape(-1, 28, 28)) for chosen in (ranking[:20], ranking[-20:])]
Image.fromarray(np.uint8(255 * np.vstack(rows))).save("odd_digits.png")
print("odd_digits.png shows them, above the 20 most ordinary.")
