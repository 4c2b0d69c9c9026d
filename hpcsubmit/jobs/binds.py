"""What a task's container must see of the host, and what of that it may change.

Each bind is one word, which the job script reads on the node:

    /PATH             is bound, and can be written.
    /PATH:/PATH:ro    is bound read-only.
    ?/FILE            is only named, so the image may have its own. Its folder is bound if the image has nothing there;
    ?/DIR/            else the path alone, if the image lacks it.
    ~/PATH            is linked into the task's own home.

A folder comes before what is bound inside it.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from hpcsubmit.jobs.input_places import MOST_LINKS, InputPlaces, indexes_of, link_chain, real_path, with_same_stem
from hpcsubmit.jobs.named_paths import TEMPORARY, Spellings, existing_paths, is_system, named_paths, spelled_paths
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.sites.schema import Container, Site
from hpcsubmit.system.files import expand, read_ends

NAMED, IN_HOME, READ_ONLY = "?", "~/", ":ro"

# More folders than this are bound through their parents.
MAX_BINDS = 32
# The most files that are made read-only one by one. Each adds a millisecond to the start of a container.
MAX_FILE_BINDS = 500
# A text file of up to this size may be a table of paths.
MAX_TABLE_BYTES = 256 << 10

# --bind gives these signs a meaning.
_UNBINDABLE = lazy_re(r'[,:"\\\n]|\s$')


class _NamedPaths:
    """The paths that a command and its tables name, other than its inputs and what is in its own folder."""

    def __init__(self, command: str, inputs: InputPlaces, own: set[str]) -> None:
        for folder in own:
            command = command.replace(f"{folder}/", "own/")  # it may name thousands of links there
        self.spelled = [each for each in spelled_paths(command) if not _is_known(each, inputs, own)]
        self.in_command = existing_paths(self.spelled, command)
        self.in_tables = _paths_in_tables(inputs, self.in_command)
        self.links = {path: link_chain(os.path.expanduser(path)) for path in (*self.in_command, *self.in_tables)}

    def links_in_home(self) -> set[str]:
        """Returns the words for what is named with `~` or `$HOME`."""
        in_home = (links[0] for path, links in self.links.items() if path.startswith("~"))
        return {word for path in in_home for word in _links_in_home(path)}


def task_binds(command: str, files: Iterable[str], *folders: Path, site: Site | None = None) -> list[str]:
    """Returns the binds that show a task its folders, its input files, and the paths that its
    command or those files name.

    The first of the `folders` is the task's own. The `site` says what every container sees already.
    """
    inputs, by_site = InputPlaces(files), site_places(site.container) if site else {}
    given = [{os.path.abspath(folder), real_path(str(folder))} for folder in folders]
    own = given[0] if given else set()
    named = _NamedPaths(command, inputs, own)

    read_only = _shown_for(inputs, own)
    writable = _writable_within(read_only, named, inputs, by_site)
    can_write = dict.fromkeys(read_only, False) | dict.fromkeys(map(_bindable, chain(writable, *given)), True)
    _protect_inputs(can_write, inputs, own)

    home = [os.path.expanduser("~")] if site and site.container.has_own_home else []
    seen = {*can_write, *by_site, *home}
    can_write = {_bindable(_past_links(path, seen)): mode for path, mode in can_write.items()}
    bound = [path for path in sorted(can_write) if _is_needed(path, can_write, by_site)]
    return [
        *(path if can_write[path] else f"{path}:{path}{READ_ONLY}" for path in bound),
        *(NAMED + word for word in sorted(_only_named(chain(*named.links.values()), seen))),
        *sorted(_outermost(named.links_in_home())),
    ]


def paths_named_by(command: str, inputs: Iterable[str]) -> list[str]:
    """Returns the existing paths in a command, in its small text inputs, and in the small text files that it names."""
    direct = named_paths(command)
    files = dict.fromkeys([*inputs, *map(os.path.expanduser, direct)])
    return list(dict.fromkeys([*direct, *(path for file in files for path in _paths_in_file(file))]))


def site_places(container: Container) -> dict[str, bool]:
    """Returns the places in a container that the site binds.

    Each is true if it shows the host's own folder, writable.
    """
    in_options = re.findall(r"(?:^| )(?:--bind[= ]|-B ?)(\S+)", " ".join(container.options))
    places = {}
    for binds in (*container.binds, *in_options):
        for bind in str(expand(binds)).split(","):
            source, place, mode = (*bind.split(":"), "", "")[:3]
            source, place = os.path.normpath(source), os.path.normpath(place or source)
            places[place] = source == place and mode != "ro"
    return places


def _is_known(spellings: Spellings, inputs: InputPlaces, own: set[str]) -> bool:
    return any(_is_within(path, own) or path in inputs for path in spellings)


def _shown_for(inputs: InputPlaces, own: set[str]) -> set[str]:
    """Returns what is bound for the sake of the inputs: their folders, unless those could hide
    something of the image's.
    """
    shown = {folder for folder in inputs.directories if not _is_hiding(folder)}
    for folder, files in inputs.files.items():
        shown.update(chain(*map(with_same_stem, files)) if _may_hide(folder) else [folder])
    return _fewest({_bindable(path) for path in shown if not _is_within(path, own)})


def _writable_within(
    read_only: set[str], named: _NamedPaths, inputs: InputPlaces, by_site: dict[str, bool]
) -> set[str]:
    """Returns the folders that a task may write to, although they are among those of its inputs or below them."""
    # A table lists what is to be read. Only a folder in it may be a place for results.
    folders_in_tables = [path for path in named.in_tables if os.path.isdir(named.links[path][0])]
    chains = [named.links[path] for path in (*named.in_command, *folders_in_tables)]
    wanted = {_folder_of(link) for links in chains if links[-1] not in inputs for link in links}
    wanted |= _nearest_folders(named.spelled, read_only)
    wanted |= {place for place, is_writable in by_site.items() if is_writable}
    # A folder is as writable by the path through which an input was given as by its real one.
    for alias in read_only if wanted else ():
        real = real_path(alias)
        wanted |= {alias + folder.removeprefix(real) for folder in wanted if _is_within(folder, {real})}
    closed = inputs.directories | {place for place, is_writable in by_site.items() if not is_writable}
    return {folder for folder in wanted if _is_within(folder, read_only) and not _is_within(folder, closed)}


def _nearest_folders(spelled: list[Spellings], read_only: set[str]) -> set[str]:
    """Returns the folders in which the command's paths are, or would be made."""
    folders = set()
    for spellings in spelled:
        paths = [path for path in spellings if _is_within(path, read_only)]
        existing = [folder for path in paths for folder in _lineage(path) if os.path.isdir(folder)]
        if nearest := max(existing, key=len, default=None):
            folders |= {nearest, real_path(nearest)}
    return folders


