"""Have each split of an HDFS file prefer a host that holds its blocks."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, build_opener
from xml.etree import ElementTree

import dask
import fsspec

from daskvid.engine.cluster import current_client

_WEBHDFS_PORT = 9870
_TIMEOUT_SECONDS = 3
#: A host takes up to this multiple of its fair share of bytes before locality gives way.
_MAX_LOAD = 1.1


class Block(NamedTuple):
    bytes: range
    hosts: tuple[str, ...]


def is_placed(fs: fsspec.AbstractFileSystem) -> bool:
    """Return whether tasks that read from `fs` get hints.

    Hints switch off Dask's queuing, so they are only given where they save network traffic.
    """
    wanted = "hdfs" in fs.protocol and dask.config.get("daskvid.placement", True)
    return bool(wanted and current_client())


def place(fs: fsspec.AbstractFileSystem, reads: Sequence[tuple[str, range]]) -> list[str] | None:
    """Return a worker host for each read of a path's bytes, or None if blocks can't be located."""
    threads: Counter[str] = Counter()
    for worker in current_client().scheduler_info(n_workers=-1)["workers"].values():
        threads[worker["host"]] += worker["nthreads"]
    first, *others = dict.fromkeys(path for path, _ in reads)
    for address in _webhdfs_addresses(fs) if len(threads) > 1 else ():
        if found := _blocks(address, first):
            with ThreadPoolExecutor(16) as pool:
                located = pool.map(_blocks, [address] * len(others), others)
                blocks = {first: found, **dict(zip(others, located, strict=True))}
            return assign([_held(blocks[path], read) for path, read in reads], threads)
    return None


def assign(held: Sequence[Mapping[str, int]], threads: Mapping[str, int]) -> list[str]:
    """Choose a host for each split, given the bytes of it that each host holds.

    It gets the host that holds the most, unless that already has its share of the work.
    """
    sizes = [max(holders.values(), default=0) or 1 for holders in held]
    share = _MAX_LOAD * sum(sizes) / sum(threads.values())
    load = dict.fromkeys(threads, 0.0)
    chosen = []
    for holders, size in zip(held, sizes, strict=True):
        with_room = [host for host in holders if load.get(host, share) < share]
        host = min(with_room or load, key=lambda h: (-holders[h] if with_room else 0, load[h]))
        load[host] += size / threads[host]
        chosen.append(host)
    return chosen


def _held(blocks: Sequence[Block], read: range) -> Counter[str]:
    held: Counter[str] = Counter()
    if blocks:  # All but the last have the size of the first.
        size = len(blocks[0].bytes)
        for block in blocks[read.start // size : (read.stop - 1) // size + 1]:
            overlap = min(read.stop, block.bytes.stop) - max(read.start, block.bytes.start)
            held.update(dict.fromkeys(block.hosts, max(0, overlap)))
    return held


def _blocks(address: str, path: str) -> list[Block]:
    url = f"{address}/webhdfs/v1{quote(path)}?op=GETFILEBLOCKLOCATIONS"
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=_TIMEOUT_SECONDS) as response:
            listed: list[Any] = json.load(response)["BlockLocations"]["BlockLocation"]
    except OSError, ValueError, KeyError:  # Placement only saves time, so a job goes on without.
        return []
    # Dask knows its workers by IP address, which is in "names" and not in "hosts".
    return [
        Block(
            range(block["offset"], block["offset"] + block["length"]),
            tuple(name.rpartition(":")[0] for name in block["names"]),
        )
        for block in listed
    ]


def _webhdfs_addresses(fs: fsspec.AbstractFileSystem) -> list[str]:
    """Return where the NameNode may answer, by Dask's configuration or else by Hadoop's."""
    if chosen := dask.config.get("daskvid.webhdfs", None):
        return [chosen.rstrip("/")]
    settings = {
        entry.findtext("name", "").strip(): entry.findtext("value", "").strip()
        for file in Path(os.environ.get("HADOOP_CONF_DIR", "/etc/hadoop/conf")).glob("*-site.xml")
        if file.name in ("core-site.xml", "hdfs-site.xml")
        for entry in ElementTree.parse(file).iter("property")
    }
    default = urlsplit(settings.get("fs.defaultFS", "")).hostname
    host = urlsplit(fs.unstrip_protocol("/")).hostname or default
    prefix = "dfs.namenode.http-address"
    replicas = [value for name, value in settings.items() if name.startswith(f"{prefix}.{host}.")]
    port = urlsplit(f"//{settings.get(prefix, '')}").port if host == default else None
    return [f"http://{address}" for address in replicas or [f"{host}:{port or _WEBHDFS_PORT}"]]
