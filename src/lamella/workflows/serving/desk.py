"""Taking a request's body, and giving its work to a thread that it need not share with larger ones."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Receive

from lamella.errors import DataError, Remedy, unknown
from lamella.workflows.serving.question import SETTINGS, Question
from lamella.workflows.serving.served import Reply, Served

_QUICK_BYTES, _SMALL_BYTES = 1 << 14, 1 << 16
_LARGEST_BODIES_HELD = 16
_SECONDS_OF_SILENCE = 30
_ENCODER = msgspec.json.Encoder()
_Show = Callable[[Question], bytes]


class Desk:
    """A few plain rows are answered at once. Other small requests and large ones have threads of their own.

    max_bytes, max_rows: the most that one request may bring.
    """

    def __init__(self, max_bytes: int, max_rows: int) -> None:
        self.max_bytes, self.max_rows, self._held = max_bytes, max_rows, 0
        self._small, self._large = (ThreadPoolExecutor(count, "lamella-request") for count in (4, 2))

    async def answer(
        self,
        served: Served,
        headers: Mapping[bytes, bytes],
        query: Mapping[str, str],
        receive: Receive,
        show: _Show | None = None,
    ) -> tuple[bytes, int]:
        """The reply as JSON, and how many examples it is for; or whatever `show` makes of the question, and 0."""
        if query and show is None:
            for name in query.keys() - {"model", *SETTINGS}:
                raise HTTPException(400, unknown("parameter", name[:100], ["model", *SETTINGS]))
        declared = int(headers.get(b"content-length", -1))
        self._check_room(declared, declared)
        chunks, size, more = list[bytes](), 0, True
        try:
            while more:
                # A timer would cost a small request a tenth of its time, and one that stalls holds next to nothing.
                small = 0 <= declared <= _QUICK_BYTES
                message = await (receive() if small else asyncio.wait_for(receive(), _SECONDS_OF_SILENCE))
                if message["type"] != "http.request":
                    raise HTTPException(400, "The request was cut short.")
                chunk, more = message.get("body", b""), message.get("more_body", False)
                size, self._held = size + len(chunk), self._held + len(chunk)
                self._check_room(size, 0)
                chunks.append(chunk)
            body = b"".join(chunks)
            chunks.clear()
            plain = size <= _QUICK_BYTES and query.keys() <= {"model"} and show is None
            if plain and (reply := served.quick_answer(body)) and len(reply["predictions"]) <= self.max_rows:
                return _encoded(reply)
            return await self._in_thread(
                served, body, headers.get(b"content-type", b"").decode("latin-1"), query, show
            )
        except TimeoutError:
            raise HTTPException(
                408, f"Nothing more of the request came for {_SECONDS_OF_SILENCE} seconds."
            ) from None
        finally:
            self._held -= size

    async def _in_thread(
        self, served: Served, body: bytes, content_type: str, query: Mapping[str, str], show: _Show | None
    ) -> tuple[bytes, int]:
        def work() -> tuple[bytes, int]:
            question = Question.of(body, content_type, query, self.max_rows)
            try:
                return (show(question), 0) if show else _encoded(served.answer(question, self.max_rows))
            except DataError as error:
                if cell := error.cell:  # A request has none of the flags on how a table is written.
                    raise cell._replace(remedy=Remedy(cell.remedy.by_hand)).error() from error
                raise

        slow = len(body) > _SMALL_BYTES or "explain" in query or b'"explain"' in body
        return await asyncio.get_running_loop().run_in_executor(self._large if slow else self._small, work)

    def _check_room(self, size: int, to_come: int) -> None:
        if size > self.max_bytes:
            raise HTTPException(
                413, f"A request may have at most {self.max_bytes / (1 << 20):g} MB. Send less at a time."
            )
        if size > _SMALL_BYTES and self._held + to_come > _LARGEST_BODIES_HELD * self.max_bytes:
            raise HTTPException(503, "Too many large requests are waiting. Try again.", {"Retry-After": "1"})


def _encoded(reply: Reply) -> tuple[bytes, int]:
    predictions = reply["predictions"]
    first = next(iter(predictions.values())) if isinstance(predictions, dict) else predictions
    return _ENCODER.encode(reply), len(first)
