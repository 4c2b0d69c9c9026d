"""A sample sheet's rows as inputs. It is a table, a workbook, JSON Lines, or a list in JSON or YAML."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from hpcsubmit.fetch.given import folder_of, read_given, shown_name
from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.source import Origin, Place
from hpcsubmit.model.urls import data_without_secrets
from hpcsubmit.model.words import listing, nearest, one_slip_apart, suggestion
from hpcsubmit.sheets.samples import is_naming
from hpcsubmit.sheets.table import Table
from hpcsubmit.sheets.workbook import is_workbook, workbook_source
from hpcsubmit.system.files import to_source
from hpcsubmit.system.tables import folded
from hpcsubmit.system.terminal import say
from hpcsubmit.wdl.input_files import inputs_in, parse_json
from hpcsubmit.wdl.inputs import Entry
from hpcsubmit.wdl.json_values import Cell
from hpcsubmit.wdl.references import column_of, expressions_in, filled

MOST_PROBLEMS = 20  # of rows, that are shown
_QUALIFIED = lazy_re(r"\w+(\.\w+)+")


class Row(NamedTuple):
    """One row of a sheet: its inputs, and all its cells by column, also those that are no inputs."""

    line: int
    entries: list[Entry]
    cells: dict[str, Any]  # with no URL's secrets, since runs record them
    problem: InputError | None = None


class Sheet:
    """A file with one set of inputs in each row."""

    def __init__(self, path: str, inputs: Collection[str], shared: Sequence[Entry] = ()) -> None:
        """`inputs` are the names that columns can have. `shared` are given for all rows, and may refer to columns."""
        self._folder, self._inputs = folder_of(path), inputs
        self._by_folded = {folded(name): name for name in inputs}
        self._name = cache(self._name_of)
        self._given = {entry.name.rpartition(".")[2] for entry in shared}
        self._templates = [entry for entry in shared if entry.refers_to_columns]
        self._referred = {
            folded(self._name(column)): (column, entry)
            for entry in self._templates
            for column in filter(None, map(column_of, expressions_in(entry.value)))
        }
        self._templated = {entry.name.rpartition(".")[2] for entry in self._templates}
        self._ignored: dict[str, None] = {}  # the columns that are no inputs
        self._usable: dict[tuple[str, ...], list[str]] = {}
        self._notes: list[str] = []
        data, name = read_given(path), shown_name(path)
        self._is_workbook = is_workbook(data)
        if self._is_workbook:
            self.source = workbook_source(data, name, lambda column: self._is_known(self._name(column)), self._notes)
        else:
            self.source = to_source(data, name)

    def place(self, line: int) -> Place:
        return self.source.place(self.source.offset(line))

    def tell(self, workflow: str) -> None:
        """Says what was left out of the rows that have been read."""
        if self._ignored:
            say(
                f"{workflow} has no input for {listing(f'`{column}`' for column in self._ignored)} in the sheet", "note"
            )
        for note in self._notes:
            say(note, "note")

    def rows(self) -> list[Row]:
        """Raises InputError for a fault of the sheet as a whole."""
        text, path = self.source.text.lstrip(), self.source.path
        if not self._is_workbook and (re.match(r'\[\s*[{\[\]"]', text) or path.lower().endswith((".yaml", ".yml"))):
            rows = list(self._listed_rows())
        else:
            rows = list(self._json_rows() if text.startswith("{") and not self._is_workbook else self._table_rows())
        if not rows:
            raise InputError("has a header and no rows", Place(path))
        self._refuse_absent_columns({name for columns in self._usable for name in columns if name})
        return rows

    def _name_of(self, column: str) -> str:
        """Terra calls the first column of its table of samples `entity:sample_id`."""
        column = column.strip().removeprefix("entity:")
        return column if column in self._inputs else self._by_folded.get(folded(column), column)

    def _is_known(self, name: str) -> bool:
        return name.rpartition(".")[2] in self._inputs or folded(name) in self._referred

    def _refuse_absent_columns(self, columns: Collection[str]) -> None:
        present = set(map(folded, columns))
        for name, (column, entry) in self._referred.items():
            if name not in present:
                message = f"{self.source.path} has no column `{column}`"
                raise InputError(message, entry.origin.place, suggestion(column, sorted(columns)))

    def _used(self, columns: tuple[str, ...], line: int) -> Collection[str]:
        """Sheets have columns for people too. One that may be a misspelt input is kept, to be refused."""
        if columns not in self._usable:
            absent = [name for name in self._inputs if name not in columns and name not in self._templated]
            own = [name for name in columns if name in self._inputs or folded(name) not in self._referred]
            used = [name for name in own if name in self._inputs or self._may_be_meant(name, absent)]
            if not used and not self._referred and any(columns):
                self._refuse_all(columns, absent, line)
            self._usable[columns] = used
            self._ignored |= dict.fromkeys(name for name in own if name and name not in used)
        return self._usable[columns]

    def _may_be_meant(self, column: str, absent: list[str]) -> bool:
        """Where the inputs file sets an input or picks columns, a name that is only similar is another thing."""
        if _QUALIFIED.fullmatch(column):
            return True
        if any(one_slip_apart(column.lower(), name.lower()) for name in absent if len(name) > 2):
            return not self._referred
        open_inputs = (
            name for name in absent if name not in self._given and (is_naming(name) or not is_naming(column))
        )
        return not self._referred and bool(nearest(column, open_inputs))

    def _refuse_all(self, columns: tuple[str, ...], absent: list[str], line: int) -> None:
        wanted = [name for name in absent if name not in self._given] or absent
        example = next((name for name in columns if name and not is_naming(name)), "COLUMN")
        help = (
            f"name a column for {listing((f'`{name}`' for name in wanted), 6, 'or')}, or take it in the inputs file, "
            f'as in "{wanted[0]}": "${{this.{example}}}"'
            if wanted
            else ""
        )
        names = listing(f"`{name}`" for name in columns if name)
        raise InputError(f"none of the columns is an input; the header has {names}", self.place(line), help)

    def _row(self, line: int, cells: dict[str, Any], used: Collection[str]) -> Row:
        start = self.source.offset(line)
        end = self.source.text.find("\n", start)
        span = self.source, start, len(self.source.text) if end < 0 else end
        origin = Origin(*span, "column", "")
        entries = [
            Entry(name, cell, Origin(*span, "column", name), folders=(self._folder,))
            for name, cell in cells.items()
            if name in used
        ]
        return self._with_templates(Row(line, entries, cells), origin)

    def _with_templates(self, row: Row, origin: Origin) -> Row:
        """What the inputs file makes of a row comes after the row's own columns, and so beats them."""
        by_column = {folded(name): cell for name, cell in row.cells.items()} if self._templates else {}
        row = Row(row.line, row.entries, data_without_secrets(row.cells))
        for template in self._templates:
            try:
                value = filled(template.value, lambda column: by_column.get(folded(self._name(column))))
            except ValueError as error:
                return row._replace(problem=InputError(f"input `{template.name}` {error}", self.place(row.line)))
            if value is not None:
                name, folders = template.name, (self._folder, *template.folders)
                row.entries.append(Entry(name, value, origin._replace(name=name), template.is_text, folders))
        return row

    def _named(self, members: dict[str, Any], line: int) -> dict[str, Any]:
        named = {self._name(key): value for key, value in members.items()}
        if len(named) < len(members):
            names = list(map(self._name, members))
            raise InputError(f"there are two values for `{max(names, key=names.count)}`", self.place(line))
        return named

    def _json_rows(self) -> Iterator[Row]:
        for number, match in enumerate(re.finditer(r"^.*$", self.source.text, re.M), 1):
            if match[0].strip():
                cells = self._named(parse_json(self.source, *match.span()), number)
                yield self._row(number, cells, self._used(tuple(cells), number))

    def _listed_rows(self) -> Iterator[Row]:
        for entries in inputs_in(self.source, self._folder).sets:
            origin = entries[0].origin if entries else Origin(self.source, 0, 0, "column", "")
            line = origin.place.line or 1
            named = self._named({entry.name: entry for entry in entries}, line)
            used = [named[name]._replace(name=name) for name in self._used(tuple(named), line)]
            yield self._with_templates(Row(line, used, {name: entry.value for name, entry in named.items()}), origin)

    def _table_rows(self) -> Iterator[Row]:
        table = Table(self.source, self._name, self._is_known)
        if table.names[:1] and table.names[0].startswith("membership:"):
            message = "is Terra's list of the members of sets, and has no inputs"
            raise InputError(message, self.place(table.header_line), "give the table that starts with `entity:`")
        self._notes += table.notes
        used, kind = self._used(tuple(table.names), table.header_line), Cell.between(table.delimiter)
        for line, cells in table.rows():
            yield self._row(line, {name: kind(cell) for name, cell in cells.items()}, used)
