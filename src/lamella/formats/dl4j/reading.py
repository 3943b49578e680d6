"""A DL4J model as a saved-model record."""

import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from lamella.errors import ModelFileError, warn
from lamella.files import StrPath
from lamella.formats.bounds import check_depth, check_json_size
from lamella.formats.checks import check_model
from lamella.formats.dl4j import container, dialects, pieces, translation
from lamella.formats.dl4j.arrays import JAVA_OBJECT, has_oldest_layout, read_vector
from lamella.formats.dl4j.builder import Builder
from lamella.formats.dl4j.conf import Conf
from lamella.formats.dl4j.container import CONFIGURATION, DESCRIPTION, NORMALIZER, PARAMETERS, STATE, Members
from lamella.formats.dl4j.normalizers import read_normalizer
from lamella.formats.dl4j.pieces import Array, Placed
from lamella.formats.dl4j.shapes import Inlet, inlets
from lamella.formats.dl4j.topology import Topology
from lamella.formats.importing import describing
from lamella.formats.importing.builder import Assembly
from lamella.formats.importing.describing import Description, Normalizer
from lamella.nn.encoding import Scaling
from lamella.nn.lowering import lower
from lamella.nn.objective import moment_names
from lamella.nn.record import Arrays, Blueprint, Progress, SavedModel
from lamella.nn.settings import Whole


def read(
    path: StrPath,
    stated: Description,
    normalizer: Normalizer | None,
    *,
    params: StrPath | None,
    input_shape: Any,
    release: str | None,
) -> SavedModel:
    """Open a model, and warn once of all that was assumed or will train differently."""
    members = container.open_model(path, params)
    topology, noted = _configuration(members)
    if input_shape is None and noted.has("input_shape"):
        input_shape = dict(zip(topology.inputs, noted.get("input_shape", list), strict=False))
    if normalizer is not None:
        noted.fields.pop("scale", None)
    normalizer, notices = (normalizer, []) if normalizer else _own_normalizer(members, stated)
    shapes = inlets(topology, input_shape)
    flat, net = _parameters(members, release or noted.get("release", str, None))
    normalizer, as_rows = _per_pixel(normalizer, shapes, net)
    outputs = translation.build(topology, shapes, net, as_rows)
    placed = _counted(net.placed, len(flat))
    translated = translation.assemble(topology, shapes, net, outputs, as_rows)
    description = _description(noted, stated, translated.blueprint)
    blueprint = describing.described(describing.with_outputs(translated.blueprint), description, normalizer)
    counts = (topology.settings.get(key, Whole, 0) for key in ("iterationCount", "epochCount"))
    arrays = _arrays(translated, net, placed, flat, _state(members, net, placed))
    check_model(model := SavedModel(blueprint, *arrays, Progress(*counts)))
    notices += [inlet.notice for inlet in shapes.values() if inlet.notice]
    if net.notices:
        notices.append(f"It gives DL4J's outputs, but trains on differently: {'; '.join(net.notices)}.")
    if notices:
        warn(f"{path}: {' '.join(notices)}")
    return model


def _configuration(members: Members) -> tuple[Topology, Conf]:
    """The network, and what Lamella noted about it if it wrote the file."""
    topology = Topology.of(_parsed(members, CONFIGURATION))
    translation.check_known(topology)
    return topology, Conf.plain(_parsed(members, DESCRIPTION) if DESCRIPTION in members.parts else {})


def _parameters(members: Members, release: str | None) -> tuple[Array, Builder]:
    """The flat vector, and a builder that knows what its form says about the release."""
    if "noParams.marker" in members.names:
        return np.zeros(0, np.float32), Builder(0)
    if PARAMETERS not in members.parts:
        raise ModelFileError(f"It lacks {PARAMETERS}, and so has no weights.")
    flat = read_vector(data := members.parts[PARAMETERS], PARAMETERS)
    from_m1_on = dialects.is_from_m1_on(members.parts[CONFIGURATION], flat.ndim, release)
    return flat.ravel(), Builder(flat.size, has_oldest_layout(data), from_m1_on)


def _arrays(
    translated: Assembly, net: Builder, placed: list[Placed], flat: Array, state: Array | None
) -> tuple[Arrays, Arrays]:
    """The parameters and the moments of the layers that are kept."""
    keys, declared = translated.keys, lower(translated.blueprint).ledger.declarations

    def prefix(one: Placed) -> str:
        return keys.get(one.position, ".")

    params = {
        name: np.full(declared[name].value.shape, value, np.float32)
        for (position, part), value in net.constants.items()
        if (name := f"{keys.get(position, '.')}.{part}") in declared
    }
    params |= {
        name: array for name, array in pieces.split_params(placed, flat, prefix).items() if name in declared
    }
    _check_finite(params)
    wanted = {
        moment
        for name, one in declared.items()
        if one.rule
        for moment in moment_names(name, one.rule.updater)
    }
    moments = {} if state is None else pieces.split_state(placed, state, prefix)
    moments = {name: array for name, array in moments.items() if name in wanted}
    if net.summed_gradients and (
        carried := [name for name in moments if name.endswith((":velocity", ":mean"))]
    ):
        # They would push on a batch size too hard. Mean squares can stay: they keep steps as small as they were.
        net.notices.add("momentum starts afresh, since it was saved for the sum of a batch of unknown size")
        moments = {name: array for name, array in moments.items() if name not in carried}
    return params, moments


