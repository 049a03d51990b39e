"""Which items a recipe takes, and which of their attributes. See docs/selecting.md."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from stream_constructs.protocol.condition import Condition, holds, holds_given
from stream_constructs.runtime.batch import Batch
from stream_constructs.runtime.change import Change, Image, Kind, Origin, update_before
from stream_constructs.runtime.values import AttributeValue, Item, same_item


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A view of a table, made by `Binding.selection`. By default it is the whole table.

    Attributes:
        keep: It holds only these attributes, and the keys.
        omit: It holds all but these attributes. A dot leads into a map.
        where: It holds only the items that meet this.
    """

    keep: list[str] | None = None
    omit: list[str] | None = None
    where: Condition | None = None

    @property
    def is_whole(self) -> bool:
        """Whether the view is the table itself."""
        return self.where is None and self.keep is None and not self.omit

    def selects(self, item: Item) -> bool:
        return self.where is None or holds(self.where, item)

    def hides(self, name: str) -> bool:
        """Tell whether an attribute that is not a key is left out whole."""
        return name in (self.omit or ()) if self.keep is None else name not in self.keep

    def copy_of(self, item: Item | None, key_names: Container[str]) -> Item | None:
        """Return what the view holds for an item, if anything."""
        return None if item is None or not self.selects(item) else self._trim(item, key_names)

    def last_states(self, batch: Batch) -> Iterator[tuple[Change, Change, Image | None]]:
        """Like `Batch.last_states`, for a sink that mirrors the view.

        The state of an item that is not selected is `None`, as if it were deleted. An item that is
        known to have been outside the view throughout is left out.
        """
        return batch.last_states() if self.is_whole else self._last_states_in_view(batch)

    def _last_states_in_view(self, batch: Batch) -> Iterator[tuple[Change, Change, Image | None]]:
        for changes in batch.by_item():
            first, last = changes[0], changes[-1]
            state = last.after()
            copy = self.copy_of(state.raw if state else None, first.keys)
            if copy is not None:
                yield first, last, Image(copy)
            elif not self.never_selects(changes):
                yield first, last, None

    def never_selects(self, changes: Sequence[Change]) -> bool:
        """Tell whether a mirror cannot hold the item of these changes, and so needs no delete."""
        first = changes[0]
        # A command's change may be there to remove what an earlier `where` let in.
        if self.where is None or any(change.origin is not Origin.LIVE for change in changes):
            return False
        if first.kind is not Kind.INSERT and first.old is None:
            return holds_given(self.where, first.keys.raw) is False
        images = [first.old, *(change.new for change in changes)]
        return not any(image and self.selects(image.raw) for image in images)

    def event_of(self, change: Change) -> Change | None:
        """Return a change as the view's own stream would give it, if it alters the view.

        An item that enters the view is inserted, and one that leaves it is removed.

        Raises:
            MissingImage: The stream's view type leaves out an image that `where` depends on.
        """
        if self.is_whole:
            return change
        before, after = self._sides_in_view(change)
        if not (before or after):
            # A command may have sent the item as it was after the stream told of its leaving.
            update = update_before(change) if change.kind is Kind.INSERT else None
            return update and self.event_of(update)
        data = dict(change.raw["dynamodb"])
        for field, in_view in (("OldImage", before), ("NewImage", after)):
            image = data.pop(field, None)
            if in_view and image is not None:
                data[field] = self._trim(image, data["Keys"])
        old, new = data.get("OldImage"), data.get("NewImage")
        if old and new and same_item(old, new):
            return None
        kind = Kind.MODIFY if before and after else Kind.INSERT if after else Kind.REMOVE
        record = change.raw | {"eventName": kind.value, "dynamodb": data}
        return Change(record, change.position, change.checkpoint)

    def _sides_in_view(self, change: Change) -> tuple[bool, bool]:
        by_keys = self.where is None or holds_given(self.where, change.keys.raw)
        if by_keys is not None:
            return (
                by_keys and change.kind is not Kind.INSERT,
                by_keys and change.kind is not Kind.REMOVE,
            )
        if change.origin.is_snapshot and change.kind is Kind.REMOVE and change.old is None:
            return True, False  # nobody can say what the item was, and its delete must not be lost
        old, new = change.before(), change.after()
        return bool(old and self.selects(old.raw)), bool(new and self.selects(new.raw))

    def _trim(self, item: Item, key_names: Container[str]) -> Item:
        if self.keep is None and not self.omit:
            return item
        trimmed = {name: v for name, v in item.items() if name in key_names or not self.hides(name)}
        for path in self.omit or ():
            if "." in path:
                trimmed = _without_nested(trimmed, path)
        return trimmed


def _without_nested(members: Item, path: str) -> Item:
    # Compared as text, since a name may hold dots of its own.
    return {
        name: _without(value, path[len(name) + 1 :]) if path.startswith(f"{name}.") else value
        for name, value in members.items()
    }


def _without(value: AttributeValue, path: str) -> AttributeValue:
    if "L" in value:
        return {"L": [_without(member, path) for member in value["L"]]}
    if "M" in value:
        rest = {name: member for name, member in value["M"].items() if name != path}
        return {"M": _without_nested(rest, path)}
    return value
