"""The real Hub client, against a server of the test's own that serves one folder."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from support.recordings import (
    codes,
    episode_columns,
    load,
    numbered_frames,
    write,
    write_hdf5,
    write_lerobot_v2,
    write_lerobot_v3,
)

from lamaudit.data.hub import hub_id

COMMIT = "a" * 40


class Hub:
    """Serves ``lab/arm``. ``revisions`` maps a branch or tag to a commit, and that to a folder."""

    def __init__(self, tmp_path):
        self.home, self.revisions, self.sent, self.limited = tmp_path, {}, [], False

    def publish(self, folder, revision="main", commit=COMMIT):
        self.revisions.update({revision: (commit, folder), commit: (commit, folder)})

    def answer(self, path):
        """The status, commit and body for a request."""
        found = re.fullmatch(r".*/lab/arm(?:/(revision|tree|resolve)/([^/]+)/?(.*))?", path)
        if not found or (found[2] or "main") not in self.revisions:
            return 404, "", b"{}"
        commit, folder = self.revisions[found[2] or "main"]
        if self.limited:
            return 429, "", b"{}"
        if found[1] == "resolve":
            return 200, commit, (folder / found[3]).read_bytes()
        names = [p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()]
        if found[1] == "tree":
            listing = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
            return 200, commit, json.dumps(listing).encode()
        return 200, commit, json.dumps({"id": "lab/arm", "sha": commit}).encode()

    def inspect(self, *words, offline="0"):
        # The client reads its address when it is imported, so each call is a process.
        environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith("HF_")},
            "HF_ENDPOINT": self.address,
            "HF_HOME": str(self.home / "cache"),
            "HF_HUB_OFFLINE": offline,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        command = [sys.executable, "-m", "lamaudit", "inspect", *words, "--json"]
        done = subprocess.run(
            command, env=environment, cwd=self.home, capture_output=True, text=True
        )
        assert done.returncode in (0, 2), done.stderr
        return " ".join(done.stderr.split()) if done.returncode else json.loads(done.stdout)


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlparse(self.path).path)
            status, commit, body = hub.answer(path)
            self.send_response(status)
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                hub.sent.append(path.partition("/resolve/")[2].partition("/")[2])
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    hub.address = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield hub
    server.shutdown()
    server.server_close()


@pytest.mark.system
def test_only_the_chosen_camera_and_episodes_are_fetched(hub, tmp_path):
    hub.publish(root := write_lerobot_v2(tmp_path / "set", (9,) * 6, ("wrist", "top")))
    words = ("lab/arm", "--gap", "2", "--max-recordings", "3")
    summary = hub.inspect(*words)
    assert (summary["transitions"], summary["facts"]["revision"]) == (12, COMMIT)
    chosen = load(root, gap=2, max_recordings=3).recordings
    assert sorted(n for n in hub.sent if n.endswith(".mp4")) == [
        f"videos/chunk-000/top/{n}.mp4" for n in chosen
    ]
    assert hub.inspect(*words, offline="1") == summary
    assert "only partly downloaded" in hub.inspect("lab/arm", offline="1")
    assert "lab/absent: is no local path" in hub.inspect("lab/absent")


def test_the_tag_is_read_and_a_stale_table_is_not_trusted(hub, tmp_path):
    rows = [episode_columns(episode, 11) for episode in range(4)]
    frames = [100 * episode + frame for episode in range(4) for frame in range(11)]
    stretches = [(0, 1.1 * episode, 1.1 * (episode + 1)) for episode in range(4)]
    hub.publish(write_lerobot_v2(tmp_path / "main"))
    tagged = write_lerobot_v3(tmp_path / "tag", rows, [frames], stretches, data_files=4)
    hub.publish(tagged, "v3.0", "b" * 40)
    summary = hub.inspect("lab/arm", "--gap", "5")
    assert (summary["recordings"], summary["transitions"], summary["dropped"]) == (4, 8, {})
    assert summary["facts"]["revision"] == "b" * 40


@pytest.mark.system
def test_a_partial_download_is_never_taken_for_the_whole(hub, tmp_path):
    for episode in range(4):
        write_hdf5(tmp_path / f"set/episode_{episode}.hdf5", {"rgb": numbered_frames(0, 11)})
    hub.publish(tmp_path / "set")
    assert hub.inspect("lab/arm")["recordings"] == 4
    next(tmp_path.glob("cache/hub/*/snapshots/*/episode_2.hdf5")).unlink()
    assert "episode_2.hdf5" in hub.inspect("lab/arm", offline="1")
    hub.limited = True
    assert "limits requests: wait" in hub.inspect("lab/arm")
    shutil.rmtree(next(tmp_path.glob("cache/hub/*/lamaudit")))
    assert "may be partial" in hub.inspect("lab/arm", offline="1")


@pytest.mark.parametrize("cached", [False, True])
def test_an_unfinished_download_is_known_by_the_files_that_it_lacks(tmp_path, cached):
    root = write_lerobot_v2(tmp_path / "snapshots/abc" if cached else tmp_path)
    records = tmp_path if cached else root / ".cache/huggingface"
    write(records / ("blobs/e1.f00d.incomplete" if cached else "download/x.e1.f00d.incomplete"), "")
    assert "partial-download" in codes(load(root, gap=4))
    write(records / ("blobs/e1" if cached else "download/a.metadata"), "abc\ne1\n1.5\n")
    assert "partial-download" not in codes(load(root, gap=4))
    write(records / "trees/abc.json", {"files": {"meta/info.json": {}, "data/late.bin": {}}})
    assert "late.bin" in load(root, gap=4).warnings[0].message
    write(root / "data/late.bin", "here")
    assert "partial-download" not in codes(load(root, gap=4))


def test_a_mistyped_path_is_no_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    assert hub_id("lab/arm") == hub_id("hf://datasets/lab/arm") == "lab/arm"
    for text in ("data/arm", "lab/features.npz", "../arm", "./lab/arm", "/lab/arm", "arm"):
        assert hub_id(text) is None
