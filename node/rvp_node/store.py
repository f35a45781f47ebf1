"""The node's SQLite file: its receipts and the tracker's settlements of them."""

from collections.abc import Iterator

from sqlite_utils import Database, Migrations

from rvp_data.records import Records, Schema, Table
from rvp_node.core.state import StoredReceipt
from rvp_protocol.effects import Record

DATABASE = "node.db"

_migrations = Migrations("node")


@_migrations()
def create_tables(db: Database) -> None:
    db.table("receipts").create({"key": str, "settled": int, "body": bytes}, pk="key").create_index(
        ["settled"]
    )


SCHEMA = Schema(
    version=1,
    migrations=_migrations,
    tables={StoredReceipt: Table("receipts", {"settled": lambda receipt: receipt.settlement is not None})},
)


def live_records(store: Records) -> Iterator[Record]:
    return store.select(StoredReceipt, "WHERE settled = 0")
