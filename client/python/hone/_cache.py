"""Queries and changes of the daemon's cache, named like the commands under `hone cache`."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from hone._builtin import ProblemOptions
from hone._connection import FilePath, file_label, read_file
from hone._elements import dtype_named
from hone._errors import InvalidArgumentError
from hone._link import Link
from hone._options import FilterOptions, ShapeLike, refuse_unknown
from hone._problem import Problems, shape_of
from hone._protocol import Message, encoded, message, message_class
from hone._records import Entry, EntryDetails, Imported, Miss, Misses, record
from hone._tensor import CHUNK_BYTES

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LARGEST_PAGE = 1000
_NEAREST_LISTED = 10


def _filter(what: str, op: str | None, options: Any) -> Message:
    refuse_unknown(what, options, FilterOptions.__optional_keys__)
    dtype = None if options.get("dtype") is None else dtype_named(options["dtype"])
    return message("Filter", op=op, dtype=dtype, device=options.get("device"))


class Cache:
    """An `entry` is an Entry, an id, or an operator's name and a problem as for Client.explain."""

    def __init__(self, link: Link, problems: Problems) -> None:
        self._link = link
        self._problems = problems

    def _reference(self, entry: Entry | str, operands: tuple[Any, ...], options: Any) -> Message:
        if operands or options:
            return message("EntryRef", **self._problems.state(str(entry), operands, options))
        return message("EntryRef", id=entry if isinstance(entry, str) else entry.id)

    def list(
        self,
        op: str | None = None,
        *,
        shape: ShapeLike | None = None,
        batch: int | None = None,
        nearest: bool = False,
        limit: int | None = None,
        **options: Unpack[FilterOptions],
    ) -> builtins.list[Entry]:
        """Every tuned or pinned entry that matches, or the 10 `nearest` to `shape`."""
        if shape is None and (nearest or batch is not None):
            raise InvalidArgumentError("nearest and batch need a shape")
        if limit is None and nearest:
            limit = _NEAREST_LISTED
        query = {
            "filter": _filter("list", op, options),
            "shape": None if shape is None else message("Shape", sizes=shape_of("shape", shape)),
            "batch": batch,
            "nearest": nearest,
        }
        entries: list[Entry] = []
        token = None
        while token != "" and len(entries) != limit:
            size = _LARGEST_PAGE if limit is None else min(limit - len(entries), _LARGEST_PAGE)
            page = self._link.ask("ListEntries", **query, page_size=size, page_token=token)
            entries += [record(Entry, entry) for entry in page.entries]
            token = page.next_page_token
        return entries

    def show(
        self, entry: Entry | str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> EntryDetails:
        """An entry with its trials."""
        reference = self._reference(entry, operands, options)
        return record(EntryDetails, self._link.ask("GetEntry", entry=reference))

    def emit(
        self, entry: Entry | str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> dict[str, str]:
        """The files with which a program runs an entry's OpenCL config without hone, by name."""
        reply = self._link.ask("EmitSources", entry=self._reference(entry, operands, options))
        return {file.name: file.content for file in reply.files}

    def pin(
        self, entry: Entry | str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> Entry:
        """Fixes the config that serves an entry: `config`, or else the present winner."""
        config = options.pop("config", None)
        reference = self._reference(entry, operands, options)
        return record(Entry, self._link.ask("PinEntry", entry=reference, config=config).entry)

    def unpin(
        self, entry: Entry | str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> Entry:
        """Lets an entry follow its winner again."""
        reference = self._reference(entry, operands, options)
        return record(Entry, self._link.ask("UnpinEntry", entry=reference).entry)

    def delete(
        self, entry: Entry | str, /, *operands: ArrayLike, **options: Unpack[ProblemOptions]
    ) -> Entry:
        """Removes an entry with its trials and its pin, and gives it as it was."""
        reference = self._reference(entry, operands, options)
        return record(Entry, self._link.ask("DeleteEntry", entry=reference).entry)

    def prune(
        self,
        op: str | None = None,
        *,
        stale: bool = False,
        other_devices: bool = False,
        unfinished: bool = False,
        older_than: float | None = None,
        dry_run: bool = False,
        **options: Unpack[FilterOptions],
    ) -> int:
        """Removes and counts unpinned entries that meet any condition given, or else stale ones.

        `older_than` is in days.
        """
        reply = self._link.ask(
            "PruneCache",
            filter=_filter("prune", op, options),
            stale=stale,
            other_devices=other_devices,
            unfinished=unfinished,
            older_than_days=older_than,
            dry_run=dry_run,
        )
        return int(reply.pruned)

    def misses(
        self, op: str | None = None, *, all: bool = False, **options: Unpack[FilterOptions]
    ) -> Misses:
        """What was asked for and is still not tuned; with `all`, also what was tuned since."""
        reply = self._link.ask("ListMisses", filter=_filter("misses", op, options), all=all)
        misses = Misses(record(Miss, miss) for miss in reply.misses)
        misses.sweep_file = reply.sweep_file
        return misses

    def clear_misses(self) -> int:
        """Forgets every miss, and says how many there were."""
        return int(self._link.ask("ClearMisses").cleared)

    def export(
        self,
        op: str | None = None,
        *,
        entry: str | None = None,
        format: str | None = None,
        **options: Unpack[FilterOptions],
    ) -> bytes:
        """The cache as a file, in the `format` "hone" or "t4"."""
        replies = self._link.follow(
            "ExportCache", filter=_filter("export", op, options), entry_id=entry, format=format
        )
        return b"".join(reply.chunk for reply in replies)

    def report(self, op: str | None = None, **options: Unpack[FilterOptions]) -> str:
        """One HTML page on what tuning has gained."""
        replies = self._link.follow("RenderReport", filter=_filter("report", op, options))
        return b"".join(reply.chunk for reply in replies).decode()

    def import_(self, *files: FilePath | bytes, dry_run: bool = False) -> Imported:
        """Merges exports, given as paths or as content: all of them or nothing."""
        contents = [
            (f"export {i + 1}", file)
            if isinstance(file, bytes)
            else (file_label(file), read_file(file))
            for i, file in enumerate(files)
        ]

        def requests() -> Iterator[bytes]:
            for name, content in contents:
                yield encoded("ImportCacheRequest", name=name, dry_run=dry_run)
                for at in range(0, len(content), CHUNK_BYTES):
                    yield encoded("ImportCacheRequest", chunk=content[at : at + CHUNK_BYTES])
            yield encoded("ImportCacheRequest", last=True)

        reply = self._link.call("ImportCache", requests())
        return record(Imported, message_class("ImportCacheResponse").FromString(reply))
