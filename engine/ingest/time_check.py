"""Warns when events seem to have a time that could not be read."""

import re
import warnings
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from opsql import errors
from opsql.engine.ingest.recognition import UNDATED_NS
from opsql.errors import unknown_name
from opsql.schema import TIME, TIME_FIELD_NAMES
from opsql.storage.events import prepare_events
from opsql.types import as_text

_SAMPLE_ROWS = 20
_TIME_LIKE = re.compile(r"(?i)^(?:@?time(?:stamp)?|ts|date[_ ]?(?:time)?)$|timestamp$|_at$")


@dataclass(frozen=True)
class TimeCheck:
    """Looks at the first events of each source."""

    zone: str
    fallback: str
    """What the events get instead."""
    time_field: str | None = None
    suggests_field: bool = False
    _sampled: set[str] = field(default_factory=set)

    def look(self, events: pa.RecordBatch, source: str) -> None:
        if not events.num_rows or source in self._sampled:
            return
        self._sampled.add(source)
        sample = prepare_events(
            events[:_SAMPLE_ROWS], time_field=self.time_field, zone=self.zone, arrival_ns=UNDATED_NS
        )
        names, named = sample.schema.names, self.time_field
        undated = sample.filter(pc.equal(sample[TIME].view(pa.int64()), UNDATED_NS))
        likely = [named] if named else [n for n in names if n != TIME and _TIME_LIKE.search(n)]
        held = [name for name in likely if name in names and len(undated[name].drop_null())]
        if named and named not in names:
            reason = unknown_name("time field", named, names)
        elif 2 * undated.num_rows <= sample.num_rows or not held:
            return
        elif held[0] == named or held[0].lower() in TIME_FIELD_NAMES:
            value = as_text(undated[held[0]].drop_null())[0].as_py()[:40]
            reason = f"{value!r} in {held[0]!r} is not a time, so events get {self.fallback}"
        elif self.suggests_field:
            reason = f"events get {self.fallback}; is {held[0]!r} their --time-field?"
        else:
            return
        warnings.warn(f"{source}: {reason}", errors.Warning, stacklevel=1)
