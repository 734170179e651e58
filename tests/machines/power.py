"""A disk that loses power: a SQLite VFS that knows which writes have been synced."""

import random
import tempfile
from collections import defaultdict
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import apsw

from robotmem import StorageError
from tests.machines.workload import Worker, audit, open_store

_SECTOR = 512


class _Platter:
    """One file: its synced bytes, and the writes since. A write without data truncates."""

    def __init__(self):
        self.synced = bytearray()
        self.unsynced = []

    def after_cut(self, keeps):
        image = self.synced.copy()
        for offset, data in self.unsynced:
            if keeps():
                _apply(image, offset, data)
        return image

    def sync(self):
        for offset, data in self.unsynced:
            _apply(self.synced, offset, data)
        self.unsynced = []


def _apply(image, offset, data):
    image.extend(bytes(max(0, offset - len(image))))
    image[offset : offset + len(data) if data else None] = data


class _File(apsw.VFSFile):
    def __init__(self, disk, name, flags):
        super().__init__(disk.base, name, flags)
        self._disk = disk
        self._path = name.filename() if isinstance(name, apsw.URIFilename) else name
        self._platter = disk.files[self._path]
        # As SQLite's own VFS does, at the first sync of a journal or log.
        self._syncs_folder = bool(flags[0] & (apsw.SQLITE_OPEN_MAIN_JOURNAL | apsw.SQLITE_OPEN_WAL))

    def xWrite(self, data, offset):
        super().xWrite(data, offset)
        data = bytes(data)
        edges = [0, *range(-offset % _SECTOR or _SECTOR, len(data), _SECTOR), len(data)]
        self._platter.unsynced += [(offset + a, data[a:b]) for a, b in pairwise(edges)]
        self._disk.on_operation("write")

    def xTruncate(self, size):
        super().xTruncate(size)
        self._platter.unsynced.append((size, b""))
        self._disk.on_operation("truncate")

    def xSync(self, flags):
        self._disk.on_operation("sync")
        self._platter.sync()
        if self._syncs_folder:
            self._syncs_folder = False
            self._disk.sync_folder()


class Disk(apsw.VFS):
    """The default VFS of this process until closed. It watches the files in `folder`."""

    def __init__(self, folder, on_operation):
        self.base = apsw.vfs_names()[0]
        self.on_operation = on_operation
        self.files = defaultdict(_Platter)
        self._listed = {}
        self._folder = str(folder)
        super().__init__("power-cut", self.base, makedefault=True)

    def close(self):
        self.unregister()
        apsw.set_default_vfs(self.base)

    def xOpen(self, name, flags):
        path = name.filename() if isinstance(name, apsw.URIFilename) else name
        if path and path.startswith(self._folder):
            return _File(self, name, flags)
        return apsw.VFSFile(self.base, name, flags)

    def xDelete(self, name, sync_folder):
        super().xDelete(name, sync_folder)
        if self.files.pop(name, None):
            if sync_folder:
                self.sync_folder()
            self.on_operation("delete")

    def sync_folder(self):
        self._listed = dict(self.files)

    def after_cut(self, chance):
        """The files that a cut leaves now. It keeps none, some or all of what was not synced."""
        share = chance.choice([0, 0, chance.random(), 0.99, 1])
        files = self.files if chance.random() < share else self._listed
        return {
            Path(name).name: platter.after_cut(lambda: chance.random() < share)
            for name, platter in files.items()
        }


def cut_power(calls, chance_of_cut, *, durable, seed=0):
    """Runs a worker, and audits what a cut would have left at random moments.

    Returns the faults of each cut. The moments include creating, closing, reopening and compacting.
    """
    chance, ledger, audits, cuts = random.Random(seed), [], [], []

    def maybe_cut(operation):
        # Most operations are writes, and what matters happens around the others.
        if chance.random() < chance_of_cut / (20 if operation == "write" else 1):
            cuts.append((disk.after_cut(chance), ledger.copy()))

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / "store.db"
        with closing(Disk(path.parent, maybe_cut)) as disk:
            worker = Worker(open_store(path, durable=durable), f"robot {seed}", ledger)
            for done in range(1, calls + 1):
                worker.step()
                maybe_cut("return")
                if done % 50 == 0:
                    if done % 100 == 0:
                        worker.memory.compact()
                    worker.memory.close()
                    worker.memory = open_store(path, durable=durable)
                while cuts:
                    files, entries = cuts.pop()
                    audits.append(_audit_files(files, {f"robot {seed}": entries}))
            worker.memory.close()
    return audits


def _audit_files(files, ledgers):
    with tempfile.TemporaryDirectory() as folder:
        for name, image in files.items():
            Path(folder, name).write_bytes(image)
        try:
            with open_store(Path(folder, "store.db")) as memory:
                return audit(memory, ledgers)
        except StorageError as error:
            return [("unsound", str(error))]