def _protect_inputs(can_write: dict[str, bool], inputs: InputPlaces, own: set[str]) -> None:
    """Makes the inputs that lie in a writable folder read-only again: with their folder, unless it is that very one."""
    # Only a name that --bind cannot take gets such a folder bound, and the task needs to write there.
    can_write.update((folder, True) for folder in TEMPORARY if folder in can_write)
    exposed = []
    for folder in sorted({*inputs.files, *inputs.directories}):
        if not _inherited(folder, can_write) or _is_within(folder, own) or _UNBINDABLE.search(folder):
            continue
        if folder in can_write and folder not in inputs.directories:
            exposed += sorted(inputs.files[folder])
        else:
            can_write[folder] = False
    indexes = (index for file in exposed for index in indexes_of(file))
    # A link is protected where it leads.
    files = (file for file in chain(exposed, indexes) if not _UNBINDABLE.search(file) and not os.path.islink(file))
    can_write.update(dict.fromkeys(islice(files, MAX_FILE_BINDS), False))


def _past_links(path: str, seen: set[str]) -> str:
    """Returns where a path leads in the container. Nothing can be bound behind a link that lies in a `seen` folder."""
    for _ in range(MOST_LINKS):
        steps = reversed(list(_lineage(path)))
        link = next((step for step in steps if _is_within(os.path.dirname(step), seen) and os.path.islink(step)), None)
        if not link:
            break
        path = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link) + path.removeprefix(link)))
    return path


