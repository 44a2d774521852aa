"""Finds the launch that turns right inputs into a wrong buffer."""

from __future__ import annotations

from .recording import Observation, Recording, Version
from .reference import Reference
from .script import relaunched


class Blame:
    def __init__(self, recording: Recording, reference: Reference) -> None:
        self.recording, self.reference = recording, reference
        self.right: set[tuple[int | None, int]] = set()  # Each a launch and a storage.

    def first_wrong(self) -> Observation | None:
        """None if the graph's results are right, or no launch has written the wrong ones."""
        recording, reference = self.recording, self.reference
        results = reference.wrong_among(list(filter(reference.knows, recording.results)))
        if not results:
            return None
        histories = [x for x in recording.observations.values() if x and reference.knows(x[0])]
        seen = [each for history in histories for each in history]
        wrong = set(map(id, reference.wrong_among(seen)))
        self.right = {(x.version.writer, x.view.storage) for x in seen if id(x) not in wrong}
        # One that is written in steps, as by a scatter, has its node's value after one of them.
        buffers = [x[-1] for x in histories if wrong.issuperset(map(id, x))]
        order = {name: place for place, name in enumerate(recording.lowered.buffers)}
        written = [each for each in (*buffers, *results) if each.version.writer is not None]
        return min(
            written, key=lambda x: (x.version.writer, order.get(x.name, len(order))), default=None
        )

    def suspects(self, last: int) -> list[int]:
        found, waiting = set(), [last]
        while waiting:
            found.add(number := waiting.pop())
            for storage, versions in self.recording.launches[number].before.items():
                writer = versions[-1].writer
                if writer is not None and (writer, storage) not in self.right:
                    waiting += {writer} - found
        return sorted(found)

    def overwritten(self, wrong: Observation, last: int) -> tuple[str, Version] | None:
        """An input on whose earlier content the launch is right, and the version that ended it."""
        launch = self.recording.launches[last]
        for name, view in launch.holders.items():
            versions = launch.before.get(view.storage, [])
            was_given = view.storage in self.recording.given
            if len(versions) < 2 or (versions[-2].writer is None and not was_given):
                continue
            value = relaunched(self.recording, last, wrong, {view.storage: versions[-2].memory})
            if value is not None and self.reference.fault_in([wrong], [value]) is None:
                return name, versions[-1]
        return None
