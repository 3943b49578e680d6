import pytest

from lamella.engines.native import engine


class Plans(list):
    """The stages of every plan that gets made."""

    def kernels(self, at=-1):
        return [call.kernel for stage in self[at] for job in stage.jobs for call in job.calls]


@pytest.fixture
def plans(monkeypatch):
    made, schedule = Plans(), engine.schedule
    monkeypatch.setattr(engine, "schedule", lambda *arguments: made.append(schedule(*arguments)) or made[-1])
    return made
