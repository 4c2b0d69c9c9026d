"""The steps that find a job's image, and those that give each task its view of the host."""

import os

from hpcsubmit.images.mirrors import mirrored
from hpcsubmit.images.reference import is_path
from hpcsubmit.images.runtime import runtime_folders
from hpcsubmit.images.store import pull_name, pull_options, sif_places
from hpcsubmit.jobs.binds import IN_HOME, NAMED, site_places
from hpcsubmit.jobs.script.bash import Lines, array, exported_to_container, paragraphs, part
from hpcsubmit.jobs.script.contents import ScriptFacts
from hpcsubmit.jobs.task_folder import PRIVATE_HOME
from hpcsubmit.model.regexes import lazy_re
from hpcsubmit.model.request import THREAD_VARIABLES
from hpcsubmit.shell.quoting import quote, quote_path

_TEMPORARY_PLACE = lazy_re(r"(?<![\w./-])(?:/var)?/tmp(?![\w.-]|/\w|:/)")


def container_steps(facts: ScriptFacts) -> Lines:
    """Returns the steps that a job with an image takes once."""
    if not (image := facts.environment.image):
        return []
    may_name_paths = not facts.inline or _marked(facts, NAMED)
    return paragraphs(
        ["# Find the runtime and the image.", *_runtime(facts), *_image(facts, image)],
        _passed_variables(facts),
        _site_binds(facts),
        [*part("lacking"), "asked='' absent=()"] if may_name_paths else [],
    )


def in_bare_container(facts: ScriptFacts) -> list[str]:
    """Returns the quoted words that come before a program which needs no task's files."""
    binds = ['"${site_binds[@]/#/--bind=}"'] if _site_binds(facts) else []
    return ['"$runtime"', "exec", *_options(facts), *binds, '"$image"']


def has_private_folders(facts: ScriptFacts) -> bool:
    return bool(facts.environment.image) and facts.site.container.private


def task_container(facts: ScriptFacts) -> Lines:
    """Returns the lines that set `launch` to what starts one task's container."""
    container, own = facts.site.container, _own_temporary_folders(facts)
    if container.private:
        heading = "# The container has its own /tmp and HOME. It sees the task's folder and, read-only, its inputs."
    else:
        heading = "# The container sees the task's folder and, read-only, its inputs."
    lines = [heading, *_task_paths(facts)]
    home = ["--home", f'"$tmp/home:{PRIVATE_HOME}"'] if container.has_own_home else []
    if facts.inline and not _marked(facts, NAMED):
        lines += array("options", [*_options(facts), *home])
    else:
        lines += [*array("options", _options(facts)), *part("bind_named")]
        lines += [f"options+=({' '.join(home)})"] if home else []
    if facts.has_scratch:
        lines.append('paths+=("$work")')
    if container.private:
        lines += part("private_folders")

    binds = [f'"$tmp/{name}:{place}"' for place, name in own.items()]
    lines += array("binds", binds)
    if container.has_own_home:
        if not _is_home_bound(facts):
            lines += part("real_home")
        if not facts.inline or _marked(facts, IN_HOME):
            lines += part("link_into_home")
    if _site_binds(facts):
        lines.append('binds+=("${site_binds[@]}")')
    if "/tmp" not in own:
        lines.append('binds+=("$tmp")')
    lines += part("bind_paths")
    if _may_bind_twice(facts):
        lines += part("bind_once")
    return [*lines, _task_variables(facts, "/tmp" in own), *part("in_container")]


def _task_variables(facts: ScriptFacts, has_own_tmp: bool) -> str:
    """Returns the line that sets what a container gets whatever the node's environment is."""
    assignments = [*facts.memory_variables(), "TMPDIR=/tmp" if has_own_tmp else 'TMPDIR="$tmp/tmp"']
    if not facts.site.container.has_own_home:
        assignments.append("PYTHONNOUSERSITE=1")
    return exported_to_container(*assignments)


def _runtime(facts: ScriptFacts) -> Lines:
    lines = facts.step("container runtime")
    if chosen := facts.site.container.runtime:
        lines += [f"runtime={quote_path(chosen)}", *part("chosen_runtime")]
    else:
        lines += part("usual_runtime")
    if facts.is_probe:
        lines += part("probe_runtime")
    # The runtime may unpack the image, and must not do so in the task's own /tmp.
    lines += part("runtime_tmp")
    for name, folder in runtime_folders(facts.site).items():
        path = quote_path(folder)
        lines.append(f"mkdir -p {path} 2>/dev/null && export {{APPTAINER,SINGULARITY}}_{name}={path}")
    return lines


