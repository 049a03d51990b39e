"""The loader's statements. Values travel in parameters, and names through `identifier`."""

import re
from collections.abc import Collection, Iterable, Mapping

from stream_constructs.recipes.warehouse.settings import OWN_COLUMNS, STORAGE_SUFFIX

_UNUSUAL = re.compile(r"[^A-Za-z0-9_]")
_KEY_BYTES_IN_A_PAGE = 250_000  # escapes can treble them, and a result may take 1 MiB

# The Data API cannot return the catalogue's own types, hence the casts.
LIST_COLUMNS = """
SELECT CAST(attname AS text), CAST(typname AS text), attgenerated <> ''
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = to_regclass(quote_ident(:schema) || '.' || quote_ident(:relation))
  AND attnum > 0 AND NOT attisdropped
"""
"""Gives the name and type of each column of a relation, and whether it is generated."""


def identifier(name: str) -> str:
    """Quote a name, spelling all but letters and digits as Unicode escapes.

    The Data API looks for `:name` and `;` before PostgreSQL sees the statement, and does not
    document how it treats quotes. This way, there is nothing for it to find.
    """
    escaped = _UNUSUAL.sub(lambda match: rf"\+{ord(match[0]):06X}", name)
    return f'"{name}"' if escaped == name else f'U&"{escaped}"'


class Statements:
    """The SQL for one table and its view.

    Args:
        columns: The type of each of the user's columns, by name.
    """

    def __init__(self, schema: str, name: str, columns: Mapping[str, str]) -> None:
        self._columns = columns
        self._compared = {"_unconverted": OWN_COLUMNS["_unconverted"], **columns}
        self._view = f"{identifier(schema)}.{identifier(name)}"
        self._table = f"{identifier(schema)}.{identifier(name + STORAGE_SUFFIX)}"

    def create_table(self) -> str:
        definitions = _definitions({**OWN_COLUMNS, **self._columns})
        return f"CREATE TABLE IF NOT EXISTS {self._table} ({', '.join(definitions)})"

    def add_columns(self) -> str:
        additions = [f"ADD COLUMN IF NOT EXISTS {each}" for each in _definitions(self._columns)]
        return f"ALTER TABLE {self._table} {', '.join(additions)}"

    def create_view(self) -> str:
        return (
            f"CREATE OR REPLACE VIEW {self._view} AS SELECT * FROM {self._table} WHERE NOT _deleted"
        )

    def merge(self, retired: Collection[str]) -> str:
        """Return the statement that applies the newest of `:rows`, a JSON array, for each item.

        Taking the rows in the order of their IDs keeps concurrent loaders from deadlocking.

        Args:
            retired: Columns that are no longer loaded. They are emptied, so as not to go stale.
        """
        types = {name: text.split()[0] for name, text in OWN_COLUMNS.items()} | dict(self._columns)
        names = list(map(identifier, types))
        updates = [f"{name} = excluded.{name}" for name in names if name != '"_id"']
        updates += [f"{identifier(name)} = DEFAULT" for name in retired]
        return f"""
INSERT INTO {self._table} AS present ({", ".join(names)})
SELECT DISTINCT ON (_id) *
FROM jsonb_to_recordset(CAST(:rows AS jsonb)) AS incoming ({", ".join(_definitions(types))})
ORDER BY _id, _as_of DESC, _sequence COLLATE "C" DESC
ON CONFLICT (_id) DO UPDATE SET {", ".join(updates)}
WHERE (present._as_of, present._sequence) < (excluded._as_of, excluded._sequence)
"""

    def digest_given(self) -> str:
        """Return the query for the digest of each of `:rows`, a JSON array, in their order."""
        return f"""
SELECT {_digest(f"given.{identifier(name)}" for name in self._compared)}
FROM jsonb_array_elements(CAST(:rows AS jsonb)) WITH ORDINALITY AS listed (content, place),
  jsonb_to_record(listed.content) AS given ({", ".join(_definitions(self._compared))})
ORDER BY listed.place
"""

    def digest_stored(self, present: Collection[str]) -> str:
        """Return the query for the ID and digest of each row in `:ids`, a JSON array."""
        values = (identifier(name) if name in present else "NULL" for name in self._compared)
        return f"""
SELECT _id, {_digest(values)} FROM {self._table}
WHERE _id = ANY (ARRAY(SELECT jsonb_array_elements_text(CAST(:ids AS jsonb)))) AND NOT _deleted
"""

    def list_keys(self) -> str:
        """Return the query for the IDs and keys of the first `:most` rows between two IDs.

        A deleted item's row counts, with null for keys, so that no run of them makes it slow.
        """
        return f"""
SELECT _id, keys FROM (
  SELECT *, sum(octet_length(keys)) OVER (ORDER BY _id) - octet_length(keys) AS bytes_before
  FROM (
    SELECT _id, CASE WHEN _deleted THEN 'null' ELSE CAST(_keys AS text) END AS keys
    FROM {self._table} WHERE _id > :after AND _id < :before ORDER BY _id LIMIT CAST(:most AS int)
  ) AS page
) AS sized WHERE bytes_before < {_KEY_BYTES_IN_A_PAGE} ORDER BY _id
"""


def _digest(values: Iterable[str]) -> str:
    return f"encode(sha256(convert_to(CAST(ROW({', '.join(values)}) AS text), 'UTF8')), 'hex')"


def _definitions(columns: Mapping[str, str]) -> list[str]:
    return [f"{identifier(name)} {definition}" for name, definition in columns.items()]
