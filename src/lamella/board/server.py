"""The board, on its port."""

import secrets
from collections.abc import Sequence
from urllib.parse import quote

from lamella.files import StrPath
from lamella.workflows.serving import listening

PORT = 8417


class Board(listening.Listening):
    """A board that has its port. `serve()` answers until Ctrl-C; in a `with` block, it answers from a thread.

    Args:
        folder: Where to look for runs, searches and models.
        host: The address to listen on. Runs can be removed only if this machine alone can reach the board.
        port: 0 takes any free one.
        allow_hosts: Further names by which this machine may be called.
        token: What visitors must bring; by default LAMELLA_TOKEN. If there is none and other machines can reach
            `host`, one is made up. It is `token`, and `link` is the address with it.
    """

    def __init__(
        self,
        folder: StrPath = ".",
        *,
        host: str = "127.0.0.1",
        port: int = PORT,
        allow_hosts: Sequence[str] = (),
        token: str | None = None,
    ) -> None:
        listening.require_server("board", "The board")
        from lamella.board.app import make_app
        from lamella.board.folder import Folder

        listening.check_address(host, port)
        self.token = listening.chosen_token(token)
        if self.token is None and not listening.is_loopback(host):
            self.token = secrets.token_hex(16)
        private = listening.is_loopback(host) and not allow_hosts
        super().__init__(make_app(Folder(folder, removes=private), allow_hosts, self.token), host, port, 2)
        self.link = f"{self.url}?token={quote(self.token, '')}" if self.token else self.url
