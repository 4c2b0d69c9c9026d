"""When the scheduler may be asked. A long run asks two to four times a minute, whatever its size."""

import math
import time

from hpcsubmit.sites.schema import Site

# With nothing to clear up, the first question comes after the shorter time, and later ones after the longer.
FIRST_SECONDS, USUAL_SECONDS = 10, 25
# A question is earned in this many seconds, and so many can be saved for when a job fails.
EARNED_SECONDS, MOST_SAVED = 15, 8
_DEFAULT_INTERVAL = Site.model_fields["poll_interval"].default


class Pacing:
    """The budget of questions to the scheduler."""

    def __init__(self, site: Site) -> None:
        self._fewest = site.poll_interval
        self._began = self._last = time.monotonic()
        self._asked_at = -math.inf
        self._saved: float = MOST_SAVED
        self._urgent_seconds = 0.5

    @property
    def seconds_to_wait(self) -> float:
        """Returns how long a `poll_interval` above the default forbids any question, even one outside the budget."""
        return max(0, self._asked_at + self._fewest - time.monotonic()) if self._fewest > _DEFAULT_INTERVAL else 0

    def note_question(self) -> None:
        self._asked_at = time.monotonic()

    def is_due(self, urgent: bool) -> bool:
        """Says whether it is time to ask the scheduler. `urgent` means that the run cannot go on without an answer."""
        if self.seconds_to_wait:
            return False
        since = time.monotonic() - self._last
        usual = min(USUAL_SECONDS, FIRST_SECONDS + self._last - self._began)
        wait = min(usual, self._urgent_seconds) if urgent else usual
        return since >= max(wait, self._fewest) and self._saved + since / EARNED_SECONDS >= 1

    def asked(self, questions: int, helped: bool) -> None:
        """Asking again at once is of no use after an answer that has not helped."""
        if questions:
            self.note_question()
        now = time.monotonic()
        since, self._last = now - self._last, now
        self._saved = min(MOST_SAVED, self._saved + since / EARNED_SECONDS) - questions
        self._urgent_seconds = 0.5 if helped or since >= FIRST_SECONDS else self._urgent_seconds * 2
