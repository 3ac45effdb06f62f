"""The command as a process, against a stand-in for the hub."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from models.checkpoints import tiny_resnet
from PIL import Image


@pytest.fixture
def explain(tmp_path):
    """The hub holds test/tiny, forbids test/secret, and hangs up when asked for ImageNet's names."""
    folder = tiny_resnet(tmp_path / "model", classes=1000, label_names=None, pretrained_cfg={"tag": "a1_in1k"})
    Image.new("RGB", (40, 40), "teal").save(tmp_path / "a.png")

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if self.path.startswith("/microsoft/"):
                return
            if not self.path.startswith("/test/tiny/"):
                self.send_response(403 if "secret" in self.path else 404)
                if "secret" not in self.path:
                    self.send_header("X-Error-Code", "RepoNotFound")
                self.end_headers()
                return
            file = folder / self.path.rpartition("/")[2]
            self.send_response(200)
            for header in [("ETag", file.stem), ("X-Repo-Commit", "a" * 40), ("Content-Length", file.stat().st_size)]:
                self.send_header(*header)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(file.read_bytes())

        do_GET = do_HEAD

    def explain(model, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        environment |= {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        command = [sys.executable, "-m", "pulsatrix", "explain", "a.png", "--model", model, "--target", "7"]
        environment |= {"no_proxy": "127.0.0.1", **variables}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=20)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield explain
        server.shutdown()


@pytest.mark.parametrize("model", ["test/tiny", "model"])
def test_a_model_works_with_class_numbers_when_names_cannot_be_had(explain, model):
    result = explain(model)
    assert result.returncode == 0, result.stderr
    assert "explaining class 7" in result.stdout


@pytest.mark.parametrize(
    ("model", "variables", "cause"),
    [
        ("test/typo", {}, "unknown model test/typo"),
        ("test/secret", {}, "no access to it (HTTP 403)"),
        ("not a name", {}, "unknown model not a name"),
        ("test/tiny", {"HF_HUB_OFFLINE": "1"}, "cannot reach the hub"),
    ],
)
def test_a_failure_is_one_line(explain, model, variables, cause):
    result = explain(model, **variables)
    (error,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause in error
