"""The column that a load goes by: whether it can be ordered, and how far it has come."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation, localcontext
from typing import Any

import pyarrow as pa

from outfall.columns.types import Kind, kind_of, type_name
from outfall.datasets.dataset import Dataset
from outfall.datasets.picking import only
from outfall.datasets.workspace import Workspace
from outfall.engines.checks import find_column
from outfall.engines.rows import Expression
from outfall.engines.sql.crossing import Intake
from outfall.engines.sql.session import QuerySession, translating_errors
from outfall.engines.sql.statement import Statement, Vocabulary, parameters_in
from outfall.engines.sql.tokens import quote_name
from outfall.engines.steps import NUMBER
from outfall.errors import StepError
from outfall.spec.values import parse_duration

_VOCABULARY = Vocabulary([], ["floor"])
_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ZONED = re.compile(rf"{_ISO_DATE}.\d\d:.*([zZ]|[-+][\d:]+)")
_CODE = "([[:alpha:]]+[_-])?[[:alnum:]]+"
_KINDS = {
    Kind.INTEGER: "number",
    Kind.DECIMAL: "number",
    Kind.FLOAT: "number",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "time",
    Kind.TEXT: "text",
}
_NOT_FINITE = "(?i)[-+]?(inf|infinity|nan)"
_HIDDEN_TYPES = (
    ("-?[0-9]+", "number", "DECIMAL(38, 0)"),
    ("-?[0-9]+([.][0-9]{1,18})?", "number", "DECIMAL(38, 18)"),
    (_ISO_DATE, "date", "DATE"),
    (f"{_ISO_DATE}.[0-9:.]+", "time", "TIMESTAMP"),
    (f"{_ISO_DATE}.[0-9:.]+(Z|[-+][0-9:]+)", "time", "TIMESTAMPTZ"),
)
_ADVICE = "Use a number, a date or a time: the options `types` and `date_format` can make it one."


class Cursor:
    """One column of some rows. Its values go in and out as SQL text."""

    def __init__(
        self, rows: Dataset, name: str, session: QuerySession, workspace: Workspace, place: str
    ) -> None:
        self.name = find_column(rows, name)
        self.type = rows.schema.field(self.name).type
        self.kind = _KINDS.get(kind_of(self.type), "")
        # If the rows are on a cluster, only this column is brought to the driver.
        column = only(rows, [self.name])
        self._rows = workspace.spool(column) if rows.cluster else column
        self._session, self._place, self._is_code = session, place, False
        # Its value, in SQL.
        self.sql = quote_name(self.name)
        if self.kind == "text":
            self._see_through_infinity()

    @property
    def compares_as(self) -> tuple[str, bool]:
        """Its kind, and whether it has a zone. Values compare only if both are alike."""
        return self.kind, bool(getattr(self.type, "tz", None))

    def check_order(self, floor: str | None, floor_kind: str) -> None:
        """Refuse values that cannot be compared with each other, or with an earlier run's."""
        is_ordered = bool(self.kind) and self.type != pa.float32()
        if self.kind == "text":
            text = f"{self.sql}::VARCHAR"
            dates = self._total(f"bool_and(regexp_matches({text}, '^{_ISO_DATE}'))")
            if dates is None:
                return
            self._is_code = dates == "false"
            codes = f"bool_and(regexp_full_match({text}, '{_CODE}'))"
            codes += f" AND count(DISTINCT length({text})) = 1"
            is_ordered = not self._is_code or self._total(codes) == "true"
        if not is_ordered:
            raise StepError(
                f"Column {self.name!r} is {type_name(self.type)} whose order cannot be relied on. "
                + _ADVICE
            )
        if floor is not None and not self._compares_with(floor, floor_kind):
            raise StepError(
                f"Column {self.name!r} is now {type_name(self.type)}, with values that cannot be "
                f"compared with its watermark, {floor}. {_ADVICE} Or start over with "
                "--full-refresh."
            )

    def highest(self) -> str | None:
        """Of the values that may move a watermark: none that is infinite, NaN or in the future."""
        name = self.sql
        if self.kind == "number":
            sound = f"isfinite({name})" if pa.types.is_floating(self.type) else "true"
        elif self.kind == "text":
            time = f"coalesce(TRY_CAST({name} AS TIMESTAMPTZ), TRY_CAST({name}[:10] AS DATE))"
            sound = "true" if self._is_code else f"{time} <= now()"
        else:
            sound = f"isfinite({name}) AND {name}::TIMESTAMP <= now()::TIMESTAMP"
        return self._total(f"max({name}) FILTER (WHERE {sound})")

    def count_equal(self, value: str) -> int:
        return int(self._total(f"count(*) FILTER (WHERE {self.sql} = $floor)", value) or 0)

    def shares_a_value_with(self, other: Cursor) -> bool:
        both = f"SELECT {self.sql} FROM one INTERSECT SELECT {other.sql} FROM other"
        return bool(self._select(f"{both} LIMIT 1", {"one": self._rows, "other": other._rows}, {}))

    def keep(self, rows: Dataset, condition: str, floor: str) -> Dataset:
        """The rows that meet a condition on `sql` and `$floor`."""
        test = _VOCABULARY.expression(condition, self._place)
        return Expression(test, self._session.given(floor=floor), "rows", {}).keep_rows(rows)

    def higher(self, one: str, other: str | None) -> str | None:
        if other is None:
            return one
        if self.kind == "number":
            return max(one, other, key=Decimal)
        both = ", ".join(f"cast_to_type({each}, max({self.sql}))" for each in ("$floor", "$old"))
        return self._total(f"greatest({both})", one, other)

    def lowered(self, highest: str, lookback: str | None) -> str:
        floor = _lowered(highest, lookback, self.kind) if lookback else highest
        if self.kind == "text" and _ZONED.fullmatch(floor):
            # With another offset, as when the clocks go back, a later time sorts earlier.
            return _lowered(floor[:10], "2d", self.kind)
        return floor

    def _see_through_infinity(self) -> None:
        """A source gives times and decimals as text, if one of them is infinite or NaN."""
        text = f"{self.sql}::VARCHAR"
        is_odd = f"regexp_full_match({text}, '{_NOT_FINITE}')"
        if self._total(f"bool_or({is_odd})") != "true":
            return
        for pattern, kind, type in _HIDDEN_TYPES:
            if (
                self._total(f"bool_and({is_odd} OR regexp_full_match({text}, '{pattern}'))")
                == "true"
            ):
                self.kind, self.sql = (
                    kind,
                    f"CAST(CASE WHEN NOT {is_odd} THEN {text} END AS {type})",
                )
                return

    def _compares_with(self, floor: str, floor_kind: str) -> bool:
        if self.kind == "number":
            with suppress(InvalidOperation):
                return Decimal(floor).is_finite()
            return False
        if self._is_code:
            return self._total(f"max(length({self.sql}::VARCHAR))") == str(len(floor))
        # As text, a time's own format would be compared with that of SQL.
        return bool(re.match(_ISO_DATE, floor)) and (floor_kind, self.kind) != ("time", "text")

    def _total(self, total: str, floor: str = "", old: str = "") -> str | None:
        sql = f"SELECT CAST({total} AS VARCHAR) FROM source"
        given = {"floor": floor, "old": old}
        values = {name: given[name] for name in parameters_in(sql)}
        return self._select(sql, {"source": self._rows}, values)[0][0]

    def _select(self, sql: str, tables: dict[str, Dataset], values: dict[str, str]) -> list[Any]:
        """These do no arithmetic, so they skip the slow check that a step's SQL gets."""
        statement = Statement(sql, self._place, tuple(tables), None, False, frozenset())
        with translating_errors(statement):
            taken = {name: Intake.of(rows, None).apply(rows) for name, rows in tables.items()}
            with self._session.cursor(taken) as cursor:
                return cursor.execute(sql, values).fetchall()


