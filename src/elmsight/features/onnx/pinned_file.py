"""A file on the Hugging Face Hub, pinned by its revision and its SHA-256."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from elmsight.extras import require_extra


@dataclass(frozen=True)
class PinnedFile:
    """The weights of a network. `parameter` names the option that takes a local copy."""

    title: str
    repository: str
    revision: str
    file_bytes: int
    sha256: str
    filename: str = field(default="model.safetensors", kw_only=True)
    license: str = field(default="Apache-2.0", kw_only=True)
    parameter: str = field(default="features", kw_only=True)

    @property
    def source(self) -> str:
        return f"{self.filename} from https://huggingface.co/{self.repository}/tree/{self.revision}"

    def download_weights(self) -> Path:
        """Return the weights' directory in the Hugging Face cache, downloading them on a miss."""
        with require_extra("pretrained", f"Downloading {self.title}"):
            from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # hf_hub_download can send a request even when the file is cached.
        path = try_to_load_from_cache(self.repository, self.filename, revision=self.revision)
        if isinstance(path, str):
            return Path(path).parent
        try:
            path = hf_hub_download(self.repository, self.filename, revision=self.revision)
        except Exception as error:  # the client propagates its HTTP library's errors, which vary
            raise OSError(
                f"{self.title} could not be downloaded ({type(error).__name__}); put {self.source} "
                f"in a directory, and pass it as --{self.parameter} ./DIRECTORY or "
                f"{self.parameter}='./DIRECTORY'."
            ) from error
        return Path(path).parent

    def resolve_file(self, path: Path) -> Path:
        """Return `path`, or if that is a directory, the path of this file in it."""
        return path / self.filename if path.is_dir() else path

    def matches_size(self, path: Path) -> bool:
        path = self.resolve_file(path)
        return path.is_file() and path.stat().st_size == self.file_bytes

    def matches_hash(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256

    def read_verified(self, path: Path) -> bytes:
        """Return the content of the file or directory `path`, which must have the pinned hash."""
        path = self.resolve_file(path)
        data = path.read_bytes() if self.matches_size(path) else b""
        if not self.matches_hash(data):
            raise ValueError(
                f"{path} does not have {self.title}'s SHA-256; replace it with {self.source}."
            )
        return data
