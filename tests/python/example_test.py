"""The programs in the manual."""

import re
import subprocess
import sys

from honed import BIN, ROOT, resident_bytes, wait_until

import hone


def test_attention_is_tuned_from_its_misses_and_matches_numpy(start):
    address = start().address
    command = [sys.executable, ROOT / "docs/examples/attention.py", address]
    first, *tuned, last = subprocess.check_output(command, text=True).splitlines()
    assert first == "matches NumPy on cpu; the configs are: default"
    assert last == "matches NumPy on cpu; the configs are: tuned"
    assert len(tuned) == 5 and sum("--constant-b" in line for line in tuned) == 2
    with hone.connect(address) as client:
        assert client.cache.misses() == []
        wait_until(lambda: resident_bytes(client) == 0)


def test_the_python_in_the_manual_runs(start, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    monkeypatch.setenv("HONE_CACHE", str(tmp_path / "cache.db"))
    address = start().address
    monkeypatch.setenv("HONE_SERVER", address)
    for page in ("python.md", "interop.md"):
        text = (ROOT / "docs" / page).read_text().replace("127.0.0.1:7711", address)
        text = text.replace("unix:/tmp/hone.sock", address)
        blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        assert blocks
        exec("".join(blocks), {})