def refuse_unreachable(floor: str) -> None:
    """Format 1 let any value move the watermark. Every later row would then be dropped."""
    far_ahead = str(date.today() + timedelta(days=366))
    is_infinite = floor.lower() in ("nan", "inf", "infinity")
    if is_infinite or (re.match(_ISO_DATE, floor) and floor > far_ahead):
        raise StepError(
            f"The watermark is at {floor}, which no new row will reach. Start over with "
            "--full-refresh."
        )


def for_database(floor: str, kind: str) -> Any:
    """A value no higher than `floor`, however the database orders and reads it. Or None."""
    if kind == "number":
        number = Decimal(floor)
        return int(number) if number == int(number) else number
    with suppress(ValueError, OverflowError):
        if kind != "text":
            return (date if kind == "date" else datetime).fromisoformat(floor)
        if re.match(_ISO_DATE, floor):
            # The text may be in any time zone, so go back far enough for all of them.
            return str(date.fromisoformat(floor[:10]) - timedelta(days=2))
    return floor if floor.isdigit() else None


def _lowered(highest: str, lookback: str, kind: str) -> str:
    if (kind == "number") != bool(NUMBER.fullmatch(lookback)):
        example = "a number, such as 100" if kind == "number" else "a length of time, such as 3d"
        raise StepError(f"For this column, `lookback` must be {example}.")
    if kind == "number":
        with localcontext(prec=100):
            return f"{Decimal(highest) - Decimal(lookback):f}"
    try:
        time = datetime.fromisoformat(highest) - parse_duration(lookback)
    except (ValueError, OverflowError):
        raise StepError(f"`lookback` cannot be taken from {highest!r}. Use a time.") from None
    return time.isoformat(highest[10]) if highest[10:] else time.date().isoformat()
