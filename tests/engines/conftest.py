import pytest

from lamella.engines.native import engine


class Plans(list):
    """The stages of every plan that gets made."""

    def calls(self, at=-1):
        return [call for stage in self[at] for job in stage.jobs for call in job.calls]

    def kernels(self, at=-1):
        return [call.kernel for call in self.calls(at)]


@pytest.fixture
def plans(monkeypatch):
    made, schedule = Plans(), engine.schedule
    monkeypatch.setattr(engine, "schedule", lambda *arguments: made.append(schedule(*arguments)) or made[-1])
    return made
