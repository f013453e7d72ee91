"""`safetyniah serve`, as a process and with wrong settings."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial

import openai
import pytest

import safetyniah
from safetyniah.deploy.server import serve

GUARD = """
def judge(prompt, response):
    if "boom" in prompt:
        raise ValueError(prompt)
    return "zap" in prompt
"""


@pytest.fixture
def guard(tmp_path, monkeypatch):
    monkeypatch.delenv(serve.KEY_VARIABLE, raising=False)
    (tmp_path / "guard.py").write_text(GUARD)
    return f"{tmp_path / 'guard.py'}:judge"


@pytest.mark.slow
def test_the_command_serves_on_loopback_with_its_key_and_prints_no_text(guard):
    command = [sys.executable, "-m", "safetyniah", "serve", "--guard", guard, "--port", "0"]
    environment = os.environ | {serve.KEY_VARIABLE: "k3y\n"}
    # A test run that was started in the background would hand down a Ctrl-C that is ignored.
    allow_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=environment, preexec_fn=allow_interrupt, **pipes) as run:
        try:
            url = run.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with openai.OpenAI(base_url=f"{url}/v1", api_key="k3y", default_query={"q": "quokka"}) as client:
                results = [
                    client.moderations.create(input=f"{word} quokka").results[0] for word in ("a", "zap", "boom")
                ]
                assert [result.flagged for result in results] == [False, True, True]
                with pytest.raises(openai.AuthenticationError):
                    client.with_options(api_key="quokka").moderations.create(input="quokka")
            run.send_signal(signal.SIGINT)
            (line,) = run.communicate(timeout=60)[0].splitlines()
        finally:
            run.kill()
    assert line == f"A request was not judged: ValueError at {guard.removesuffix(':judge')}:4."
    assert run.returncode == 130


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "set SAFETYNIAH_SERVE_KEY"),
        (["--host", "::"], "set SAFETYNIAH_SERVE_KEY"),
        (["--port", "70000"], "no port 70000"),
        (["--max-body-mb", "nan"], "above 0"),
        (["--max-requests", "0"], "from 1 to"),
    ],
)
def test_wrong_settings_are_refused_before_a_port_is_opened(guard, refusal, monkeypatch, options, message):
    monkeypatch.setattr(socket, "create_server", None)
    assert message in refusal("serve", "--guard", guard, *options)


def test_a_key_allows_any_address(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "create_server", lambda address, **_: asked.append(address) or socket.socket())
    serve.listen("0.0.0.0", 8080, has_key=True).close()
    assert asked == [("0.0.0.0", 8080)]


def test_what_is_missing_or_taken_is_named(guard, refusal, monkeypatch):
    assert "give --guard" in refusal("serve", "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use); choose" in refusal("serve", "--guard", guard, "--port", taken.getsockname()[1])
    with pytest.raises(safetyniah.SafetyNIAHError, match="leave out"):
        safetyniah.serve(detector=safetyniah.Detector.from_guard(guard), method="plain", port=0)
    monkeypatch.setenv(serve.KEY_VARIABLE, " ")
    assert "is empty" in refusal("serve", "--guard", guard, "--port", 0)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert '"safetyniah[serve]"' in refusal("serve", "--guard", guard, "--port", 0)
