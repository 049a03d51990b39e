"""What an item should contribute, under the recipe's options."""

from decimal import Decimal

from lambda_handlers.aggregates.rows import Contribution, group_key
from stream_constructs.recipes.aggregates.settings import AggregatesSettings, PartSetting
from stream_constructs.runtime.values import AttributeValue, Item

_NULL: AttributeValue = {"NULL": True}


class Definition:
    """Make one for each batch, since it remembers the groups that it has met."""

    def __init__(self, settings: AggregatesSettings) -> None:
        self._settings = settings
        self._group_keys: dict[str, str] = {}

    def counted(self, item: Item | None, keys: Item) -> Item | None:
        """Return the item as the options see it, if it counts."""
        return self._settings.selection.copy_of(item, keys)

    def values_of(self, counted: Item) -> Item:
        values = {name: counted.get(name, _NULL) for name in self._settings.group_by}
        for part in self._settings.parts:
            values[part.name] = _part_of(counted, part)
        return values

    def contribution_of(self, counted: Item, values: Item) -> Contribution:
        if (group := self._group_keys.get(spelling := repr(values))) is None:
            group = self._group_keys[spelling] = group_key(values)
        sums = {}
        for name in self._settings.sums:
            if "N" in (value := counted.get(name, _NULL)):
                sums[name] = Decimal(value["N"])
        return Contribution(group, sums)

    def mistyped(self, item: Item) -> str | None:
        """Say which of an item's sums is not a number, if it counts and one is not."""
        for name in self._settings.sums:
            (tag,) = item.get(name, _NULL)
            if tag not in ("N", "NULL") and self._settings.selection.selects(item):
                return f"cannot sum {name}: its type is {tag}, not N; correct the item"
        return None


def _part_of(item: Item, part: PartSetting) -> AttributeValue:
    text, separator = item.get(part.of, _NULL).get("S"), part.separator
    if text is None:
        return _NULL
    if part.after is not None:
        _, found, text = f"{separator}{text}".partition(f"{separator}{part.after}{separator}")
        if not found:
            return _NULL
    return {"S": text.partition(separator)[0]}
