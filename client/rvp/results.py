"""How one task ended, and what it printed."""

from collections.abc import Iterator
from contextlib import suppress

from rvp.items import Items
from rvp.result_files import ResultFiles
from rvp_protocol.api import State, TaskInfo
from rvp_protocol.direct import Stream
from rvp_protocol.errors import RvpError
from rvp_protocol.ids import PeerId
from rvp_protocol.job import Stage
from rvp_protocol.leases import Result
from rvp_protocol.reasons import reason_for

STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
KEPT_LOG_BYTES = 1 << 20
"""A longer stream stays on disk, and can be read only while the network is open."""


class TaskResult:
    __slots__ = (
        *("_batched", "_files", "_index", "_item_source", "_items", "_logs", "_result"),
        *("exit_code", "node", "reason", "run_s", "stage", "state", "task"),
    )

    stage: str
    task: int
    """As in `$RVP_TASK`."""
    state: State
    exit_code: int | None
    """None for a task that did not run to its end."""
    reason: str | None
    """Why it did not succeed."""
    node: PeerId | None
    run_s: float

    def __init__(
        self,
        stage: Stage,
        index: int,
        items: Items,
        attempt: tuple[ResultFiles, Result] | None,
        info: TaskInfo | None = None,
    ) -> None:
        """`info` tells of a task that has no accepted result."""
        self.stage, self.task = stage.name, stage.label(index)
        self._index, self._item_source = index, items
        self._batched = (stage.batch or 1) > 1
        self._items: list[str] | None = None
        self._logs: dict[Stream, bytes] | None = None
        self._files: ResultFiles | None = None
        self.node, self.run_s = None, 0.0
        if attempt:
            files, result = attempt
            self._result, self.node, self.run_s = result, files.run.node, result.run_us / 1e6
            self._files = files if result.digest else None
            self.state = State.SUCCEEDED if result.succeeded else State.FAILED
            self.exit_code = result.exit_code
            self.reason = None if self.state is State.SUCCEEDED else reason_for(result, stage)
        if info:
            self.state, self.exit_code, self.reason = info.state, info.exit_code, info.reason

    def __repr__(self) -> str:
        return f"<TaskResult {self.stage}/{self.task} {self.state}>"

    @property
    def succeeded(self) -> bool:
        return self.state is State.SUCCEEDED

    @property
    def items(self) -> list[str]:
        """Numbers, lines or paths under /in, as the task saw them. Several with `batch`."""
        if self._items is None:
            self._items = self._item_source.of(self._index)
        return self._items

    @property
    def item(self) -> str | None:
        """As in `$RVP_ITEM`. None in a stage that does not fan out, or whose `batch` is over 1."""
        return self.items[0] if not self._batched and self.items else None

    @property
    def stdout(self) -> str:
        """Read as UTF-8, with U+FFFD for what is not."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def stdout_bytes(self) -> bytes:
        return b"".join(self.read("stdout"))

    @property
    def stderr_bytes(self) -> bytes:
        return b"".join(self.read("stderr"))

    def read(self, stream: Stream = "stdout", start: int = 0) -> Iterator[bytes]:
        """The stream in parts, for one too large for memory. A negative `start` counts from its end."""
        if self._logs and stream in self._logs:
            return iter((self._logs[stream][start:],))
        if self._files is None:
            return iter(())
        if start < 0:
            start = max(self._files.log_bytes(self._result, stream) + start, 0)
        return self._files.read_log(self._result, stream, start)

    def _keep(self) -> "TaskResult":
        """Take into memory what should outlive the network."""
        with suppress(RvpError):  # Only a caller who wants the items needs to hear of it.
            self._items = self.items
        if files := self._files:
            self._logs = {
                stream: b"".join(files.read_log(self._result, stream))
                for stream in STREAMS
                if files.log_bytes(self._result, stream) <= KEPT_LOG_BYTES
            }
            if len(self._logs) == len(STREAMS):
                self._files = None
        return self
