"""A live change that keeps failing: hold the stream at it once, or else park it and go on."""

from typing import Any

from stream_constructs.runtime import failures
from stream_constructs.runtime.batch import Failure
from stream_constructs.runtime.invocation import OUR_FIELD, Invocation
from stream_constructs.runtime.ledger import change_id
from stream_constructs.runtime.recovery.isolating import Isolating, Stop, Suspect
from stream_constructs.runtime.trouble import MANY

_SECONDS_BEFORE_TELLING = 2
# The local stack shows an invocation, and swaps in new code, only once it has ended.
_LOCAL_TRIES = 6
# Lambda parks a whole batch once its first change is too old, so a hold must end well before.
_SHARE_OF_MAX_AGE = 0.9


class Parking(Isolating):
    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation, invocation.surroundings.live_trouble)
        self._surroundings = invocation.surroundings
        self._ledger = invocation.surroundings.ledger
        self._merged = self._unsaved = self._noted = self._told = self._holding = False
        self._parked: list[int] = []

    def examine(self, suspect: Suspect) -> None:
        if suspect.tries == 1:
            self._recall(suspect)
        self._hold_if_due(suspect)

    def may_give_up(self, suspect: Suspect) -> bool:
        if suspect.held_until is not None or not self.trouble.counts_towards_a_hold:
            return True

        def count_in(state: object) -> object:
            self.trouble.merge(state)
            self._hold_if_due(suspect)
            return (
                None if suspect.held_until else self.trouble.to_document(change_id(suspect.change))
            )

        # Before the letter, or shards that fail together would each take the last place.
        self._ledger.update_state(count_in)
        return suspect.held_until is None

    def before_pause(self, suspect: Suspect, seconds: float) -> None:
        # A blip is over before it is worth a request to the bucket.
        if seconds and self.now() + seconds - suspect.since < _SECONDS_BEFORE_TELLING:
            return
        held, error = suspect.held_until is not None, suspect.failure.error
        self._ledger.write_note(
            suspect.change, error, since=suspect.since, held=held, for_seconds=seconds
        )
        self._noted = True
        if not self._told:
            self._told = True
            self.log(failures.HOLDING if held else failures.RETRYING, error, suspect.change)
        if held and self._surroundings.local and suspect.tries >= _LOCAL_TRIES:
            self._holding = True
            raise Stop(suspect.failure)

    def recovered(self, suspect: Suspect) -> None:
        super().recovered(suspect)
        self._forget_note(suspect)

    def set_aside(self, suspect: Suspect) -> None:
        change, error, trouble = suspect.change, suspect.failure.error, self.trouble
        spent = suspect.held_until is not None and not suspect.sink_is_up
        if spent:
            trouble.record_spending()
        # Counted even if the letter fails, since Lambda will then park the change.
        unexplained = suspect.transient and not suspect.sink_is_up
        trouble.record_park(change_id(change), change.item_id, looked_like_outage=unexplained)
        self._unsaved = True
        record = self.invocation.event["Records"][change.position]
        function_arn = str(getattr(self.invocation.context, "invoked_function_arn", ""))
        if not self._ledger.park(change, record, error, function_arn):
            raise Stop(suspect.failure)
        self._parked.append(change.position)
        self.log(failures.PARKED, error, change)
        self._forget_note(suspect)
        if spent or trouble.parked_lately <= MANY:  # other shards act on these at once
            self._save()

    def finish(self, stopped_at: Failure | None) -> dict[str, Any]:
        if self._unsaved:
            self._save()
        fields: dict[str, Any] = {}
        if stopped_at and self._holding:
            fields["batchItemFailures"] = [{"itemIdentifier": stopped_at.change.checkpoint}]
        elif stopped_at:
            fields = self.stop_at(stopped_at)
        if self._surroundings.local:
            fields[OUR_FIELD] = {"parked": self._parked, "holding": self._holding}
        return fields

    def _recall(self, suspect: Suspect) -> None:
        """Learn what other shards, and earlier invocations, have seen."""
        self._noted = self._told = False
        if not self._merged or self.trouble.parked_lately < MANY:
            self._merged = True
            self.trouble.merge(self._ledger.read_state())
        # A hold that began before the allowance was spent runs to its end, and its change is first.
        if suspect.change.position and self.trouble.is_spent:
            return
        if note := self._ledger.read_note(suspect.change):
            self._noted = True
            suspect.since = note["since"]
            suspect.tries += 1
            if note.get("held"):
                self._hold(suspect)

    def _hold_if_due(self, suspect: Suspect) -> None:
        undecided = suspect.held_until is None
        is_new = not self.trouble.was_parked(change_id(suspect.change))
        if undecided and is_new and self.trouble.may_hold(transient=suspect.transient):
            self._hold(suspect)

    def _hold(self, suspect: Suspect) -> None:
        suspect.held_until = suspect.since + self.trouble.allowance
        made_at, max_age = suspect.change.created_at, self._surroundings.max_age
        if made_at and max_age:
            suspect.held_until = min(suspect.held_until, made_at + _SHARE_OF_MAX_AGE * max_age)

    def _forget_note(self, suspect: Suspect) -> None:
        if self._noted:
            self._ledger.clear_note(suspect.change)

    def _save(self) -> None:
        def merged(state: object) -> object:
            self.trouble.merge(state)
            return self.trouble.to_document()

        self._unsaved = False
        self._ledger.update_state(merged)
