"""A machine on which the store's real code runs, and whose faults replay from one seed.

Files are real, and stand for the page cache. What a power cut would leave is kept beside them.
"""

import errno
import random
from collections import Counter
from dataclasses import replace

from opsql.storage.disk import Clock, Disk, File
from opsql.storage.ledgers.local import OneBookie
from opsql.storage.metadata import ABSENT, Record
from opsql.storage.settings import Settings
from opsql.storage.site import Site
from opsql.storage.store import Store

SECTOR = 512


class Killed(BaseException):
    """Raised by every step of a dead process, so that its clean-up code achieves nothing."""


def disk_full():
    return OSError(errno.ENOSPC, "No space left on device")


def disk_broken():
    return OSError(errno.EIO, "Input/output error")


class Machine:
    def __init__(self, folder, seed=0, **settings):
        self.folder = folder
        self.random = random.Random(seed)
        self.settings = Settings(background=False, patience_seconds=0.01, **settings)
        self.now_ns = 1_700_000_000 * 10**9
        self.free_bytes = 2**40
        self.records, self.revision = {}, 0
        self.processes = []
        self.durable, self.dirty, self.named, self.removed = {}, {}, set(), {}
        self.replaced = set()
        folder.mkdir(exist_ok=True)

    def start(self, **settings):
        self.processes.append(Process(self, replace(self.settings, **settings)))
        return self.processes[-1]

    def pass_time(self, seconds):
        self.now_ns += int(seconds * 1e9)

    def kill_all(self):
        for process in list(self.processes):
            process.kill()

    def cut_power(self, keep=None):
        """Each unsynced sector and name survives with the chance `keep`."""
        self.kill_all()
        keep = self.random.choice([0, 0.5, 0.9, 1]) if keep is None else keep
        for path in self.files(folder="*"):
            if path not in self.named and self.random.random() >= keep:
                path.unlink()
            elif path in self.durable:
                self.write_back(path, keep)
                path.write_bytes(self.durable[path])
        for path, data in self.removed.items():
            # A rename is atomic: where the new file is lost, the old one is back.
            lost = path in self.replaced and not path.exists()
            if path.parent.exists() and (lost or self.random.random() >= keep):
                path.write_bytes(data)
                self.durable[path] = bytearray(data)
        self.named, self.removed = set(self.files(folder="*")), {}

    def write_back(self, path, chance=1):
        cached, durable = path.read_bytes(), self.durable[path]
        for start in sorted(self.dirty.pop(path, ())):
            if self.random.random() < chance:
                sector = cached[start : start + SECTOR]
                durable.extend(bytes(max(0, start - len(durable))))
                durable[start : start + len(sector)] = sector

    def files(self, pattern="*", folder="tables"):
        # By number and not by the table's random id, which the seed does not decide.
        return sorted(
            self.folder.glob(f"{folder}/*/{pattern}"), key=lambda p: (len(p.stem), p.name)
        )


class Process:
    """Every write, sync and swap is a step. `on_step` may fail it, or let another process run."""

    def __init__(self, machine, settings=None):
        """Without settings it opens no store, as a bookie does not."""
        self.machine, self.alive, self.steps = machine, True, []
        self.on_step = lambda kind: None
        self.named, self.pins = set(), Counter()
        if settings is None:
            return
        disk = SimulatedDisk(self)
        site = Site(
            machine.folder,
            settings,
            disk,
            SimulatedClock(machine),
            SimulatedMetadata(self),
            SimulatedLocks(self),
            OneBookie(machine.folder / "tables", disk),
        )
        self.store = Store(site)

    def step(self, kind):
        if not self.alive:
            raise Killed
        self.steps.append(kind)
        self.on_step(kind)

    def at(self, kind, action, skip=0):
        """Do something once, just before a coming step of a kind, or of any kind if None."""
        left = [skip]

        def on_step(step):
            if kind in (None, step):
                left[0] -= 1
                if left[0] == -1 and isinstance(error := action(), BaseException):
                    raise error

        self.on_step = on_step

    def kill(self):
        if self.alive:
            self.alive = False
            self.machine.processes.remove(self)
        return Killed()


