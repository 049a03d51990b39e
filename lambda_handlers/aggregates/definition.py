"""What an item should contribute, under the recipe's options."""

from collections.abc import Sequence
from decimal import Decimal

from lambda_handlers.aggregates.rows import Contribution, group_key
from stream_constructs.recipes.aggregates.settings import AggregatesSettings, PartSetting
from stream_constructs.runtime import Image
from stream_constructs.runtime.values import AttributeValue, Item

_NULL: AttributeValue = {"NULL": True}


class Definition:
    """Make one for each batch, since it remembers the groups that it has met."""

    def __init__(self, settings: AggregatesSettings) -> None:
        self._settings = settings
        self._grouping = [*settings.group_by, *(part.of for part in settings.parts)]
        self._groups: dict[str, tuple[str, Item]] = {}

    def counted(self, image: Image | None, keys: Item) -> Item | None:
        """Return the item as the options see it, if it counts."""
        return None if image is None else self._settings.selection.copy_of(image.raw, keys)

    def contribution_of(self, item: Item) -> tuple[Contribution, Item]:
        """Return what an item that counts adds, and the values of its group."""
        group, values = self._group_of(item)
        sums = {}
        for name in self._settings.sums:
            if "N" in (value := item.get(name, _NULL)):
                sums[name] = Decimal(value["N"])
        return Contribution(group, sums), values

    def groups_altered(self, before: Item | None, after: Item | None) -> list[str]:
        """Foretell from how an item is counted, and cheaply, which groups its change alters."""
        images = [item for item in (before, after) if item is not None]
        if len(images) == 2 and _agree(self._grouping, *images):
            images = [] if _agree(self._settings.sums, *images) else images[1:]
        return [self._group_of(item)[0] for item in images]

    def mistyped(self, item: Item) -> str | None:
        """Say which of an item's sums is not a number, if it counts and one is not."""
        for name in self._settings.sums:
            (tag,) = item.get(name, _NULL)
            if tag not in ("N", "NULL") and self._settings.selection.selects(item):
                return f"cannot sum {name}: its type is {tag}, not N; correct the item"
        return None

    def _group_of(self, item: Item) -> tuple[str, Item]:
        spelling = repr(list(map(item.get, self._grouping)))
        if spelling not in self._groups:
            values = {name: item.get(name, _NULL) for name in self._settings.group_by}
            values |= {part.name: _part_of(item, part) for part in self._settings.parts}
            self._groups[spelling] = group_key(values), values
        return self._groups[spelling]


def _agree(names: Sequence[str], left: Item, right: Item) -> bool:
    return list(map(left.get, names)) == list(map(right.get, names))


def _part_of(item: Item, part: PartSetting) -> AttributeValue:
    text, separator = item.get(part.of, _NULL).get("S"), part.separator
    if text is None:
        return _NULL
    if part.after is not None:
        _, found, text = f"{separator}{text}".partition(f"{separator}{part.after}{separator}")
        if not found:
            return _NULL
    return {"S": text.partition(separator)[0]}
