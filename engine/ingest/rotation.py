"""Decides which file carries on which mark, and finds the lines that rotation has moved away.

A mark is carried on by at most one file, which must begin with the bytes that were loaded. The
same inode comes first, then the same path, and then any file if the original is gone.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opsql.connectors.files.content import Content, File
from opsql.connectors.files.fingerprint import START_BYTES, start_hash
from opsql.connectors.files.names import may_be_rotated, unrotated, without_compression
from opsql.engine.ingest.marks import Mark, Place
from opsql.errors import DataError

_COMPARED_BYTES = 2**20
_COPY_TO_TRUNCATE_NS = 60 * 10**9


class Found(NamedTuple):
    place: Place
    origin: str
    key: str | None
    """None for a file that is new."""


def place_of(name: str) -> Place:
    path = os.path.realpath(name)
    return Place.of(path, Path(path).stat())


class Survey:
    """One look at the files. Whoever loads them checks that they have not moved again."""

    def __init__(self, marks: Mapping[str, Mark], encoding: str, copies: set[Place]) -> None:
        """`copies` remembers, from one survey to the next, what has been compared in full."""
        self._marks = marks
        self._encoding = encoding
        self._copies = copies
        self._keys: dict[Place, str] = {}
        self._holders: dict[str, Place] = {}
        self._listing = cache(_listing)
        self._is_gone = cache(self._has_left_its_place)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_file_id: dict[tuple[int, int], list[str]] = defaultdict(list)
        for key in sorted(marks, key=lambda key: -marks[key].place.changed_ns):
            mark = marks[key]
            self._by_file_id[mark.place.file_id].append(key)
            for name in {mark.origin, mark.place.path}:
                self._by_name[name].append(key)

    def find(self, names: Iterable[str]) -> list[Found]:
        """The named files, and what they were rotated to. Oldest first."""
        origins = [str(Path(name).absolute()) for name in names]
        named = _distinct((origin, origin) for origin in origins)
        others = ((path, origin) for origin in origins for path in self._relatives(origin))
        places = named | _distinct(others, {place.file_id for place in named})
        for place in places:
            self._claim(place, self._by_file_id.get(place.file_id, ())[:1])
        for place in places:
            self._claim(place, self._latest_at(place.path))
        self._claim_moved(places)
        families = defaultdict(list)
        for place in places:
            families[unrotated(place.path)].append(place)
        found = []
        for place, origin in places.items():
            if key := self._keys.get(place):
                kept = self._marks[key].origin if place in named else origin
                found.append(Found(place, kept, key))
            elif (place in named or self._was_missed(place, origin)) and not self._is_copy(
                place, families[unrotated(place.path)]
            ):
                found.append(Found(place, origin, None))
        # The file system's clock is coarse, so a file and its rotation may have the same time.
        return sorted(
            found, key=lambda f: (f.place.modified_ns, f.place.path == unrotated(f.place.path))
        )

    def _family(self, origin: str) -> list[str]:
        """The marks of what has had this name, newest first."""
        keys = {*self._by_name.get(origin, ()), *self._by_name.get(os.path.realpath(origin), ())}
        return sorted(keys, key=lambda key: -self._marks[key].place.modified_ns)

    def _relatives(self, origin: str) -> Iterator[str]:
        places = [self._marks[key].place for key in self._family(origin)]
        yield from (place.path for place in places)
        for path in {Path(os.path.realpath(origin)), *(Path(p.path) for p in places[:1])}:
            by_inode, by_stem = self._listing(path.parent) if places else ({}, {})
            yield from (by_inode[place.inode] for place in places if place.inode in by_inode)
            alike = by_stem.get(_stem(path.name), ())
            yield from (str(path.parent / n) for n in alike if may_be_rotated(n, path.name))

    def _latest_at(self, path: str) -> list[str]:
        keys = self._by_name.get(path, ())
        return [key for key in keys if self._marks[key].place.path == path][:1]

    def _claim(self, place: Place, keys: Iterable[str]) -> None:
        for key in keys:
            if place in self._keys:
                return
            if key not in self._holders and self._carries_on(place, self._marks[key]):
                self._keys[place], self._holders[key] = key, place

    def _carries_on(self, place: Place, mark: Mark) -> bool:
        if place == mark.place:
            return True
        # A few lines can be written again word for word, and a freed inode is used again.
        was_rotated = may_be_rotated(Path(mark.place.path).name, Path(place.path).name)
        if was_rotated and place.path == unrotated(place.path) and _is_slight(mark):
            return False
        return self._test(place.path, mark.fingerprint.begins)

    def _claim_moved(self, places: Iterable[Place]) -> None:
        unclaimed = [place for place in places if place not in self._keys]
        by_start: dict[int, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key, mark in self._marks.items() if unclaimed else ():
            if key not in self._holders and (size := min(mark.fingerprint.size, START_BYTES)):
                by_start[size][mark.fingerprint.start_hash].append(key)
        for place in sorted(unclaimed, key=lambda p: p.modified_ns) if by_start else ():
            with suppress(OSError, DataError), File(place.path, self._encoding) as file:
                alike = [k for n, keys in by_start.items() for k in keys[start_hash(file, n)]]
                alike.sort(key=lambda key: -self._marks[key].fingerprint.size)
                self._claim(place, (key for key in alike if self._may_have_become(key, place)))

    def _may_have_become(self, key: str, place: Place) -> bool:
        mark = self._marks[key]
        is_related = may_be_rotated(Path(place.path).name, Path(mark.place.path).name)
        return (is_related or not _is_slight(mark)) and self._is_gone(key)

    def _has_left_its_place(self, key: str) -> bool:
        mark = self._marks[key]
        try:
            return key not in self._holders and not self._carries_on(
                place_of(mark.place.path), mark
            )
        except OSError:
            return True

    def _was_missed(self, place: Place, origin: str) -> bool:
        """Whether the file came and went under that name between two looks."""
        key = self._family(origin)[0]
        mark, live = self._marks[key], os.path.realpath(origin)
        if unrotated(place.path) != live or place.modified_ns <= mark.place.modified_ns:
            return False
        stayed = key in self._holders and self._holders[key].path == live
        return not stayed or self._test(place.path, mark.fingerprint.begins)

    def _is_copy(self, place: Place, family: Iterable[Place]) -> bool:
        """Whether a rotation that is not over, or that cut off its copy, explains the file."""
        if place.path == unrotated(place.path):
            return False
        for original in family:
            key = self._keys.get(original)
            is_packed = original.path == without_compression(place.path)
            if original != place and (
                is_packed or (key and original.path == unrotated(place.path))
            ):
                if place in self._copies or self._is_prefix(place, original):
                    self._copies.add(place)
                    return True
                # It was truncated just now, so the next look will tell.
                if key and not self._test(original.path, self._marks[key].fingerprint.begins):
                    return True
        return any(
            abs(mark.place.modified_ns - place.modified_ns) < _COPY_TO_TRUNCATE_NS
            and self._test(place.path, mark.fingerprint.outlasts)
            for key in self._family(unrotated(place.path))
            if (mark := self._marks[key]).fingerprint.size and self._is_gone(key)
        )

    def _is_prefix(self, copy: Place, original: Place) -> bool:
        try:
            with File(copy.path, self._encoding) as one, File(original.path, self._encoding) as two:
                offset = 0
                while data := one.read(offset, _COMPARED_BYTES):
                    if data != two.read(offset, len(data)):
                        return False
                    offset += len(data)
        except FileNotFoundError, DataError:
            # Still being compressed, or moved just now.
            return True
        except OSError:
            return False
        return True

    def _test(self, path: str, test: Callable[[Content], bool]) -> bool:
        try:
            with File(path, self._encoding) as file:
                return test(file)
        except OSError, DataError:
            return False


def _is_slight(mark: Mark) -> bool:
    """Whether so little was loaded that another file could well begin with it."""
    return mark.fingerprint.size < START_BYTES


def _stem(name: str) -> str:
    return unrotated(Path(unrotated(name)).stem)


def _listing(folder: Path) -> tuple[dict[int, str], dict[str, list[str]]]:
    by_inode, by_stem = {}, defaultdict(list)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            by_inode[entry.inode()] = entry.path
            for stem in {_stem(entry.name), _stem(Path(entry.name).stem)}:
                by_stem[stem].append(entry.name)
    return by_inode, by_stem


def _distinct(
    paths: Iterable[tuple[str, str]], taken: Iterable[tuple[int, int]] = ()
) -> dict[Place, str]:
    """Each existing file once, however many names it has, with the origin that led to it."""
    places, seen = {}, set(taken)
    for path, origin in paths:
        with suppress(FileNotFoundError):
            if (place := place_of(path)).file_id not in seen and Path(place.path).is_file():
                places[place] = origin
                seen.add(place.file_id)
    return places