def _is_needed(path: str, can_write: dict[str, bool], by_site: dict[str, bool]) -> bool:
    """Says whether a bind changes anything. One of the site's stays if it is read-only or shows another folder."""
    return by_site.get(path, True) and path != "/" and _inherited(os.path.dirname(path), can_write) != can_write[path]


def _inherited(path: str, can_write: dict[str, bool]) -> bool | None:
    """Says whether the nearest bind at or above a path is writable. The answer is None if there is no such bind."""
    return next((can_write[folder] for folder in _lineage(path) if folder in can_write), None)


def _only_named(paths: Iterable[str], seen: set[str]) -> set[str]:
    """Returns the words for the named paths that no bind shows. That of a folder ends in a slash."""
    reached = (_past_links(path, seen) for path in paths)
    unseen = {_bindable(path) for path in reached if not _is_within(path, seen)}
    words = {f"{path}/" if os.path.isdir(path) else path for path in unseen if not _is_hiding(path)}
    if len(words) > MAX_BINDS:
        return {f"{folder}/" for folder in _fewest({os.path.dirname(word) for word in words})}
    return words


def _links_in_home(path: str) -> list[str]:
    home, folder = os.path.abspath(Path.home()), _folder_of(path)
    return [IN_HOME + os.path.relpath(each, home) for each in (with_same_stem(path) if folder == home else [folder])]


def _paths_in_tables(inputs: InputPlaces, in_command: list[str]) -> list[str]:
    in_inputs = (_paths_in_file(file, status) for file, status in inputs.statuses.items())
    in_named = (_paths_in_file(os.path.expanduser(file)) for file in in_command)
    return [path for path in dict.fromkeys(chain(*in_inputs, *in_named)) if path not in inputs]


def _paths_in_file(file: str, status: os.stat_result | None = None) -> list[str]:
    try:
        status = status or os.stat(file)
    except (OSError, ValueError):
        return []
    small = stat.S_ISREG(status.st_mode) and 0 < status.st_size <= MAX_TABLE_BYTES
    return _paths_in_table(file, status.st_size, status.st_mtime_ns) if small else []


@lru_cache(maxsize=4096)
def _paths_in_table(file: str, *_version: int) -> list[str]:
    """Every row of a sheet may have the same table."""
    text = read_ends(Path(file), MAX_TABLE_BYTES)
    return [] if "\0" in text else named_paths(text)


def _folder_of(path: str) -> str:
    """A file is shown with its folder, so that an index beside it is seen too."""
    return path if os.path.isdir(path) else os.path.dirname(path)


def _is_hiding(folder: str) -> bool:
    """Says whether binding this folder would replace the image's system, or the task's own /tmp."""
    return folder in TEMPORARY or is_system(folder)


def _may_hide(folder: str) -> bool:
    return _is_hiding(folder) or folder.startswith(("/opt/", "/usr/"))


def _bindable(path: str) -> str:
    """Returns the path itself, or the nearest folder above it whose name --bind can take."""
    while _UNBINDABLE.search(path):
        path = os.path.dirname(path)
    return path


def _fewest(paths: set[str]) -> set[str]:
    """The deepest paths give way to their parents, until there are few enough."""
    paths = _outermost(paths)
    for depth in range(max((path.count("/") for path in paths), default=0), 2, -1):
        if len(paths) > MAX_BINDS:
            deepest = {path for path in paths if path.count("/") == depth and not _may_hide(os.path.dirname(path))}
            paths = _outermost(paths - deepest | set(map(os.path.dirname, deepest)))
    return paths


def _lineage(path: str) -> Iterator[str]:
    """Yields the path, and then each folder above it but the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def _is_within(path: str, folders: set[str]) -> bool:
    return not folders.isdisjoint(_lineage(path))


def _outermost(paths: set[str]) -> set[str]:
    return {path for path in paths if path != "/" and not _is_within(os.path.dirname(path), paths)}
