"""Parsing of a located table into names and numbers, with ``pandas.read_csv``."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from skhetfa._linalg.arrays import Array
from skhetfa._utils.limits import MAX_FILE_COLUMNS, check_limit
from skhetfa.datasets._csv_lines import Block
from skhetfa.datasets._files import SIZE_LIMIT_REMEDY

_MISSING_MARKERS = ("", ".", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
# The Unicode minus sign, and the spaces and apostrophes that group thousands.
_TO_ASCII = str.maketrans("\u2212\xa0\u202f\u2019'", "-    ")
# read_csv's `thousands=` would read 1,5 as 15, so this pattern requires groups of three digits.
_NUMBER = r"(?a)(?:[-+]?(?:(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)?"
_SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


@dataclass(frozen=True, eq=False)
class CsvTable:
    """A header line and the blocks of rows under it."""

    header: Block
    blocks: Sequence[Block]

    @cached_property
    def names(self) -> pd.Index:
        """The series' names, without the empty cells with which spreadsheets pad a row."""
        cells = self.header.split_cells()
        while cells and not cells[-1]:
            cells.pop()
        check_limit(len(cells), MAX_FILE_COLUMNS, "series in one file", SIZE_LIMIT_REMEDY)
        location = f"The header on line {self.header.line_number}"
        if not cells or "" in cells:
            column = [*cells, ""].index("") + 2
            raise ValueError(f"{location} has no name for column {column}. Name it, or delete it.")
        if "\ufffd" in self.header.text:
            raise ValueError(f"{location} is not UTF-8 text. Save the file as CSV UTF-8.")
        names = pd.Index(cells)
        if not names.is_unique:
            duplicate = names[names.duplicated()][0]
            raise ValueError(
                f"{location} has more than one column named {duplicate!r}. Rename one."
            )
        return names

    @cached_property
    def lines(self) -> list[Block]:
        """One block for each row."""
        return [line for block in self.blocks for line in block.split_lines()]

    def parse(self) -> tuple[Array, Array]:
        """Return the first column, as integers or strings, and the other cells as floats."""
        frame = self._read_csv()
        n_series = len(self.names)
        if len(frame) != sum(block.n_lines for block in self.blocks):
            raise self._make_quote_error()
        # read_csv fills a short row with NaN, and a long one reaches the extra column.
        is_suspect = pd.isna(frame[n_series].to_numpy()) | pd.notna(frame.pop(n_series + 1).array)
        for row in np.flatnonzero(is_suspect):
            self.check_width(self.lines[row])
        labels = frame.pop(0)
        is_text = np.array([dtype.kind not in "fi" for dtype in frame.dtypes])
        if is_text.any():
            values = np.empty(frame.shape)
            values[:, ~is_text] = frame.loc[:, ~is_text]
            values[:, is_text] = self._convert_text(frame.loc[:, is_text])
        else:
            values = frame.to_numpy(float)
        if (is_infinite := np.isinf(values)).any():
            row, column = np.argwhere(is_infinite)[0]
            raise self._make_cell_error(row, column, "which is infinite. Correct or clear it")
        return labels.to_numpy(), values

    def check_width(self, line: Block) -> None:
        """Reject a row with too few or too many cells, whose values may be under wrong names."""
        n_series = len(self.names)
        if line.text.count(line.separator) == n_series and '"' not in line.text:
            return
        cells = line.split_cells()
        if len(cells) < n_series or any(cells[n_series:]):
            raise ValueError(
                f"Line {line.line_number} ({line.first_cell[:30]!r}) has {len(cells)} values for "
                f"{n_series} names. The file is cut off, a name or separator is missing, or "
                "decimal commas need quotes."
            )

    def _read_csv(self) -> pd.DataFrame:
        """Read the first column, the series and one extra column, labeled by position."""
        separator, n_columns = self.header.separator, len(self.names) + 2
        header = separator.join(map(str, range(n_columns))).encode()
        content = b"\n".join([header, *(block.content for block in self.blocks)])
        has_integer_index = all(block.has_integer_index for block in self.blocks)
        # Only between unquoted commas is the decimal mark known to be a point.
        has_decimal_points = separator == "," and b'"' not in content
        try:
            frame = pd.read_csv(
                io.BytesIO(content),
                sep=separator,
                usecols=range(n_columns),
                index_col=False,
                dtype=(None if has_integer_index else {0: object})
                if has_decimal_points
                else object,
                na_values=_MISSING_MARKERS,
                keep_default_na=False,
                skipinitialspace=True,
                encoding_errors="replace",
                low_memory=False,
            )
        except pd.errors.ParserError:
            raise self._make_quote_error() from None
        frame.columns = pd.RangeIndex(n_columns)
        return frame

    def _convert_text(self, frame: pd.DataFrame) -> Array:
        """Convert localized numbers, by the one decimal mark that fits all the cells."""
        cells = pd.Series(frame.to_numpy(object, na_value="").ravel(), dtype=object)
        codes, unique = cells.factorize()
        unique = pd.Index([str(cell).strip() for cell in unique], dtype=object)
        as_point = unique.where(~unique.isin(_MISSING_MARKERS), "").str.translate(_TO_ASCII)
        as_comma = as_point.str.translate(_SWAP_POINT_AND_COMMA)
        fits_point = np.array(as_point.str.fullmatch(_NUMBER), bool)
        fits_comma = np.array(as_comma.str.fullmatch(_NUMBER), bool)

        def raise_if_any(is_invalid: Array, cause: str) -> None:
            if is_invalid.any():
                row, position = divmod(int(is_invalid[codes].argmax()), frame.shape[1])
                raise self._make_cell_error(row, frame.columns[position] - 1, cause)

        raise_if_any(
            ~(fits_point | fits_comma), "which is not a number. Correct it, or clear the cell"
        )
        uses_point = fits_point.sum() >= fits_comma.sum()
        raise_if_any(
            ~(fits_point if uses_point else fits_comma),
            "unlike the other numbers. Use one decimal mark throughout",
        )
        if fits_point.all() and fits_comma.all():
            # In a comma-separated file a point is a decimal point, as in the publishers' files.
            ambiguous_marks = "," if self.header.separator == "," else "[.,]"
            raise_if_any(
                as_point.str.contains(ambiguous_marks),
                "where the mark may be decimal or for thousands. Save it as plain CSV",
            )
        numbers = (as_point if uses_point else as_comma).str.replace("[, ]", "", regex=True)
        return np.array([float(number or "nan") for number in numbers])[codes].reshape(frame.shape)

    def _make_cell_error(self, row: int, column: int, cause: str) -> ValueError:
        line = self.lines[row]
        self.check_width(line)
        return ValueError(
            f"Column {self.names[column]!r} has {line.split_cells()[column][:30]!r} on line "
            f"{line.line_number} ({line.first_cell[:30]!r}), {cause}."
        )

    def _make_quote_error(self) -> ValueError:
        line = max(self.lines, key=lambda line: line.content.count(b'"') % 2)
        return ValueError(
            f"The rows from line {line.line_number} on are not CSV: a quote is not closed, or a "
            "line break is misplaced."
        )
