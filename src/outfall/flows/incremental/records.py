"""What a target's state holds for one load."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from outfall.destinations.state import TargetState
from outfall.engines.incremental.watermark import Watermark
from outfall.flows.incremental.origin import Origin


class Witness(NamedTuple):
    """Rows that were published last. While the target has them, it has not been set back."""

    column: str
    # As in `Cursor.compares_as`.
    kind: str
    has_zone: bool
    value: str
    rows: int


@dataclass(frozen=True)
class LoadRecord:
    origin: Origin
    watermark: Watermark
    witness: Witness | None = None
    # New whenever rows are published, even if the watermark ends where it was.
    run: str = ""
    # Another load found that the target had lost rows. They may be this one's.
    in_doubt: bool = False

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "origin": asdict(self.origin),
            "watermark": self.watermark.to_json(),
            "witness": self.witness and list(self.witness),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> LoadRecord:
        origin, watermark = Origin(**stored["origin"]), Watermark.from_json(stored["watermark"])
        witness = stored["witness"] and Witness(*stored["witness"])
        return cls(origin, watermark, witness, stored["run"], stored["in_doubt"])


def records_of(state: TargetState | None) -> dict[str, LoadRecord]:
    return {key: LoadRecord.from_json(load) for key, load in (state.loads if state else {}).items()}


def find_record(records: dict[str, LoadRecord], origin: Origin) -> str | None:
    """The key of this load's own, by its real source."""
    keys = [
        key
        for key, record in records.items()
        if origin.has_source_of(record.origin) and origin.chooses_like(record.origin)
    ]
    return max(keys, key=lambda key: records[key].origin.steps == origin.steps, default=None)
