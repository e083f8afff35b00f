"""What daskvid relies on in HDFS: fsspec with no JVM, and where the blocks are."""

import os
import random
import subprocess
import sys
from urllib.parse import urlsplit

import fsspec
import pytest

pytestmark = pytest.mark.yarn

BLOCK = 2**20
DATA = random.Random(0).randbytes(5 * BLOCK // 2)


@pytest.fixture
def blob(hdfs_url):
    fs, folder = fsspec.url_to_fs(hdfs_url)
    fs.pipe_file(f"{folder}/blob", DATA)
    return f"{hdfs_url}/blob"


def test_a_range_across_blocks_is_read_with_no_java(blob):
    script = (
        "import fsspec, sys; fs, path = fsspec.url_to_fs(sys.argv[1]);"
        f"sys.stdout.buffer.write(fs.cat_file(path, {BLOCK - 5}, {BLOCK + 5}))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, blob], env={"PATH": os.devnull})
    assert output == DATA[BLOCK - 5 : BLOCK + 5]


def test_workers_read_and_write(yarn_client, blob):
    def reverse(path):
        with fsspec.open(f"hdfs://{path}") as old, fsspec.open(f"hdfs://{path}.new", "wb") as new:
            new.write(old.read()[::-1])

    yarn_client.submit(reverse, urlsplit(blob).path).result()
    with fsspec.open(f"{blob}.new") as file:
        assert file.read() == DATA[::-1]


def test_blocks_are_on_the_hosts_that_workers_report(hadoop, yarn_client, blob):
    answer = hadoop.webhdfs(urlsplit(blob).path, "GETFILEBLOCKLOCATIONS")
    blocks = answer["BlockLocations"]["BlockLocation"]
    assert [(block["offset"], block["length"]) for block in blocks] == [
        (0, BLOCK),
        (BLOCK, BLOCK),
        (2 * BLOCK, BLOCK // 2),
    ]
    hosts = {worker["host"] for worker in yarn_client.scheduler_info()["workers"].values()}
    for block in blocks:
        assert block["hosts"] in (["node2"], ["node3"])
        assert [name.removesuffix(":9866") in hosts for name in block["names"]] == [True]
