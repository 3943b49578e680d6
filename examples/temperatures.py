"""An LSTM forecasts tomorrow's lowest temperature better than repeating today's.

Usage: python temperatures.py daily-min-temperatures.csv (Australian Bureau of Meteorology).
"""

import sys

import lamella as lm

path = sys.argv[1] if sys.argv[1:] else sys.exit(__doc__)
days = lm.read_series(path, window=14)
train, test = days.split(test=0.2)  # The latest fifth.

net = lm.Network([lm.LSTM(16), lm.Output(loss="mse")], updater=lm.Adam(lm.OneCycle(0.01)))
net.fit(train, epochs=15)
evaluation = net.evaluate(test)
print(evaluation)

latest = lm.read_series(path, schema=days.schema, latest=True)
print(f"\nThe day after the file ends: {net.predict(latest)[0]:.1f} °C")
