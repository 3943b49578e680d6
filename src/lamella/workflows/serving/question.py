"""What a request asks: JSON, one file as the body, or the files of a form."""

import io
import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any, TypeVar, cast

import msgspec
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, FormParser, parse_options_header
from python_multipart.multipart import File as Part

from lamella.data.sources.files import File
from lamella.data.sources.origin import Origin, locate
from lamella.errors import DataError, unknown

T = TypeVar("T")
Row = dict[str, str | float | int | bool | None]
# A row as an application has it: with lists, and with objects up to four deep.
_Fields = dict[str, str | float | int | bool | list[Any] | T | None]
_Record = _Fields[_Fields[_Fields[_Fields[_Fields[None]]]]]
_Axis = list[float | bool | T | None]
# Numbers alone, on up to four axes: `predict` would take a string for the path of a file.
_Array = _Axis[_Axis[_Axis[list[float | bool | None]]]]

SWITCHES = ("explain", "latest")
"""What a request may turn on: in its query, its JSON or its form."""
SETTINGS = (*SWITCHES, "interval", "output")
"""All that it may set there."""

_FORMS = 'Send {"rows": [{"column": value}]} or {"x": [[numbers]]}.'
_UPLOAD = "the upload"
_MARK = b"\xef\xbb\xbf"
_STARTS_A_QUESTION = re.compile(
    # A record may begin with a column of such a name too. A threshold is not to be passed over in silence.
    rb'\s*\{\s*(?:"(?:%b|threshold)"\s*:.*?)?"(?:rows|x)"\s*:\s*[\[{]' % "|".join(SETTINGS).encode(),
    re.DOTALL,
)
_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}


class Rows(msgspec.Struct, forbid_unknown_fields=True):
    """The plainest request."""

    rows: list[Row]


class _Json(msgspec.Struct, forbid_unknown_fields=True):
    """Examples are left unparsed until they have been counted. One at a time, other threads get their turns."""

    rows: list[msgspec.Raw] | None = None
    x: list[msgspec.Raw] | dict[str, list[msgspec.Raw]] | None = None
    explain: bool = False
    latest: bool = False
    interval: float | None = None
    output: str | int | bool | None = None


class Question(msgspec.Struct, kw_only=True):
    """One of: `rows` by column name or as texts, `x` as `Network.predict` takes it, or uploaded `files`.

    long: of a series, name each example by the times of all its steps, and not only the first and the last.
    output: the class or the target to explain.
    """

    rows: list[Row | str] | None = None
    x: object = None
    files: Origin | None = None
    explain: bool = False
    latest: bool = False
    long: bool = False
    interval: float | None = None
    output: str | None = None

    @classmethod
    def of(cls, body: bytes, content_type: str, query: Mapping[str, str], max_rows: int) -> "Question":
        """The content decides as well as the type, since `curl -d` calls everything a form."""
        kind, options = parse_options_header(content_type)
        switches = {name: _setting(name, value) for name, value in query.items() if name in SETTINGS}
        if kind.lower() == b"multipart/form-data":
            question = _from_form(body, options.get(b"boundary"))
        elif kind.lower() == b"application/json" or _STARTS_A_QUESTION.match(body[:999].removeprefix(_MARK)):
            question = _from_json(body.removeprefix(_MARK), max_rows)
        else:
            question = cls(files=_upload(_UPLOAD, body))
        return msgspec.structs.replace(question, **switches)


def check_count(count: int, max_rows: int) -> None:
    """Refuse more examples than a request may have."""
    if count > max_rows:
        raise DataError(f"A request may have at most {max_rows:,} examples. Send fewer at a time.")


def _setting(name: str, value: str) -> bool | float | str:
    if name == "output":
        return value
    if name not in SWITCHES:
        try:
            return float(value)
        except ValueError:
            raise DataError(f"{name} is a share such as 0.9, not {value[:40]!r}.") from None
    if value.lower() not in _TRUTHS:
        raise DataError(f"{name} is true or false, not {value[:40]!r}.")
    return _TRUTHS[value.lower()]


_ROW, _EXAMPLE = msgspec.json.Decoder(Row | str), msgspec.json.Decoder(float | bool | _Array | None)

_RECORD = msgspec.json.Decoder(_Record)


def _row(text: msgspec.Raw) -> Row | str:
    try:
        return _ROW.decode(text)
    except msgspec.ValidationError:
        return dict(_cells(_RECORD.decode(text)))


def _cells(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Named as in a file of JSON: `address.city`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _from_json(body: bytes, max_rows: int) -> Question:
    place = ""

    def parsed(examples: list[msgspec.Raw], decode: Callable[[msgspec.Raw], T]) -> list[T]:
        nonlocal place
        check_count(len(examples), max_rows)
        found = []
        for number, example in enumerate(examples):
            place = f" in row {number}"
            found.append(decode(example))
        return found

    try:
        sent = msgspec.json.decode(body, type=_Json)
        question = Question(explain=sent.explain, latest=sent.latest, interval=sent.interval)
        question.output = None if sent.output is None else str(sent.output)
        if (sent.rows is None) == (sent.x is None):
            raise DataError(_FORMS)
        if sent.rows is not None:
            if not 0 < len(sent.rows) <= max_rows:
                raise DataError(f"Send from 1 to {max_rows:,} rows, not {len(sent.rows):,}.")
            question.rows = parsed(sent.rows, _row)
        elif isinstance(sent.x, dict):
            question.x = {name: parsed(part, _EXAMPLE.decode) for name, part in sent.x.items()}
        else:
            question.x = parsed(sent.x or [], _EXAMPLE.decode)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        advice = "JSON has no NaN: give null where a value is unknown." if b"NaN" in body else _FORMS
        raise DataError(f"The request cannot be read{place}: {error}. {advice}") from error
    return question


def _from_form(body: bytes, boundary: bytes | None) -> Question:
    uploads, switches, ended = list[Origin](), dict[str, bool | float | str](), list[bool]()

    def on_field(field: Field) -> None:
        name = (field.field_name or b"").decode(errors="replace")
        if name not in SETTINGS:
            raise DataError(
                f"{unknown('field', name[:40], SETTINGS)} Send a file as curl -F file=@NAME does."
            )
        switches[name] = _setting(name, (field.value or b"").decode(errors="replace"))

    def on_file(part: Part) -> None:
        name = re.split(r"[/\\]", (part.file_name or b"").decode(errors="replace"))[-1]
        uploads.append(_upload(name or _UPLOAD, cast(io.BytesIO, part.file_object).getvalue()))

    try:
        in_memory = {"MAX_MEMORY_FILE_SIZE": math.inf}
        parser = FormParser(
            "multipart/form-data", on_field, on_file, lambda: ended.append(True), boundary, config=in_memory
        )
        parser.write(body)
    except FormParserError as error:
        raise DataError(f"The form cannot be read: {error}.") from error
    if not (ended and uploads):
        raise DataError("The form holds no whole file. Send one as curl -F file=@NAME does.")
    return msgspec.structs.replace(Question(files=locate(uploads)), **switches)


def _upload(name: str, content: bytes) -> Origin:
    """The name is only shown, and tells the format. It is never a path."""
    opener = partial[IO[bytes]](io.BytesIO, content)
    return Origin(name, "file", (File(name, size=len(content), opener=opener),))
