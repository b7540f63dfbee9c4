"""A store that leaves nothing behind, for rehearsals and for `watch`."""

from rackwise.journal.store import Entry


class Memory:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def get(self, name: str) -> Entry | None:
        return self._entries.get(name)

    def put(self, name: str, entry: Entry) -> None:
        self.forget(name)
        self._entries[name] = entry

    def forget(self, name: str) -> None:
        self._entries.pop(name, None)

    def names(self, prefix: str) -> list[str]:
        return [name for name in self._entries if name.startswith(prefix)]

    def damaged(self, name: str, why: str) -> str:
        return f"Cannot read {name} in the journal: {why}."
