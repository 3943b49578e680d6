"""The one way to train: what `Network.fit` does, and so every command and estimator."""

from msgspec.structs import replace

from lamella.fitting.plan import Plan
from lamella.fitting.session import Session, Show
from lamella.model.preparing import Request
from lamella.model.state import Model
from lamella.model.trunk import BACKBONE
from lamella.training.loop import check_listeners
from lamella.training.run import UNFINISHED, History


def fit_plan(model: Model, request: Request, adopt: Show, show: Show) -> History:
    """Train a model by its plan. What the request gives outright comes before what the plan says.

    adopt: puts a model in the place of `model` in the caller's network, and gives that network.
    show: gives another network around a model, such as a member of an ensemble.
    """
    plan, listeners = Plan.of_model(model, request.resume), check_listeners(request.listeners)
    if plan.members > 1 and request.options.get("epochs") == 0:
        plan = Plan(plan.network)  # Only the preprocessing is settled, and members share that of all rows.
    if BACKBONE in model.notes and model.blueprint.tokeniser and not model.blueprint.outputs:
        from lamella.fitting.tokenising import with_own_texts

        model, request = with_own_texts(model, request)
    request = replace(request, calibrate=plan.calibrate)
    if request.validation is None:
        request = replace(request, validation=plan.validation)
    if plan.members > 1 or (request.resume and f"{UNFINISHED}/member1" in model.notes):
        from lamella.fitting.ensemble import Ensemble  # A single network starts sooner without it.

        return Ensemble(model, plan, request, listeners, show).train(adopt)
    session = Session(model, replace(request, listeners=[*plan.stopping(), *listeners]), plan.fine_tune)
    return session.train(adopt(session.model))