def _parsed(members: Members, name: str) -> Any:
    if name not in members.parts:
        raise ModelFileError(f"It lacks {name}.")
    try:
        check_json_size(members.parts[name])
        # Java wrote it in its platform's encoding, which matters only to layers' names.
        check_depth(plain := json.loads(members.parts[name].decode(errors="replace")))
    except RecursionError:
        raise ModelFileError(f"{name} is nested too deeply.") from None
    except ValueError as error:
        raise ModelFileError(f"{name} is not valid JSON, or is past a limit: {error}.") from None
    return plain


def _description(noted: Conf, stated: Description, blueprint: Blueprint) -> Description:
    """What the user states now, over what Lamella noted when it wrote the file."""
    by_output = zip(blueprint.wiring.heads, noted.get("classes", list, []), strict=False)
    earlier: dict[str, Any] = noted.fields | {
        "classes": {key: classes for key, classes in by_output if classes} or None
    }
    given = {name: value for name, value in msgspec.structs.asdict(stated).items() if value is not None}
    return Description(**{name: earlier.get(name) for name in Description.__struct_fields__} | given)


def _own_normalizer(members: Members, stated: Description) -> tuple[Normalizer | None, list[str]]:
    data = members.parts.get(NORMALIZER)
    if (data or b"").startswith(JAVA_OBJECT) or (data is None and "preprocessor.bin" in members.names):
        skipped = "Its preprocessing is a serialised Java object, which is never opened: scale the input as that did."
        return None, [skipped] * (stated.scale is None)
    try:
        return (None if data is None else read_normalizer(data, NORMALIZER)), []
    except ModelFileError:
        if stated.scale is None:
            raise
        return None, []


def _per_pixel(
    normalizer: Normalizer | None, shapes: Mapping[str, Inlet], net: Builder
) -> tuple[Normalizer | None, frozenset[str]]:
    """A normaliser fitted on flattened images has numbers for each pixel, so those images must come flat."""
    if normalizer is None or len(normalizer.inputs) != len(shapes):
        return normalizer, frozenset()
    scalings, names = list(normalizer.inputs), set()
    for place, (name, inlet) in enumerate(shapes.items()):
        shape, scaling = tuple(size or 0 for size in inlet.shape), scalings[place]
        if len(shape) == 3 and len(scaling.shift) == math.prod(shape) > shape[2]:
            order = net.channels_first_order(shape)
            parts = np.array([scaling.shift, scaling.scale, scaling.offset])
            scalings[place] = Scaling.of(*(parts if order is None else parts[:, order]))
            names.add(name)
    return replace(normalizer, inputs=scalings), frozenset(names)


def _counted(placed: list[Placed], count: int) -> list[Placed]:
    """The pieces that the file holds, once their sizes are seen to add up to its count."""
    for candidates in (placed, [one for one in placed if not one.piece.optional]):
        if sum(one.piece.size for one in candidates) == count:
            return candidates
    raise ModelFileError(
        f"Its layers need {sum(one.piece.size for one in placed):,} parameters, but it has {count:,}."
    )


def _check_finite(params: Arrays) -> None:
    for name, array in params.items():
        if not np.isfinite(array).all():
            raise ModelFileError(
                f"Parameter {name!r} holds NaN or infinity, as after training that diverged. Use an earlier save."
            )


def _state(members: Members, net: Builder, placed: list[Placed]) -> Array | None:
    if "updater.bin" in members.names:
        net.notices.add("the updater starts afresh, since its state is a serialised Java object")
    if not members.parts.get(STATE):
        return None
    state = read_vector(members.parts[STATE], STATE).ravel()
    # DL4J gives a convolution's two updaters each other's stretch of the state.
    muddled = any(
        (a.piece.role, b.piece.role) == ("bias", "weight")
        and a.position == b.position
        and a.updater != b.updater
        and not a.own_block
        for a, b in itertools.pairwise(placed)
    )
    if len(state) != pieces.state_length(placed) or muddled or not np.isfinite(state).all():
        net.notices.add(
            "the updater starts afresh, since its saved state does not fit the layers or is not finite"
        )
        return None
    return state
