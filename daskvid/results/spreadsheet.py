"""Results as CSV that a spreadsheet opens without changing any text."""

import codecs
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import xarray as xr

from daskvid.results.events import Result, datasets_of

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
#: What a spreadsheet would take for a formula, a truth value, an error, a number or a date.
_NOT_TAKEN_AS_TEXT = re.compile(
    rf"""\s*[=+\-@'\#\uff1d\uff0b\uff0d\uff20] | [\t\r\n] | \s*(?:true|false)\s*\Z
    | (?=\D*\d)(?:[\d\W]|{_MONTH}|[ap]m|[etz])++\Z""",
    re.IGNORECASE | re.VERBOSE,
)


def frames_table(result: Result) -> pd.DataFrame:
    """Return a row for each frame, and a column for each element, such as ``face_box_0_x``."""
    tables = [
        pd.DataFrame({"source": ds.attrs["source"], **dict(_columns(ds))})
        for ds in datasets_of(result)
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["source"])


def _columns(ds: xr.Dataset) -> Iterator[tuple[str, Any]]:
    for name in ("frame", "time", "duration"):
        yield name, ds[name].values.round(6)
    for variable, array in ds.data_vars.items():
        values = array.transpose("frame", ...).values
        axes = [enumerate(array[dim].values) for dim in array.dims if dim != "frame"]
        for element in product(*axes):
            positions, names = zip(*element, strict=True) if element else ((), ())
            yield "_".join(map(str, (variable, *names))), values[:, *positions]


def to_csv(table: pd.DataFrame) -> bytes:
    """Return UTF-8 with the mark that Excel needs. NaN is an empty cell."""
    table = table.rename(columns=as_text)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        codes, texts = pd.factorize(table[name])
        table[name] = (
            pd.Series([as_text(text) for text in texts], dtype=object).reindex(codes).values
        )
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), sink)
    return codecs.BOM_UTF8 + sink.getvalue().to_pybytes()


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run or convert."""
    if not isinstance(value, str):
        return value
    text = value.encode(errors="backslashreplace").decode()
    return f"'{text}" if _NOT_TAKEN_AS_TEXT.match(text) else text
