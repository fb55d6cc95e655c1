"""Files and models, stored in chunks inside the caller's transaction.

Each blob is encrypted with a key of its own, stored beside it. That is for deletion, not for
secrecy: PostgreSQL leaves the bytes of deleted rows on disk until it rewrites their table, which is
quick for a table of keys and far too slow for the chunks. It also shows any damage on reading.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import ColumnElement, ForeignKeyConstraint, and_, delete, insert, select, tuple_
from sqlalchemy.orm import Mapped, Session, mapped_column

from kinfill.db.base import SENSITIVE, Base
from kinfill.db.purges import PendingPurge
from kinfill.errors import KinfillError

CHUNK_BYTES = 2**18  # encrypting and binding a chunk holds the GIL, which `/impute` needs
_KEYS_PER_STATEMENT = 200


class MissingBlobError(KinfillError):
    code = "data_deleted"


class CorruptBlobError(KinfillError):
    code = "corrupt_data"


class Blob(Base):
    __tablename__ = "blobs"
    __table_args__ = ({"info": SENSITIVE},)

    owner: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    chunks: Mapped[int]
    key: Mapped[bytes]


class BlobChunk(Base):
    __tablename__ = "blob_chunks"
    __table_args__ = (
        ForeignKeyConstraint(["owner", "name"], ["blobs.owner", "blobs.name"], ondelete="CASCADE"),
    )

    owner: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    data: Mapped[bytes]


def write_blob(session: Session, owner: str, name: str, data: bytes) -> None:
    """Store `data` as `name` under `owner`, the id of the dataset, model or output it is of."""
    key = AESGCM.generate_key(256)
    starts = range(0, len(data), CHUNK_BYTES)
    session.execute(insert(Blob).values(owner=owner, name=name, chunks=len(starts), key=key))
    cipher, view = AESGCM(key), memoryview(data)
    for position, start in enumerate(starts):
        encrypted = cipher.encrypt(_derive_nonce(position), view[start : start + CHUNK_BYTES], None)
        chunk = {"owner": owner, "name": name, "position": position, "data": encrypted}
        session.connection().execute(insert(BlobChunk), chunk)


def read_blob(session: Session, owner: str, name: str) -> bytes:
    found = _read_matching(session, and_(Blob.owner == owner, Blob.name == name))
    if not found:
        raise MissingBlobError(f"The stored data of {owner} has been deleted.")
    return found[owner, name]


def read_blobs(session: Session, keys: Iterable[tuple[str, str]]) -> dict[tuple[str, str], bytes]:
    """By owner and name, those of `keys` that exist."""
    found: dict[tuple[str, str], bytes] = {}
    for batch in batched(keys, _KEYS_PER_STATEMENT, strict=False):
        has_owner = Blob.owner.in_(
            {owner for owner, _ in batch}
        )  # SQLite needs it to use the index
        found |= _read_matching(session, has_owner & tuple_(Blob.owner, Blob.name).in_(batch))
    return found


def read_first_chunk(session: Session, owner: str, name: str) -> bytes:
    chunks = select(Blob.key, BlobChunk.data).join(BlobChunk)
    first = chunks.where(Blob.owner == owner, Blob.name == name, BlobChunk.position == 0)
    if (row := session.connection().execute(first).one_or_none()) is None:
        raise MissingBlobError(f"The stored data of {owner} has been deleted.")
    try:
        return AESGCM(row.key).decrypt(_derive_nonce(0), row.data, None)
    except InvalidTag, ValueError:
        raise CorruptBlobError(f"The stored data of {owner} is damaged.") from None


def delete_blobs(session: Session, owner: str, name: str | None = None) -> None:
    """Delete one blob of `owner`, or all of them."""
    statement = delete(Blob).where(Blob.owner == owner)
    session.execute(statement if name is None else statement.where(Blob.name == name))
    session.add(PendingPurge())


def _read_matching(session: Session, where: ColumnElement[bool]) -> dict[tuple[str, str], bytes]:
    """One statement, so that a deletion cannot fall between a key and its chunks."""
    rows = select(Blob.owner, Blob.name, Blob.chunks, Blob.key, BlobChunk.position, BlobChunk.data)
    encrypted: dict[tuple[str, str, int, bytes], dict[int, bytes]] = defaultdict(dict)
    result = session.connection().execute(rows.outerjoin(BlobChunk).where(where))
    for owner, name, chunk_count, key, position, data in result:
        encrypted[owner, name, chunk_count, key][position] = data
    del result
    found = {}
    for (owner, name, chunk_count, key), chunks in encrypted.items():
        try:
            cipher = AESGCM(key)
            found[owner, name] = b"".join(
                cipher.decrypt(_derive_nonce(position), chunks.pop(position), None)
                for position in range(chunk_count)
            )
        except InvalidTag, KeyError, ValueError:
            raise CorruptBlobError(f"The stored data of {owner} is damaged.") from None
    return found


def _derive_nonce(position: int) -> bytes:
    # A key encrypts one blob only, so a chunk's position never repeats under it.
    return position.to_bytes(12)
