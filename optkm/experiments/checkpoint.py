"""A folder of finished fits, one JSON file each."""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

FORMAT = 1


class Checkpoint:
    """Outcomes by key. A file appears whole or not at all, so runs may be killed, and may share the folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, key: str) -> dict[str, Any] | None:
        """The saved outcome, or None if its file is absent, damaged or of another format."""
        try:
            record = json.loads((self.folder / f"{key}.json").read_bytes())
            intact = record["format"] == FORMAT and record["checksum"] == _checksum(key, record["outcome"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return record["outcome"] if intact else None

    def save(self, key: str, outcome: dict[str, Any]) -> None:
        draft = self.folder / f"{uuid4().hex}.part"
        draft.write_text(json.dumps({"format": FORMAT, "checksum": _checksum(key, outcome), "outcome": outcome}))
        draft.replace(self.folder / f"{key}.json")


def _checksum(key: str, outcome: dict[str, Any]) -> str:
    return sha256(json.dumps([key, outcome]).encode()).hexdigest()
