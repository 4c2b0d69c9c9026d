"""`# hpcsubmit: ignore[rule]` and `# hpcsubmit: ignore-file[rule]`."""

import os
from collections import defaultdict
from contextlib import suppress

from hpcsubmit.model.errors import InputError
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system.files import read_source

_COMMENT = lazy_re(r"#\s*hpcsubmit:\s*ignore(-file)?\[([^\]]*)\]")
_DEFINITION = lazy_re(r"\s*(task|workflow|struct)\s+\w+\s*(\{|#|$)")
_DIRECTIVE = lazy_re(r"#(SBATCH|PBS|BSUB|\$)")


class Comments:
    """One counts on its line and the next line of code; at the name of a task or workflow, for all of that."""

    def __init__(self, file: str) -> None:
        self._in_file: set[str] = set()
        self._on_line: dict[int, set[str]] = defaultdict(set)
        with suppress(InputError):
            if os.path.isfile(file) and "hpcsubmit:" in (text := read_source(file).text):
                self._read(text)

    def _read(self, text: str) -> None:
        above: set[str] = set()
        in_definition: set[str] = set()
        for number, line in enumerate(text.split("\n"), 1):
            here = set(above)
            for whole_file, names in _COMMENT.findall(line):
                (self._in_file if whole_file else here).update(name.strip() for name in names.split(","))
            if _DEFINITION.match(line):
                in_definition = here
            self._on_line[number] = here | in_definition
            above = here if line.lstrip().startswith("#") and not _DIRECTIVE.match(line.lstrip()) else set()

    def silence(self, rule: str, line: int) -> bool:
        return rule in self._in_file or rule in self._on_line[line]
