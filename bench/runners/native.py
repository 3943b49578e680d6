"""Lamella, through `fit` and `output` with their defaults."""

import lamella as lm
from bench.runners import Base


class Runner(Base):
    def __init__(self, job, precision=None):
        super().__init__(job)
        self.precision = precision
        self.net = lm.Network.from_spec(job.spec, precision=precision)

    def restart(self, params, seed):
        self.net = lm.Network.from_spec(self.job.spec | {"seed": seed}, precision=self.precision)
        self.net.set_params(params)

    def train(self, order):
        self.net.fit(
            self.x, self.job.y, epochs=len(order) * self.job.batch // len(self.x), batch_size=self.job.batch
        )

    def forward(self, x):
        return self.net.output(x)

    def infer(self):
        run, x = self.net.output, self.x
        for _ in range(self.job.calls):
            self._answers = run(x)
