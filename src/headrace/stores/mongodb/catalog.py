"""Records the types that loads have written to each collection, since a collection has no schema."""

from dataclasses import replace

import pyarrow as pa
from bson import ObjectId
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import CollectionInvalid, OperationFailure

from headrace.model.names import find_name
from headrace.stores.mongodb.extended_json import Document
from headrace.stores.mongodb.from_bson import OBJECT_ID
from headrace.stores.mongodb.types import native_name
from headrace.stores.shapes import Column, Table, TableName

CATALOG = "_headrace_layouts"
OBJECT_ID_NAME = "objectId"
_NAMESPACE_EXISTS = 48


def collection_names(database: Database[Document], views: bool = True) -> list[str]:
    found = database.list_collections(nameOnly=True, authorizedCollections=True)
    names = [entry["name"] for entry in found if views or entry["type"] != "view"]
    return sorted(name for name in names if not name.startswith("system."))


def create(collection: Collection[Document]) -> None:
    """Create the collection unless it exists."""
    try:
        collection.database.create_collection(collection.name)
    except CollectionInvalid:
        pass
    except OperationFailure as error:
        if error.code != _NAMESPACE_EXISTS:
            raise


def describe(database: Database[Document], wanted: str) -> Table | None:
    names = collection_names(database)
    if (found := find_name(wanted, names)) is None:
        return None
    name = TableName(database.name, found)
    if CATALOG in names and (note := database[CATALOG].find_one({"_id": found})):
        columns = tuple(map(_column, pa.ipc.read_schema(pa.py_buffer(note["arrow"]))))
        return Table(name, columns, tuple(note["key"]))
    # One document shows how a user spells fields, and which hold ObjectIds. It gives no other type.
    fields = [
        pa.field(field, pa.string(), metadata=OBJECT_ID)
        if type(value) is ObjectId
        else pa.field(field, pa.null())
        for field, value in (database[found].find_one() or {}).items()
    ]
    return Table(name, tuple(map(_column, fields)), ("_id",) if fields else ())


def written_types(database: Database[Document], name: str) -> dict[str, pa.DataType]:
    note = database[CATALOG].find_one({"_id": name})
    schema = pa.ipc.read_schema(pa.py_buffer(note["arrow"])) if note else ()
    return {field.name: field.type for field in schema}


def note(database: Database[Document], table: Table) -> None:
    schema = pa.schema(
        pa.field(
            column.name,
            column.type,
            column.nullable or column.type == pa.null(),
            OBJECT_ID if column.native == OBJECT_ID_NAME else None,
        )
        for column in table.columns
    )
    noted = {"key": list(table.key), "arrow": schema.serialize().to_pybytes()}
    database[CATALOG].replace_one({"_id": table.name.name}, noted, upsert=True)


def with_object_ids(table: Table, given: pa.Schema) -> Table:
    """Mark the newly typed columns whose values came from ObjectIds."""
    marked = {field.name for field in given if field.metadata == OBJECT_ID and field.type == pa.string()}
    columns = [
        replace(column, native=OBJECT_ID_NAME) if column.name in marked and not column.native else column
        for column in table.columns
    ]
    return replace(table, columns=tuple(columns))


def _column(field: pa.Field) -> Column:
    native = OBJECT_ID_NAME if field.metadata == OBJECT_ID else native_name(field.type)
    return Column(field.name, field.type, field.nullable, native)
