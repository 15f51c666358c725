"""The real Hub client, against a server of the test's own that serves one folder."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from support.recordings import load, write_lerobot_v2

from lamaudit.data.hub import hub_id

COMMIT = "a" * 40


@pytest.fixture
def hub(tmp_path):
    root = write_lerobot_v2(tmp_path / "set", (9,) * 6, ("wrist", "top"))
    files = {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlparse(self.path).path)
            name = path.partition("/resolve/")[2].partition("/")[2]
            listing = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in files.items()
            ]
            about = {"id": "lab/arm", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
            body = files.get(name) or json.dumps(listing if "/tree/" in path else about).encode()
            self.send_response(200 if "lab/arm" in path else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha1(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                sent.append(name)
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def inspect(*words, offline="0"):
        # The client reads its address when it is imported, so each call is a process.
        environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith("HF_")},
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": offline,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "127.0.0.1",
        }
        command = [sys.executable, "-m", "lamaudit", "inspect", *words, "--json"]
        return subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    yield root, sent, inspect
    server.shutdown()
    server.server_close()


def test_only_the_chosen_camera_and_episodes_are_fetched(hub):
    root, sent, inspect = hub
    words = ("lab/arm", "--gap", "2", "--max-recordings", "3")
    online = inspect(*words)
    assert online.returncode == 0, online.stderr
    summary = json.loads(online.stdout)
    assert (summary["transitions"], summary["facts"]["revision"]) == (12, COMMIT)
    chosen = load(root, gap=2, max_recordings=3).recordings
    assert sorted(n for n in sent if n.endswith(".mp4")) == [
        f"videos/chunk-000/top/{n}.mp4" for n in chosen
    ]
    assert json.loads(inspect(*words, offline="1").stdout)["test_names"] == summary["test_names"]
    absent = inspect("lab/absent")
    assert absent.returncode == 2 and "lab/absent: is no local path" in absent.stderr


def test_a_mistyped_path_is_no_hub_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    assert hub_id("lab/arm") == hub_id("hf://datasets/lab/arm") == "lab/arm"
    for text in ("data/arm", "lab/features.npz", "../arm", "./lab/arm", "/lab/arm", "arm"):
        assert hub_id(text) is None
