"""A pretrained model's files: in a folder, or on the Hugging Face Hub."""

from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import msgspec

from lamella.errors import FileError, ModelFileError
from lamella.formats.bounds import check_json_size

T = TypeVar("T")

CONFIG = "config.json"

_SECONDS_TO_ANSWER = 10


class Repository:
    """The files in the folder `name`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def find(self, file: str) -> Path | None:
        """Where a file is on this machine, if the model has it."""
        path = Path(self.name, file)
        return path if path.is_file() else None

    def read(self, file: str) -> bytes:
        """The contents of a file that the model must have."""
        if (path := self.find(file)) is None:
            raise ModelFileError(f"It has no {file}.")
        try:
            contents = path.read_bytes()
        except OSError as error:
            raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
        if contents.startswith(b"version https://git-lfs"):
            raise ModelFileError(f"Its {file} is a Git LFS pointer. Run git lfs pull in that folder.")
        return contents

    def settings(self, file: str, kind: type[T]) -> T:
        """A JSON file, as a checked type."""
        check_json_size(text := self.read(file).removeprefix(b"\xef\xbb\xbf"))
        try:
            return msgspec.json.decode(text, type=kind)
        except (ValueError, RecursionError) as error:
            raise ModelFileError(f"Its {file} cannot be used: {error}.") from error


class HubRepository(Repository):
    """The files of a model on the Hub. Those in the client's cache are taken without going online."""

    def find(self, file: str) -> Path | None:
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            if (cached := hub.try_to_load_from_cache(self.name, file)) is not None:
                return Path(cached) if isinstance(cached, str) else None  # Or it is known to be absent.
            if (
                file == CONFIG
            ):  # Without a network this fails at once, where a download retries for half a minute.
                hub.get_hf_file_metadata(hub.hf_hub_url(self.name, file), timeout=_SECONDS_TO_ANSWER)
            return Path(hub.hf_hub_download(self.name, file))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.OfflineModeIsEnabled as error:
            raise self._unavailable("HF_HUB_OFFLINE is set") from error
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise FileError(
                f"There is no file or folder {self.name}, and the Hugging Face Hub offers no such model. "
                "Check the name; for a private model, set HF_TOKEN."
            ) from error
        except Exception as error:  # Those of the client's HTTP library, which differs between its releases.
            if (
                getattr(getattr(error.__cause__, "response", None), "status_code", None)
                == HTTPStatus.NOT_FOUND
            ):
                return None  # A mirror does not say that it is the file that is missing, as the Hub does.
            raise self._unavailable(str(error).strip().partition("\n")[0] or type(error).__name__) from error

    def _unavailable(self, reason: str) -> FileError:
        return FileError(
            f"Cannot download {self.name} from the Hugging Face Hub: {reason.rstrip('.')}. Go online once, or "
            "copy that model's folder from another machine and give the folder in place of its name."
        )
