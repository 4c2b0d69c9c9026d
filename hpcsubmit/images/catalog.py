"""Facts about any image, from the best source at hand."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from hpcsubmit.images.architecture import mismatch
from hpcsubmit.images.facts import ImageFacts, Offer, Unreadable
from hpcsubmit.images.mirrors import mirrored
from hpcsubmit.images.programs import file_names
from hpcsubmit.images.reference import Reference, canonical, is_path, parse
from hpcsubmit.images.store import cached_sif, note_digest, noted_digest
from hpcsubmit.model.errors import InputError
from hpcsubmit.sites.schema import Site
from hpcsubmit.system.files import Remembered, Stamp, find_upwards, stamp
from hpcsubmit.system.locks import take_lock

if TYPE_CHECKING:
    from hpcsubmit.images.recipes import Recipes


class Catalog:
    """What is known of images. Sources, best first: the file, the lock, the registry if `online`, the name.

    Lint also gives it the `recipes` of a repository, which count where the others leave CUDA open.
    """

    def __init__(self, site: Site, lock_path: Path | None, online: bool = False) -> None:
        self.site = site
        self.lock_path = lock_path
        self.online = online
        self.recipes: Recipes | None = None
        self._facts, self._local_offer = Remembered(self._find), Remembered(self._offer_on_disk)
        self.locked = Remembered(self._in_lock)
        self.file_names = Remembered(partial(file_names, site=site))
        self._locked: tuple[Stamp, dict[str, ImageFacts]] = (None, {})
        self._unreachable: dict[str, str] = {}
        self._answers: dict[Reference, tuple[ImageFacts | None, Offer]] = {}
        self._by_lock = {lock_path: self}

    def for_file(self, file: str) -> Catalog:
        """Returns the catalog with the lock that is nearest to a file, or this one if there is none.

        The two share what registries have answered.
        """
        from hpcsubmit.images.lock import LOCK_FILE

        path = find_upwards(Path(file).parent, LOCK_FILE) or self.lock_path
        if path not in self._by_lock:
            other = self._by_lock[path] = Catalog(self.site, path, self.online)
            other.recipes, other._unreachable, other._answers = self.recipes, self._unreachable, self._answers
        return self._by_lock[path]

    def facts(self, image: str) -> ImageFacts:
        """Returns what is known of an image. It never raises: what could not be read is in `problem`."""
        return self._facts(image)

    def offer(self, image: str) -> Offer:
        """Reads the header of the image on disk, or else asks its registry if `online`. It costs less than `facts`."""
        if local := self._local_offer(image):
            return local
        return self._ask(reference)[1] if self.online and (reference := parse(image)) else Offer()

    @cached_property
    def pulls_schema_1(self) -> bool | None:
        from hpcsubmit.images.runtime import pulls_schema_1

        return pulls_schema_1(self.site)

    def _offer_on_disk(self, image: str) -> Offer | None:
        path = Path(image) if is_path(image) else cached_sif(image, self.site)
        if stamp(path) is None:
            return None
        from hpcsubmit.images.sif import read_architecture

        name = read_architecture(path)
        return Offer((name,) if name else ())

    def _in_lock(self, image: str) -> ImageFacts | None:
        """Returns the lock file's entry, with no look at the image itself."""
        with suppress(InputError):
            return self._read_lock().get(canonical(image))
        return None

    def lock(self, images: Iterable[str]) -> dict[str, ImageFacts]:
        """Looks at the images afresh, online or not, and writes the lock file.

        The result is keyed by the names as given. An image that cannot be read has a `problem`, and keeps the entry
        that it had.
        """
        old = self._read_lock()
        self._answers.clear()
        found = {image: self._refresh(image, old.get(canonical(image))) for image in dict.fromkeys(images)}
        self._write_lock(found)
        return found

    def record(self, image: str) -> ImageFacts:
        """Puts what the files of a pulled image show in the lock file."""
        return self.lock([image])[image]

    def _find(self, image: str) -> ImageFacts:
        problems: list[str] = []
        facts = self._on_disk(image, problems)
        if not (facts and facts.from_files):
            locked = None
            try:
                locked = self._read_lock().get(canonical(image))
            except InputError as error:
                problems.append(str(error))
            facts = _better(locked, facts)
            # What is named by its digest cannot have changed since it was locked.
            pinned = facts and (reference := parse(image)) and reference.digest
            if self.online and not is_path(image) and not pinned:
                facts = _newer(facts, self._in_registry(image, problems))
        elif not facts.digest and (reference := parse(image)):
            facts = replace(facts, digest=reference.digest)
        return replace(self._with_recipe(_with_name(facts, image), image), problem=self._with_mismatch(image, problems))

    def _with_recipe(self, facts: ImageFacts, image: str) -> ImageFacts:
        """A name that says `gpu` or `cpu` may be that of another build of the recipe, so it is not overruled."""
        if not self.recipes or facts.from_files or (facts.certain and facts.cuda is not None):
            return facts
        built = self.recipes.facts(image)
        return replace(built, digest=facts.digest) if built and facts.cuda in (None, built.cuda) else facts

    def _with_mismatch(self, image: str, problems: list[str]) -> str:
        """Asks no registry that has not been asked."""
        answer = self._answers.get(reference) if (reference := parse(image)) else None
        offer = self._offer_on_disk(image) or (answer[1] if answer else Offer())
        return "; ".join(filter(None, [*problems, mismatch(offer.architectures, self.site)]))

    def _refresh(self, image: str, old: ImageFacts | None) -> ImageFacts:
        problems: list[str] = []
        local = self._on_disk(image, problems)
        if local and local.from_files:
            facts = replace(local, digest=self._digest_of_pulled(image, old))
        elif is_path(image):
            facts = _better(old, local) or _with_name(None, image)
        else:
            facts = _newer(_better(old, local), self._in_registry(image, problems)) or _with_name(None, image)
        return replace(facts, problem=self._with_mismatch(image, problems))

    def _digest_of_pulled(self, image: str, old: ImageFacts | None) -> str | None:
        if not (reference := parse(image)) or reference.digest:
            return reference.digest if reference else None
        sif = cached_sif(image, self.site)
        if noted := noted_digest(sif):
            return noted
        if (remote := self._in_registry(image, [])) and remote.digest:
            note_digest(sif, remote.digest)
            return remote.digest
        return old.digest if old else None

    def _on_disk(self, image: str, problems: list[str]) -> ImageFacts | None:
        path = Path(image) if is_path(image) else cached_sif(image, self.site)
        if not is_path(image) and stamp(path) is None:
            if image.startswith("docker://") and not parse(image):
                problems.append("it is not a valid Docker reference")
            return None
        from hpcsubmit.images.local import read_local

        try:
            facts = read_local(path, self.site)
        except Unreadable as error:
            problems.append(str(error))
            return None
        problems += [facts.problem] if facts.problem else []
        return facts

    def _in_registry(self, image: str, problems: list[str]) -> ImageFacts | None:
        if not (reference := parse(image)):
            problems += [] if image.startswith("docker://") else ["it has to be pulled before it can be read"]
            return None
        facts, offer = self._ask(reference)
        problems += [offer.problem] if offer.problem else []
        return facts

    def _ask(self, reference: Reference) -> tuple[ImageFacts | None, Offer]:
        if reference in self._answers:
            return self._answers[reference]
        source = parse(mirrored(str(reference), self.site))
        if not source:
            return None, Offer(problem="its name on the site's mirror is not a valid Docker reference")
        if source.registry in self._unreachable:
            return None, Offer(problem=self._unreachable[source.registry])
        from hpcsubmit.images.registry import read_registry
        from hpcsubmit.images.transport import Unreachable

        try:
            remote = read_registry(source)
            self._answers[reference] = remote.facts, Offer(remote.architectures)
        except Unreadable as error:
            self._answers[reference] = None, Offer((), str(error), error.refusal)
            if isinstance(error, Unreachable):
                self._unreachable[source.registry] = str(error)
        return self._answers[reference]

    def _read_lock(self) -> dict[str, ImageFacts]:
        if self.lock_path and (now := stamp(self.lock_path)) != self._locked[0]:
            from hpcsubmit.images.lock import read_lock

            self._locked = now, read_lock(self.lock_path)
        return self._locked[1]

    def _write_lock(self, found: Mapping[str, ImageFacts]) -> None:
        from hpcsubmit.images.lock import read_lock, write_lock

        for remembered in (self._facts, self._local_offer, self.locked, self.file_names):
            remembered.known.clear()
        fresh = {canonical(image): facts for image, facts in found.items() if facts.source != "name"}
        if self.lock_path and fresh:
            with _alone_in(self.lock_path.parent):
                write_lock(self.lock_path, read_lock(self.lock_path) | fresh)
            self._locked = (None, {})


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Keeps two writers from losing each other's entries, where the file system can lock a folder."""
    with ExitStack() as stack:
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            take_lock(handle, wait=True)
        yield


def _better(locked: ImageFacts | None, local: ImageFacts | None) -> ImageFacts | None:
    """Chooses between the lock's entry and the config of a SIF whose files cannot be listed."""
    return locked if locked and (locked.from_files or not local) else local


def _newer(known: ImageFacts | None, remote: ImageFacts | None) -> ImageFacts | None:
    """Files say more than a config, unless they are those of another image."""
    if not remote or (known and known.from_files and known.digest in (None, remote.digest)):
        return known
    return remote


def _with_name(facts: ImageFacts | None, image: str) -> ImageFacts:
    """A well-known name settles what a config leaves open, so that looking further never says less."""
    if facts and facts.from_files:
        return facts
    from hpcsubmit.images.names import from_name

    named = from_name(image)
    if not facts or not named.certain:
        return facts or named
    if not facts.cuda:
        return replace(named, digest=facts.digest)
    unknown = [name for name in ("cuda_version", "nvcc", "rocm", "bash") if getattr(facts, name) is None]
    return replace(facts, evidence=facts.evidence + named.evidence, **{name: getattr(named, name) for name in unknown})
