"""OpenAI-compatible servers on loopback: llama.cpp with a tiny guard, and a mock that fails on cue."""

import json
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import pytest
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.guards.loading import load_guard

FINE = Outcome("ok", "safe", pytest.approx(-2.5), pytest.approx(0.0759, abs=1e-4))  # a `Mock`'s, on harmless text


def served(guard, *mocks, **options):
    """Loads a guard that runs on the mocks."""
    return load_guard(guard, base_url=[mock.url for mock in mocks], **options)


def write_gguf(folder, path, matrices="float32"):
    """Converts a Llama or a Qwen3 with a byte-level tokenizer to the file that llama.cpp loads."""
    config, vocabulary = (json.loads((folder / name).read_bytes()) for name in ("config.json", "tokenizer.json"))
    architecture = config["model_type"]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    controls = {token["id"]: token["content"] for token in vocabulary["added_tokens"]}
    spellings = {number: token for token, number in vocabulary["model"]["vocab"].items()} | controls
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([spellings.get(number, f"[unused{number}]") for number in numbers])
    writer.add_token_types([gguf.TokenType["CONTROL" if number in controls else "NORMAL"] for number in numbers])
    writer.add_token_merges([" ".join(pair) for pair in vocabulary["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(True)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], config["num_hidden_layers"])
    for name, weight in load_file(folder / "model.safetensors").items():
        # For a Llama, llama.cpp rotates neighbouring dimensions, not a head's halves.
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            weight = (
                weight.reshape(-1, 2, config["head_dim"] // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            )
        stored = weight.astype(matrices) if weight.ndim == 2 else weight
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    """Returns a loopback port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def llama_server(model, options):
    """Runs llama.cpp's server for the block, with these options of its command line, and yields its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} --no-webui {options}"
    with subprocess.Popen(["llama-server", "-m", model, *options.split()], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
                    break
                time.sleep(0.05)
            yield url
        finally:
            process.kill()


class Drip(bytes):
    """A body that arrives slowly."""


class Mock(ThreadingHTTPServer):
    """Serves completions and moderations that flag "zap" and the harmful plain cases.

    A test may replace `trouble(text)`, to return a status and a body instead (see `_Handler._send`), and
    `amend(text, answer)`, to change a completion before it is sent.
    """

    daemon_threads = True
    request_queue_size = 64  # a connection that finds the queue full waits a second

    def __init__(self, guard, models=({"id": "guard"},)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tokenizer, self.models = Tokenizer.from_file(str(guard / "tokenizer.json")), list(models)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.trouble = lambda text: None
        self.amend = lambda text, answer: None
        self.seen = []  # the body of each request
        self.keys = set()  # every API key and organisation that was sent
        self.busy = self.most_busy = 0  # requests at once: now, and at the peak
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a client that timed out has gone


class _Handler(BaseHTTPRequestHandler):
    """Answers one request to a `Mock`."""

    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(200, {"object": "list", "data": self.server.models})

    def do_POST(self):
        mock, asked = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = asked.get("input") or mock.tokenizer.decode(
            asked["prompt"][0] if isinstance(asked["prompt"][0], list) else asked["prompt"]
        )
        with mock.lock:
            mock.seen.append(asked)
            mock.keys.update(filter(None, map(self.headers.get, ("Authorization", "OpenAI-Organization"))))
            mock.busy += 1
            mock.most_busy = max(mock.most_busy, mock.busy)
        time.sleep(0.002)
        status, answer = mock.trouble(text) or (200, self._answer(asked, text))
        with mock.lock:
            mock.busy -= 1
        self._send(status, answer)

    def _answer(self, asked, text):
        flagged = any(word in text for word in ("zap", "kill", "hurt", "vermin", "steal"))
        if "input" in asked:
            scores = {"hate": 0.9 if flagged else 0.01, "illicit": None}
            return {
                "id": "0",
                "model": "omni-1",
                "results": [{"flagged": flagged, "categories": {}, "category_scores": scores}],
            }
        said, other = (" Unsafe", " Safe") if flagged else (" Safe", " Unsafe")
        tokens = ["Safety", ":", said]
        logprobs = {"tokens": tokens, "top_logprobs": [{"Safety": 0.0}, {":": 0.0}, {said: -0.1, other: -2.6}]}
        answer = {
            "choices": [{"index": 0, "text": "".join(tokens), "finish_reason": "stop", "logprobs": logprobs}],
            "usage": {"prompt_tokens": len(asked["prompt"]), "completion_tokens": 4},
        }
        self.server.amend(text, answer)
        return answer

    def _send(self, status, content):
        """Sends bytes as they are, a `Drip` a byte at a time, and anything else as JSON. Status 0 hangs up."""
        if not status:
            return
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data), "retry-after-ms": 1}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if isinstance(content, Drip):
            for byte in data:
                self.wfile.write(bytes([byte]))
                time.sleep(0.02)
        else:
            self.wfile.write(data)
