"""A run's folder. docs/formats.md describes it."""

import contextlib
import itertools
import os
import re
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from rolloutlab.core.errors import FormatError, RunExistsError, StorageError
from rolloutlab.core.ids import EpisodeId, derive_seed
from rolloutlab.episodes import archive, storage
from rolloutlab.evaluation.plan import Plan

FORMAT = 1
HEADER, JOURNAL = "run.json", "episodes.jsonl"
_OURS = (HEADER, JOURNAL, "summary.json", "summary.csv", "episodes", "videos")


class Header(msgspec.Struct, kw_only=True):
    """``run.json``."""

    format: int
    created: str
    name: str | None
    metadata: dict[str, Any]
    policy: str
    settings: dict[str, Any]
    versions: dict[str, str]
    renderer: str | None
    plan: Plan
    stopped: str | None = None


class Record(msgspec.Struct, kw_only=True, gc=False):
    """A line of ``episodes.jsonl``. Of several for one episode, the last counts."""

    task: str
    seed: int
    outcome: Literal["success", "failure", "error", "unscored"]
    success: bool | None = False
    steps: int = 0
    truncated: bool = False
    total_reward: float | None = 0.0
    chunks: int = 0
    clipped: int = 0
    policy_sec: float = 0.0
    elapsed_sec: float = 0.0
    attempts: int = 1
    stage: str | None = None
    error: str | None = None
    traceback: str | None = None
    has_episode: bool = False

    @property
    def id(self) -> EpisodeId:
        return EpisodeId(self.task, self.seed)


class RunFolder:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        """With no `path`, a temporary folder that goes when this object does."""
        self.temporary = path is None
        if path is None:
            path = tempfile.mkdtemp(prefix="rolloutlab-run-")
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        self.path = Path(path).expanduser().absolute()
        self._appending = threading.Lock()

    def episode_path(self, episode: EpisodeId) -> Path:
        return self.path / "episodes" / f"{file_stem(episode)}.npz"

    def video_path(self, episode: EpisodeId) -> Path:
        return self.path / "videos" / f"{file_stem(episode)}.mp4"

    @property
    def holds_run(self) -> bool:
        return (self.path / HEADER).exists()

    def refuse_overwriting(self, *, resume: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise RunExistsError(f"out must be a folder, but {self.path} is a file. Choose another name.")
        if self.holds_run and not resume:
            raise RunExistsError(
                f"{self.path} already holds a run. Choose another folder, or pass resume=True (--resume) "
                "to finish that run with the same policy."
            )
        if not self.holds_run and (taken := [name for name in _OURS if (self.path / name).exists()]):
            raise RunExistsError(
                f"{self.path} holds no run, but has a {taken[0]} that a run would overwrite. Choose another folder."
            )

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer, and clear away what a killed one left. The system frees a dead writer's lock."""
        import filelock

        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        with storage.reporting(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise RunExistsError(
                    f"Another evaluation is writing to {self.path}. Wait for it, or choose another folder."
                ) from None
        try:
            for place in ("", "episodes/", "videos/"):
                for leftover in self.path.glob(f"{place}.*{storage.PARTIAL}"):
                    leftover.unlink()
            yield
        finally:
            lock.release()

    def write_header(self, header: Header) -> None:
        storage.write_text(self.path / HEADER, msgspec.json.format(msgspec.json.encode(header).decode()) + "\n")

    def read_header(self) -> Header:
        path = self.path / HEADER
        try:
            text = path.read_bytes()
            archive.check_format(path, msgspec.json.decode(text, type=dict).get("format"), FORMAT)
            return msgspec.json.decode(text, type=Header)
        except OSError as error:
            raise StorageError(
                f"{self.path} holds no run: its {HEADER} cannot be read ({error.strerror}). "
                "Give the folder that was passed as out=."
            ) from None
        except msgspec.MsgspecError as error:
            raise FormatError(f"{path} is damaged ({error}). Restore it from a copy.") from None

    def append(self, record: Record) -> None:
        """Add a line. Once this returns, the result survives a crash."""
        path = self.path / JOURNAL
        with self._appending, storage.reporting(path), path.open("a+b") as file:
            if end := file.tell():
                file.seek(end - 1)
                if file.read(1) != b"\n":  # a crash or a full disk tore the last line
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
            file.write(msgspec.json.encode(record) + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def read_records(self) -> dict[EpisodeId, Record]:
        path, records = self.path / JOURNAL, {}
        decoder = msgspec.json.Decoder(Record)
        for number, line in enumerate(_whole_lines(path), 1):
            try:
                if line.strip():
                    record = decoder.decode(line)
                    record.task, record.stage = sys.intern(record.task), record.stage and sys.intern(record.stage)
                    records[record.id] = record
            except msgspec.MsgspecError as error:
                raise FormatError(
                    f"Line {number} of {path} is damaged ({error}). Delete that line, and resume to run its "
                    "episode again."
                ) from None
        return records


def _whole_lines(path: Path) -> Iterator[bytes]:
    """All but a last line that a crash tore, or that is being written."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        yield from itertools.takewhile(lambda line: line.endswith(b"\n"), file)


def file_stem(episode: EpisodeId) -> str:
    return f"{safe_name(episode.task)}_seed{episode.seed}"


def safe_name(text: str) -> str:
    """A name that is safe on every file system, and differs for different texts."""
    safe = re.sub(r"[^a-z0-9_-]+", "-", text.lower()).strip("-")[:80]
    return safe if safe == text else f"{safe or 'name'}.{derive_seed(text):08x}"
