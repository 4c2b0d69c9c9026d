"""The rows of a table in text, as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import zip_longest

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Place, Source
from hpcsubmit.model.words import listing
from hpcsubmit.sheets.totals import row_of_totals
from hpcsubmit.system.tables import Header, header_of

# A line that opens a section, as in Illumina's sheets.
_SECTION = lazy_re(r'^"?\[([\w -]+)\]"?[ \t,;]*$', re.M)
_MAIN_SECTIONS = ("data", "bclconvert_data")
_MARKDOWN = lazy_re(r":?-{3,}:?|```|")  # the rule under a header, and the fence around a pasted table
_KEPT_AS_TEXT = lazy_re(r'="([^"]*)"')  # which is how a CSV keeps Excel from dropping zeros
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons"}


class Table:
    """A header and the rows below it. `name_of` gives a column's name, and `is_known` says whether that is wanted."""

    def __init__(self, source: Source, name_of: Callable[[str], str], is_known: Callable[[str], bool]) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), len(source.text) + 1))
        self.notes: list[str] = []  # of what is left out
        self._source, self._name_of, self._is_known = source, name_of, is_known
        self._lines = io.StringIO(source.text).readlines()
        (self.delimiter, self.header_line, self.names), self._last_line = self._find_header()
        if doubled := [name for name in self.names if name and self.names.count(name) > 1]:
            raise InputError(f"there are two columns for `{doubled[0]}`", self._place(self.header_line))
        while self.names and not self.names[-1]:
            self.names.pop()
        self._records = list(self._of_samples())
        if self._has_row_numbers():
            self.names.insert(0, "")
        known = list(filter(is_known, self.names))
        self._only_first_column_is_known = len(self.names) > 1 and known == self.names[:1]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yields each row's line, and its cells that are not empty."""
        names = self.names
        self._refuse_totals()
        for line, cells in self._records:
            # pandas and R save the index as a first column with no name.
            if any(cell for name, cell in zip_longest(names[1:], cells[1:]) if not name):
                message = f"this row has a value outside the header's {len(names)} columns"
                raise InputError(message, self._place(line), f"quote a value that holds `{self.delimiter}`")
            self._refuse_another_shape(line, cells)
            yield line, {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}

    def _place(self, line: int) -> Place:
        return self._source.place(self._source.offset(line))

    def _find_header(self) -> tuple[Header, int]:
        """Also gives the table's last line. Of a sheet with sections, only one holds the samples."""
        source = self._source
        starts = {source.place(found.start()).line: found[1] for found in _SECTION.finditer(source.text)}
        if not starts or any(line.strip(" \t\n,;")[:1] not in ("", "#") for line in self._lines[: min(starts) - 1]):
            return header_of(source, self._name_of, self._is_known), len(self._lines)
        sections = list(zip(starts, [*list(starts)[1:], len(self._lines) + 1], strict=True))
        of_data = [(first, end) for first, end in sections if starts[first].lower().endswith("data")]
        if not of_data and "header" in map(str.lower, starts.values()):
            raise InputError("has no section of samples, such as [Data] or [BCLConvert_Data]", Place(source.path))
        found = []
        for first, end in of_data or sections:
            if (text := "".join(self._lines[first : end - 1])).strip(" \t\n,;"):
                header = header_of(Source(source.path, text), self._name_of, self._is_known)
                merit = sum(map(self._is_known, header.names)), starts[first].lower() in _MAIN_SECTIONS, -first
                found.append((merit, starts[first], header._replace(line=header.line + first), end - 1))
        if not found:
            raise InputError("has no samples in its sections", Place(source.path))
        _, name, header, last = max(found)
        if len(found) > 1:
            self.notes.append(f"the samples are read from the section [{name}] alone")
        return header, last

    def _of_samples(self) -> Iterator[tuple[int, list[str]]]:
        """Leaves out comments, and the header where it comes again, as in sheets that were joined."""
        comments, headers = [], []
        for line, cells in self._below_header():
            if self._name_of(next(filter(None, cells))) in self.names and self._is_header(line, cells):
                headers.append(str(line))
            elif self._lines[line - 1].startswith("#"):
                comments.append(str(line))
            elif not all(map(_MARKDOWN.fullmatch, cells)):
                yield line, cells
        if comments:
            self.notes.append(f"lines of the sheet that start with # are left out: {listing(comments)}")
        if headers:
            self.notes.append(f"lines of the sheet that repeat its header are left out: {listing(headers)}")

    def _is_header(self, line: int, cells: list[str]) -> bool:
        names = [self._name_of(cell) for cell in cells if cell]
        if names != list(filter(None, self.names)) and sum(map(self._is_known, names)) > 1:
            raise InputError("this is a second header, with other columns", self._place(line), "make one table of both")
        return names == list(filter(None, self.names))

    def _below_header(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the rows that hold anything, with the lines that they start on."""
        above, delimiter = self.header_line - 1, self.delimiter
        lines = self._lines[above : self._last_line]
        reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t"), 1
        for cells in reader:
            if reader.line_num > start and _hides_rows(lines[start - 1 : reader.line_num], delimiter, len(self.names)):
                message = "a quote opens on this line and never closes, so it hides the rows below"
                raise InputError(message, self._place(above + start), 'to keep a quote, write the cell as "5"" wide"')
            if start > 1 and any(cleaned := list(map(_cleaned, cells))):
                yield above + start, cleaned
            start = reader.line_num + 1

    def _refuse_totals(self) -> None:
        position = row_of_totals([cells for _, cells in self._records], has_decimal_commas=self.delimiter == ";")
        if position is not None:
            place, help = self._place(self._records[position][0]), "delete it, or start its line with #"
            raise InputError("this row sums up those above it, and is no sample", place, help)

    def _refuse_another_shape(self, line: int, cells: list[str]) -> None:
        if self._only_first_column_is_known and self._is_known(self._name_of(cells[0])):
            message = f"`{cells[0]}` is an input, so the samples seem to be in columns"
            raise InputError(message, self._place(line), "transpose the sheet, so that each sample has a row")
        if len(self.names) > 1 and not any(cells[1:]):
            for separator, word in _SEPARATORS.items():
                if separator != self.delimiter and cells[0].count(separator) == len(self.names) - 1:
                    raise InputError(f"this row has {word} between its cells, unlike the header", self._place(line))
            if self.delimiter == "\t" and len(cells) == 1 and len(cells[0].split()) == len(self.names):
                message = "this row has spaces between its cells, and the header has tabs"
                raise InputError(message, self._place(line), "if it is one cell, put a tab after it")

    def _has_row_numbers(self) -> bool:
        """R's write.table() starts each row with its number, in quotes by default, and gives that column no heading."""
        records = self._records
        if not records or any(len(cells) != len(self.names) + 1 or not cells[-1] for _, cells in records):
            return False
        numbers = [cells[0] for _, cells in records]
        if len(numbers) > 1 and numbers == [str(index + 1) for index in range(len(numbers))]:
            return True
        return all(cells[0].isdigit() and self._lines[line - 1][0] == '"' for line, cells in records)


def _cleaned(cell: str) -> str:
    """A byte order mark gets into a line when sheets are joined, and a space of no width when text is pasted."""
    cell = cell.strip().strip("\ufeff\u200b").strip()
    return found[1] if cell.startswith("=") and (found := _KEPT_AS_TEXT.fullmatch(cell)) else cell


def _hides_rows(lines: list[str], delimiter: str, columns: int) -> bool:
    """Says whether a record of several lines comes from a stray quote, and not from a cell with line breaks."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True))
    except csv.Error:
        return True
    if any('""' in line or f"{delimiter} " in line for line in lines):  # a program quoted it, or it is a sentence
        return False
    return columns > 1 and all(line.count(delimiter) == columns - 1 for line in lines if line.strip())