class SimulatedFile(File):
    def __init__(self, process, path, create):
        super().__init__(path, create=create)
        self.process, self.machine = process, process.machine
        self.machine.durable.setdefault(path, bytearray())

    def write(self, offset, data):
        try:
            self.process.step("write")
        except OSError, Killed:
            if self.process.steps[-1:] == ["write"] and len(data) > SECTOR:
                self.process.steps.append("short write")
                self._write(offset, data[: self.machine.random.randrange(len(data))])
            raise
        self._write(offset, data)

    def _write(self, offset, data):
        super().write(offset, data)
        sectors = range(offset - offset % SECTOR, offset + len(data), SECTOR)
        self.machine.dirty.setdefault(self.path, set()).update(sectors)

    def sync(self):
        try:
            self.process.step("sync")
        except OSError:
            # As on Linux: the pages count as clean, so the next sync skips them and succeeds.
            self.machine.dirty.pop(self.path, None)
            raise
        if self.path.exists():
            self.machine.write_back(self.path)
        self.process.step("synced")


class SimulatedDisk(Disk):
    def __init__(self, process):
        self.process, self.machine = process, process.machine

    def open(self, path, *, create=False):
        if create:
            self.process.step("create")
            self.machine.durable.pop(path, None)
        return SimulatedFile(self.process, path, create)

    def remove(self, path):
        self.process.step("remove")
        if path in self.machine.named and path.exists():
            self.machine.removed[path] = path.read_bytes()
        super().remove(path)

    def rename(self, path, new):
        self.process.step("rename")
        machine = self.machine
        if new in machine.named and new.exists():
            machine.removed[new] = new.read_bytes()
            machine.replaced.add(new)
        machine.named.discard(new)
        machine.durable[new] = machine.durable.pop(path)
        machine.dirty[new] = machine.dirty.pop(path, set())
        super().rename(path, new)

    def sync(self, path):
        self.process.step("sync folder")
        self.machine.named |= set(path.iterdir())
        self.machine.removed = {p: d for p, d in self.machine.removed.items() if p.parent != path}

    def free_bytes(self, folder):
        return self.machine.free_bytes


class SimulatedClock(Clock):
    def __init__(self, machine):
        self.machine = machine

    def now_ns(self):
        return self.machine.now_ns

    def sleep(self, seconds):
        self.machine.pass_time(seconds)


class SimulatedMetadata:
    def __init__(self, process):
        self.process, self.machine = process, process.machine

    def version(self, key):
        return self.machine.records.get(key, Record(ABSENT, b"")).version

    def get(self, key):
        return self.machine.records.get(key)

    def scan(self, prefix):
        return {k: r for k, r in sorted(self.machine.records.items()) if k.startswith(prefix)}

    def swap(self, expected, changes):
        self.process.step("swap")
        if any(self.version(key) != version for key, version in expected.items()):
            return False
        self.machine.revision += 1
        for key, value in changes.items():
            self.machine.records.pop(key, None)
            if value is not None:
                self.machine.records[key] = Record(self.machine.revision, value)
        self.process.step("swapped")
        return True

    def close(self):
        self.process.kill()


class SimulatedLocks:
    def __init__(self, process):
        self.process, self.machine = process, process.machine

    def take(self, name, *, firmly=False):
        free = not self.is_taken(name)
        if free:
            self.process.named.add(name)
        return free

    def release(self, name):
        self.process.named.discard(name)

    def put_aside(self, name, door):
        self.release(name)

    def resume(self, name):
        return False

    def abandon(self, name):
        pass

    def is_taken(self, name):
        return any(name in process.named for process in self.machine.processes)

    def pin(self, table_id, generation):
        self.process.pins[table_id, generation] += 1
        return True

    def unpin(self, table_id, generation):
        self.process.pins[table_id, generation] -= 1

    def is_pinned(self, table_id, generations):
        pins = (pin for process in self.machine.processes for pin in +process.pins)
        return any(held == table_id and at in generations for held, at in pins)

    def close(self):
        pass
