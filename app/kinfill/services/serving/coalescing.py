"""Joins the calls that reach one turn of the event loop, so that they share a fixed cost."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

MAX_GROUP_SIZE = 64


@dataclass(slots=True)
class _Group[Item, Result]:
    items: list[Item]
    results: Sequence[Result] | None = None


class Coalescer[Key: Hashable, Item, Result]:
    """No call waits for a later one. Only the event loop may use it."""

    def __init__(self, run_group: Callable[[Key, list[Item]], Sequence[Result]]) -> None:
        self._run_group = run_group
        self._open_groups: dict[Key, _Group[Item, Result]] = {}

    async def submit_item(self, key: Key, item: Item) -> Result | None:
        """`item`'s result in its group of one `key`. None if that failed: run it alone then."""
        group = self._open_groups.get(key)
        if group is None or len(group.items) == MAX_GROUP_SIZE:
            group = self._open_groups[key] = _Group([])
        index = len(group.items)
        group.items.append(item)
        try:
            await asyncio.sleep(0)
        finally:
            if self._open_groups.get(key) is group:
                del self._open_groups[key]
        if group.results is None:
            try:
                group.results = self._run_group(key, group.items)
            except Exception:  # it may be any one item's, which must not fail the others
                group.results = ()
        return group.results[index] if group.results else None