def _image(facts: ScriptFacts, image: str) -> Lines:
    lines = facts.step("image")
    if is_path(image):
        return [*lines, f"image={quote(image)}", *part("need_image")]
    *shared, cached = map(quote_path, sif_places(image, facts.site))
    lines.append(f"image={cached}")
    if shared:
        lines += [*array("shared_images", shared), *part("shared_image")]
    if facts.is_probe:
        return [*lines, *part("need_image")]
    source = mirrored(image, facts.site)
    return [*lines, *array("source", map(quote, [pull_name(source), *pull_options(source)])), *part("pull_image")]


def _passed_variables(facts: ScriptFacts) -> Lines:
    names = [*facts.site.container.env]
    if facts.site_may_set_threads:
        names += THREAD_VARIABLES
    if facts.has_gpu:
        names.append(facts.devices_variable)
    return [*part("pass"), *(f"pass {name}" for name in dict.fromkeys(names))] if names else []


def _site_binds(facts: ScriptFacts) -> Lines:
    """Returns the lines that set `site_binds`. There are none if the site shows a container nothing."""
    container, needs_cuda = facts.site.container, facts.has_gpu and not facts.is_amd
    binds = [quote_path(bind) for bind in container.binds]
    left_by_prologue = ['site_binds+=("$tmp")'] if facts.prologue else []
    toolkit = []
    if container.cuda and (needs_cuda or facts.environment.nvcc):
        toolkit = [f"cuda={quote_path(container.cuda)}", *part("cuda_toolkit")]
        # The variable may come from a module that only GPU jobs load.
        toolkit += part("need_cuda_toolkit") if facts.has_gpu else []
    if not (binds or left_by_prologue or toolkit):
        return []
    heading = "# Every container of this site sees these folders."
    return [heading, *array("site_binds", binds), *left_by_prologue, *toolkit]


def _options(facts: ScriptFacts) -> list[str]:
    driver = ["--rocm" if facts.is_amd else "--nv"] if facts.has_gpu else []
    return ["--cleanenv", *driver, *map(quote_path, facts.site.container.options)]


def _own_temporary_folders(facts: ScriptFacts) -> dict[str, str]:
    """Maps each place in the container that the site leaves to us to the name of the task's folder
    that is bound there.
    """
    container = facts.site.container
    bound_by_site = _TEMPORARY_PLACE.findall(" ".join([*container.options, *container.binds]))
    folders = {"/tmp": "tmp", "/var/tmp": "var"} if container.private else {}
    return {place: name for place, name in folders.items() if place not in bound_by_site}


def _task_paths(facts: ScriptFacts) -> Lines:
    """Returns the lines that sort a task's binds into `paths`, `named` and `in_home`."""
    if not facts.inline:
        return part("read_binds")
    folder = str(facts.inline.folder)
    paths = ['"$folder"' if word == folder else quote(word) for word in facts.inline.binds if word.startswith("/")]
    lines = [*array("paths", paths)]
    if named := _marked(facts, NAMED):
        lines += array("named", map(quote, named))
    if facts.site.container.has_own_home and (in_home := _marked(facts, IN_HOME)):
        lines += array("in_home", map(quote, in_home))
    return lines


def _marked(facts: ScriptFacts, mark: str) -> list[str]:
    words = facts.inline.binds if facts.inline else ()
    return [word.removeprefix(mark) for word in words if word.startswith(mark)]


def _is_home_bound(facts: ScriptFacts) -> bool:
    """Says whether a bind of the site's, or of the script's one task, shows the real home folder already."""
    home = os.path.expanduser("~")
    if facts.inline and any(word.partition(":")[0] == home for word in facts.inline.binds):
        return True
    return any(f"{home}/".startswith(f"{place}/") for place in site_places(facts.site.container))


def _may_bind_twice(facts: ScriptFacts) -> bool:
    if not facts.inline or _site_binds(facts) or _marked(facts, NAMED):
        return True
    return not _own_temporary_folders(facts).keys().isdisjoint(facts.inline.binds)
