"""The git clone that a folder is in: its name, and its own copies of the files that WDL imports from it."""

import os
import re
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.system import process
from hpcsubmit.system.files import shown
from hpcsubmit.wdl.loader import LocalCopy, is_url

# The addresses of a raw file on GitHub, GitLab and Bitbucket. `rest` is the revision, and then the file's path.
_RAW_FILES = (
    r"https?://raw\.githubusercontent\.com/(?P<owner>[^/]+)/(?P<name>[^/]+)/(?P<rest>[^?#]+).*",
    r"https?://[^/]+/(?P<owner>.+?)/(?P<name>[^/]+)(?:/-)?/raw/(?P<rest>[^?#]+).*",
)
_REMOTE = lazy_re(r"([^/:\s]+)/([^/\s]+?)(?:\.git)?/?$", re.M)


def git(folder: str | Path, *arguments: str) -> str:
    """Returns what git prints, which is nothing if it fails."""
    # A repository's own settings must not start a program.
    result = process.run(["git", "-c", "core.fsmonitor=", *arguments], cwd=Path(folder), timeout=20)
    return result.stdout if result.ok else ""


def top_of_clone(folder: str) -> Path | None:
    return next((each for each in Path(os.path.abspath(folder), "x").parents if os.path.exists(each / ".git")), None)


class Clone:
    """The clone around a folder. A folder that is in none is taken for a download of the repository of its name."""

    def __init__(self, folder: str) -> None:
        self._top = top_of_clone(folder)
        self.root = self._top or Path(os.path.abspath(folder))
        self._is_checked_out = cache(self._ask_for_revision)

    def _git(self, *arguments: str) -> str:
        return git(self._top, *arguments).strip() if self._top else ""

    @cached_property
    def _remotes(self) -> list[tuple[str, str]]:
        """Lists the owner and the name of each remote."""
        return _REMOTE.findall(self._git("config", "--get-regexp", r"^remote\..*\.url$").lower())

    @property
    def name(self) -> str:
        return self._remotes[0][1] if self._remotes else self.root.name

    def copy_of(self, url: str) -> LocalCopy | None:
        """Finds the file that a URL names, if that is in a repository of this name. A fork has another owner."""
        match = next(filter(None, (re.fullmatch(pattern, url) for pattern in _RAW_FILES)), None)
        if not match or not self._is_named(match["name"].lower()):
            return None
        is_own = (match["owner"].lower().rpartition("/")[2], match["name"].lower()) in self._remotes
        parts = re.sub("^refs/(heads|tags)/", "", unquote(match["rest"])).split("/")
        # A branch may have slashes in its name.
        for length in range(1, len(parts)) if ".." not in parts else ():
            if os.path.isfile(path := self.root.joinpath(*parts[length:])):
                return LocalCopy(url, str(path), is_own and self._is_checked_out("/".join(parts[:length])))
        return None

    def misplaced(self, uri: str, importer: str) -> LocalCopy | None:
        """Finds an import that starts from a folder above or just below its file, or goes through the clone's name.

        Owners start Cromwell in such a folder, give it a zip of one, or keep the clone at a fixed place.
        """
        folder, parts = Path(os.path.abspath(importer)).parent, Path(uri).parts
        if is_url(uri) or is_url(importer) or ".." in parts or not folder.is_relative_to(self.root):
            return None
        above = [] if os.path.isabs(uri) else [each / uri for each in folder.parents if each.is_relative_to(self.root)]
        named = [self.root.joinpath(*parts[at:]) for at, part in enumerate(parts, 1) if self._may_be_root(part)]
        below = [] if os.path.isabs(uri) else [each / uri for each in folder.iterdir() if os.path.isfile(each / uri)]
        path = next(filter(os.path.isfile, [*above, *named, *(below if len(below) == 1 else ())]), None)
        return LocalCopy(uri, shown(path), is_current=not os.path.isabs(uri)) if path else None

    def _may_be_root(self, folder: str) -> bool:
        return folder == self.root.name or self._is_named(folder.lower())

    def _is_named(self, name: str) -> bool:
        if self._remotes:
            return any(name == own for _, own in self._remotes)
        return bool(re.fullmatch(rf"{re.escape(name)}(-(main|master|develop|v?\d.*))?", self.root.name.lower()))

    def _ask_for_revision(self, revision: str) -> bool:
        if revision == self._git("symbolic-ref", "--quiet", "--short", "HEAD"):
            return True
        commit = self._git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return bool(commit) and commit == self._git("rev-parse", "HEAD")
