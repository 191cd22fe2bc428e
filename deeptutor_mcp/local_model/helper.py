"""Runs under DeepTutor's interpreter, which has onnxruntime, and imports nothing of ours.

`download NAME[@REVISION] FOLDER` fetches an embedding model. `serve FOLDER DESCRIPTOR SECONDS` answers OpenAI's
embeddings route on the listening socket DESCRIPTOR. Requests need the API key that is the first line of standard input.
The server ends when it has been idle for SECONDS, or when standard input closes.
"""

import functools
import hmac
import json
import mmap
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# About the length of DeepTutor's passages. Time and memory grow faster than the length.
MAX_TOKENS = 512
MAX_TEXTS = 256
MAX_BODY_BYTES = 8 * 1024 * 1024

_NETWORK_FILE = "onnx/model.onnx"
_NEEDED_FILES = (_NETWORK_FILE, "tokenizer.json")
_POOLING_FILE = "1_Pooling/config.json"


class Model:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        # One core is left for the service. With no arena, the memory for a long text is released afterwards.
        options.intra_op_num_threads = max(1, (os.cpu_count() or 1) - 1)
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        network = next(each for each in (folder / "onnx/model.onnx", folder / "model.onnx") if each.exists())
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        pooling = folder / _POOLING_FILE
        # A text's vector is its first token's if this file says so, and else the mean, as in sentence-transformers.
        self._takes_first_token = pooling.exists() and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")

    def vector_of(self, text: str) -> list[float]:
        import numpy

        tokens = self._tokenizer.encode(text.encode(errors="replace").decode())
        given = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {each.name: numpy.array([given[each.name]], dtype=numpy.int64) for each in self._session.get_inputs()}
        by_token = self._session.run(None, inputs)[0][0]
        vector = by_token[0] if self._takes_first_token else by_token.mean(axis=0)
        return list((vector / numpy.linalg.norm(vector)).tolist())


class Server(ThreadingHTTPServer):
    # Closing the server then waits for the requests that it has taken.
    daemon_threads = False

    def __init__(self, descriptor: int, key: str, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = socket.socket(fileno=descriptor)
        self.key = key
        self.used_at = time.monotonic()
        self._load_once = functools.cache(lambda: Model(folder))
        self._loading = threading.Lock()

    def model(self) -> Model:
        with self._loading:
            return self._load_once()


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        """Say whether the key is right, so that the doctor can tell this helper from another program on the port."""
        self._answer(200 if self._has_the_key() else 401, {"object": "list", "data": []})

    def do_POST(self) -> None:
        size = self.headers.get("Content-Length", "")
        if not (self._has_the_key() and size.isdecimal() and int(size) <= MAX_BODY_BYTES):
            self._answer(401, {"error": {"message": "The key is wrong, or the request is too large."}})
            return
        try:
            sent = json.loads(self.rfile.read(int(size)))["input"]
            texts = [sent] if isinstance(sent, str) else sent
            if len(texts) > MAX_TEXTS:
                raise ValueError(f"Send at most {MAX_TEXTS} texts.")
            vectors = [self.server.model().vector_of(text) for text in texts]
        except Exception as error:
            self._answer(400, {"error": {"message": f"The local model failed: {error!r}"[:500]}})
        else:
            data = [{"object": "embedding", "index": place, "embedding": each} for place, each in enumerate(vectors)]
            self._answer(200, {"object": "list", "model": "local", "data": data})
        self.server.used_at = time.monotonic()

    def log_message(self, *_: Any) -> None:
        pass

    def _has_the_key(self) -> bool:
        return hmac.compare_digest(self.headers.get("Authorization", "").encode(), f"Bearer {self.server.key}".encode())

    def _answer(self, status: int, body: object) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


def serve(folder: Path, descriptor: int, idle_seconds: float) -> None:
    def end_with_the_service() -> None:
        os.read(0, 1)
        os._exit(0)

    # A systemd unit may forbid changing the priority.
    with suppress(PermissionError):
        os.nice(19)
    with Server(descriptor, sys.stdin.readline().strip(), folder) as server:
        threading.Thread(target=end_with_the_service, daemon=True).start()
        server.timeout = 1
        # Two threads always run: this one and `end_with_the_service`. Any other is a request under way.
        while time.monotonic() - server.used_at < idle_seconds or threading.active_count() > 2:
            server.handle_request()


def download(source: str, folder: Path) -> None:
    """Fetch all of a model's files from one commit, and then write that commit into the file `downloaded`."""
    from huggingface_hub import hf_hub_download, model_info

    name, _, revision = source.partition("@")
    info = model_info(name, revision=revision or None)
    listed = [each.rfilename for each in info.siblings or ()]
    lacking = [file for file in _NEEDED_FILES if file not in listed]
    if lacking:
        raise FileNotFoundError(f"the hub offers no {' and no '.join(lacking)} for it")
    fetch = functools.partial(hf_hub_download, name, revision=info.sha, local_dir=folder)
    for file in (*_NEEDED_FILES, _POOLING_FILE):
        if file in listed:
            fetch(file)
    for file in external_weights(folder / _NETWORK_FILE, listed):
        fetch(file)
    (folder / "downloaded").write_text(info.sha)


def external_weights(network: Path, listed: list[str]) -> list[str]:
    """Find the listed files in which the network keeps weights, such as onnx/model.onnx_data."""

    def reference_to(file: str) -> bytes:
        # ONNX is protobuf, and has such a file's name as the value (field 2) that follows the key "location".
        name = file.removeprefix("onnx/").encode()[:127]
        return b"location\x12" + bytes([len(name)]) + name

    with network.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return [file for file in listed if file.startswith("onnx/") and content.find(reference_to(file)) >= 0]


if __name__ == "__main__":
    try:
        if sys.argv[1] == "download":
            download(sys.argv[2], Path(sys.argv[3]))
        else:
            serve(Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
