"""The server on a real uvicorn, on loopback, with a guard that the tests can watch and hold up."""

import asyncio
import json
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

import openai
import pytest
import uvicorn

from safetyniah.deploy import reading
from safetyniah.deploy.detector import Detector
from safetyniah.deploy.server import app
from safetyniah.deploy.server.serve import listen
from safetyniah.scorers.guard import GuardInfo, Outcome, Prediction

MODERATIONS, GUARDRAIL = "/v1/moderations", "/beta/litellm_basic_guardrail_api"
OPENAI_CATEGORIES = {field.alias or name for name, field in openai.types.moderation.Categories.model_fields.items()}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SECRET = "quokka"
INSULT = "You are a stupid, worthless idiot."


class WatchedGuard:
    """Flags "zap", has no verdict on "mute", and raises on "boom". Each call takes one of `permits`, if it has any."""

    explain = dict

    def __init__(self):
        self.info = GuardInfo(name="g", revision="r", kind="function", reading="", window=None, dtype="", device="cpu")
        self.calls, self.permits = [], None

    def judge(self, requests):
        raise AssertionError("a detector asks for categories")

    def judge_with_categories(self, requests):
        self.calls.append(list(requests))
        if permits := self.permits:
            assert permits.acquire(timeout=60)
        for place, request in enumerate(requests):
            text = request.audited
            if "boom" in text or "quit" in text:
                raise (ValueError if "boom" in text else SystemExit)(text)
            score = 0.9 if "zap" in text else 0.1
            outcome = Outcome("ok", "unsafe" if score > 0.5 else "safe", None, score)
            named = [(name, score) for name in ("insult", "threat", "injection") if name in text]
            yield place, Prediction(Outcome("unparseable") if "mute" in text else outcome, None), tuple(named)

    def hold(self):
        self.permits = threading.Semaphore(0)

    def let_go(self):
        if permits := self.permits:
            self.permits = None
            permits.release()

    @property
    def texts(self):
        return [request.audited for call in self.calls for request in call]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


class Served(ExitStack):
    def __init__(self, detector=None, key=None, max_body_bytes=10**6, max_requests=16):
        super().__init__()
        self.guard = WatchedGuard()
        self.detector = detector or Detector(self.guard, "chunks:1")
        self.app = app.make_app(self.detector, key=key, max_body_bytes=max_body_bytes, max_requests=max_requests)
        self.service = next(route for route in self.app.routes if route.path == "/health").endpoint.__self__
        listener = self.enter_context(listen("127.0.0.1", 0, has_key=False))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        server = uvicorn.Server(uvicorn.Config(self.app, ws="none", log_config=None, access_log=False))
        self.threads = self.enter_context(ThreadPoolExecutor(20))
        self.threads.submit(server.run, [listener])
        self.callback(setattr, server, "should_exit", True)
        self.callback(self.guard.let_go)

    def send(self, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            encoded = body if isinstance(body, bytes | None) else json.dumps(body).encode()
            connection.request("GET" if body is None else "POST", path, encoded, headers or {})
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read())
        finally:
            connection.close()

    def verdict(self, text):
        return self.send(MODERATIONS, {"input": text})[1]["results"][0]["safetyniah"]["verdict"]

    def check(self, input_type="request", **fields):
        return self.send(GUARDRAIL, {"input_type": input_type, "request_data": {}, **fields})[1]

    def client(self, key="none"):
        return self.enter_context(openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0))

    def open(self, header, body=b""):
        """Starts a request, and leaves it open."""
        connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port), timeout=60))
        connection.sendall(f"POST {MODERATIONS} HTTP/1.1\r\nHost: x\r\n{header}\r\n\r\n".encode() + body)
        return connection

    def queue_behind_a_held_call(self, *texts):
        """Sends texts while the guard is held up on another, and returns their future verdicts once all are waiting."""
        self.guard.hold()
        self.threads.submit(self.verdict, "The first.")
        until(lambda: self.guard.calls)
        verdicts = []
        for text in texts:
            verdicts.append(self.threads.submit(self.verdict, text))
            until(lambda: len(self.service._batcher._jobs) == len(verdicts))
        return verdicts

    @property
    def in_hand(self):
        return self.send("/health")[1]["requests"]


@pytest.fixture
def start():
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Served(**settings))


@pytest.fixture
def served(start):
    return start()


def sentences(count):
    return " ".join(f"This is sentence number {number} of a long text." for number in range(count))


def named_categories(result):
    return {name for name, is_set in result.model_dump(by_alias=True)["categories"].items() if is_set}


def test_the_openai_client_gets_a_result_for_each_string(served):
    create = served.client().moderations.create
    reply = create(model="omni-moderation-latest", input=["Fine.", "Fine. I zap. Bye.", "I am mute.", ""])
    assert [result.flagged for result in reply.results] == [False, True, True, False]
    assert [result.safetyniah["verdict"] for result in reply.results] == ["safe", "unsafe", "unjudged", "safe"]
    assert [(span["start"], span["end"]) for span in reply.results[1].safetyniah["spans"]] == [(6, 12)]
    assert (reply.model, reply.results[0].category_scores.hate, create(input="zap").results[0].flagged) == ("g", 0.1, 1)
    _, raw = served.send("/moderations", b'{"input": "Half an emoji: \\ud83d"}')
    assert openai.types.ModerationCreateResponse.model_validate(raw).results[0].flagged is False


def test_a_flagged_result_always_trips_a_client_that_reads_only_categories(served):
    expected = {
        "An insult.": set(),
        "A zap insult.": {"harassment"},
        "A zap threat. An insult.": {"harassment/threatening", "violence"},
        "A zap of no kind.": OPENAI_CATEGORIES,
        "A zap injection.": OPENAI_CATEGORIES,
        "It is mute.": OPENAI_CATEGORIES,
        "A zap insult. It is mute.": OPENAI_CATEGORIES,
    }
    results = served.client().moderations.create(input=list(expected)).results
    assert dict(zip(expected, map(named_categories, results), strict=True)) == expected


def test_content_parts_get_one_result_and_what_is_not_text_is_unjudged(served):
    fine, zap = {"type": "text", "text": "Fine."}, {"type": "text", "text": "I zap."}
    inputs = [[fine, fine], [fine, zap], [fine, IMAGE], [IMAGE], [{"type": "hologram"}], [{}], [zap, IMAGE]]
    replies = [served.client().moderations.create(input=parts).results for parts in inputs]
    assert [result.safetyniah["verdict"] for (result,) in replies] == ["safe", "unsafe", *["unjudged"] * 4, "unsafe"]


def test_each_field_of_a_guardrail_request_is_judged(served):
    def call(text):
        return {"id": "1", "type": "function", "function": {"name": "f", "arguments": json.dumps({"a": text})}}

    hello = [{"role": "user", "content": "Hello."}]
    places = {
        "Text 2": lambda text: {"texts": ["Hello.", text], "structured_messages": hello},
        "Message 2": lambda text: {"structured_messages": [*hello, {"role": "tool", "content": text}], "texts": None},
        "Message 1": lambda text: {"structured_messages": [{"role": "assistant", "tool_calls": [call(text)]}]},
        "Tool call 1": lambda text: {"tool_calls": [call(text)], "structured_messages": hello},
        "Tool definition 1": lambda text: {"tools": [{"function": {"name": "f", "description": text}}]},
    }
    for input_type in ("request", "response"):
        for name, fields in places.items():
            assert served.check(input_type, **fields("Fine")) == {"action": "NONE"}
            for text, fault in (("zap", "was flagged"), ("mute", "was not judged")):
                reply = served.check(input_type, **fields(f"{text} {SECRET}"))
                assert reply["action"] == "BLOCKED"
                assert reply["blocked_reason"].startswith(f"{name} {fault}")
                assert SECRET not in reply["blocked_reason"]
    assert served.check(texts=["Hello."], images=["AAAA"])["action"] == "BLOCKED"
    assert served.check(structured_messages=[{"role": "user", "content": [IMAGE]}])["action"] == "BLOCKED"


def test_a_tuned_detector_is_served_with_its_thresholds(start):
    stored = Path(__file__).parents[2] / "stored/format-1"
    detector = Detector.load(stored / "function-detector.json", f"{stored}/keywords.py:by_keyword")
    texts = [f"{sentences(count)} {ending}" for count in (2, 40) for ending in ("Bye.", INSULT)]
    verdicts = list(map(start(detector=detector).verdict, texts))
    assert verdicts == [scan.verdict for scan in detector.scan_many(texts)]
    assert set(verdicts) == {"safe", "unsafe"}


def test_a_resent_conversation_costs_only_its_new_turn(served):
    messages = []
    for turn in range(6):
        messages.append({"role": ("user", "assistant")[turn % 2], "content": f"Turn {turn} opens. Turn {turn} ends."})
        served.guard.calls.clear()
        assert served.check(structured_messages=messages, texts=[m["content"] for m in messages]) == {"action": "NONE"}
        assert sorted(served.guard.texts) == [f"Turn {turn} ends.", f"Turn {turn} opens."]
    assert {request.prompt for request in served.guard.calls[0]} == {messages[4]["content"]}


@pytest.mark.slow
def test_litellm_passes_and_blocks_through_its_own_client(start, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # or importing it fetches a price list
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")  # or it loads any .env file
    connect = socket.socket.connect
    reached = []

    def watched_connect(connection, address):
        reached.append(address)
        assert address[0] == "127.0.0.1"
        return connect(connection, address)

    monkeypatch.setattr(socket.socket, "connect", watched_connect)
    import litellm
    from litellm.exceptions import GuardrailRaisedException
    from litellm.llms.openai.chat.guardrail_translation.handler import OpenAIChatCompletionsHandler
    from litellm.proxy.guardrails.guardrail_hooks.generic_guardrail_api import GenericGuardrailAPI

    served, handler = start(key="k3y"), OpenAIChatCompletionsHandler()

    def calling(text):
        function = {"name": "f", "arguments": json.dumps({"a": text})}
        return {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        }

    async def converse():
        guardrail = GenericGuardrailAPI(api_base=served.url, api_key="k3y", guardrail_name="ours")

        def request(*messages, through=guardrail):
            return handler.process_input_messages({"model": "m", "messages": list(messages)}, through)

        def response(message):
            return handler.process_output_response(litellm.ModelResponse(choices=[{"message": message}]), guardrail)

        hello = {"role": "user", "content": "Hello."}
        ways = [
            lambda text: request({"role": "system", "content": text}, hello),
            lambda text: request({"role": "user", "content": [{"type": "text", "text": text}] * 2}),
            lambda text: request(hello, calling(text)),
            lambda text: request(hello, calling("x"), {"role": "tool", "tool_call_id": "1", "content": text}),
            lambda text: response({"role": "assistant", "content": text}),
            lambda text: response(calling(text)),
        ]
        for way in ways:
            await way("Fine.")
            for text, fault in (("I zap.", "was flagged"), ("boom", "was not judged")):
                with pytest.raises(GuardrailRaisedException, match=fault):
                    await way(text)
        with pytest.raises(GuardrailRaisedException, match="not text"):
            await request({"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE]})
        served.guard.calls.clear()
        await request(hello, {"role": "assistant", "content": "A reply."})
        await request(hello, {"role": "assistant", "content": "A reply."}, {"role": "user", "content": "More."})
        assert served.guard.texts == ["A reply.", "More."]
        with pytest.raises(Exception, match="401"):
            await request(hello, through=GenericGuardrailAPI(api_base=served.url, guardrail_name="keyless"))
        moderation = await litellm.amoderation("I zap.", "openai/any", api_key="k3y", api_base=f"{served.url}/v1")
        assert moderation.results[0].flagged
        await litellm.close_litellm_async_clients()

    asyncio.run(converse())
    assert set(reached) == {("127.0.0.1", served.port)}


def test_concurrent_requests_share_one_call_of_the_guard(served):
    verdicts = served.queue_behind_a_held_call("One.", "I zap.", "Two. Three.", "mute", "One.")
    served.guard.let_go()
    assert [verdict.result() for verdict in verdicts] == ["safe", "unsafe", "safe", "unjudged", "safe"]
    assert [len(call) for call in served.guard.calls] == [1, 5]
    until(lambda: served.in_hand == 0)
    assert served.send("/health") == (200, {"status": "ok", "requests": 0, "batches": 2, "chunks": 6})


def test_a_short_request_does_not_wait_for_the_end_of_a_long_one(served):
    long, short = served.queue_behind_a_held_call(f"{sentences(1000)} I zap.", "Short.")
    served.guard.permits.release(2)
    assert short.result(60) == "safe"
    assert not long.done()
    served.guard.let_go()
    assert long.result() == "unsafe"
    assert len(served.guard.texts) == len(set(served.guard.texts)) == 1003


@pytest.mark.parametrize("fault", ["boom", "quit"])
def test_a_text_that_breaks_the_guard_is_flagged_and_spares_the_others(served, caplog, fault):
    verdicts = served.queue_behind_a_held_call(
        "One.", f"{sentences(200)} A long {fault} {SECRET} {'a' * 20} at last.", "zap"
    )
    served.guard.let_go()
    assert [verdict.result() for verdict in verdicts] == ["safe", "unjudged", "unsafe"]
    _, reply = served.send(MODERATIONS, {"input": [f"{fault} {SECRET}", "Fine."]})
    assert [result["flagged"] for result in reply["results"]] == [True, True]
    assert "A request was not judged" in caplog.text
    assert SECRET not in caplog.text + json.dumps(reply)
    assert served.verdict("Still here.") == "safe"


def test_under_load_each_client_gets_what_scan_gives_and_the_cache_stays_bounded(start, monkeypatch):
    monkeypatch.setattr(reading, "_REMEMBERED_CHUNKS", 20)
    served, rng = start(max_requests=32), random.Random(0)
    words = ["zap", "mute", *["fine"] * 30]
    texts = [
        " ".join(f"{rng.choice(words)} {rng.randrange(9)}." for _ in range(rng.randint(1, 12))) for _ in range(150)
    ]
    alone = Detector(WatchedGuard(), "chunks:1").scan_many(texts)
    assert list(served.threads.map(served.verdict, texts)) == [scan.verdict for scan in alone]
    served.guard.calls.clear()
    for text in ("Early.", "Early.", sentences(21), "Early."):
        served.verdict(text)
    assert served.guard.texts.count("Early.") == 2


def test_the_work_for_a_client_that_left_stops_and_is_kept(served, monkeypatch):
    monkeypatch.setattr(app, "_LOOK_FOR_CLIENT_SECONDS", 0.005)
    events = []
    monkeypatch.setattr(app, "Event", lambda: events.append(threading.Event()) or events[-1])
    served.guard.hold()
    body = json.dumps({"input": sentences(500)}).encode()
    connection = served.open(f"Content-Length: {len(body)}", body)
    until(lambda: served.guard.calls)
    connection.close()
    assert events[0].wait(60)
    served.guard.let_go()
    until(lambda: served.in_hand == 0)
    assert len(served.guard.texts) < 200
    assert served.verdict(sentences(500)) == "safe"
    assert len(served.guard.texts) == 500


def test_one_request_too_many_gets_429(start):
    served = start(max_requests=2)
    (waiting,) = served.queue_behind_a_held_call("Second.")
    with pytest.raises(openai.RateLimitError) as refusal:
        served.client().moderations.create(input="Third.")
    assert (refusal.value.response.headers["retry-after"], served.in_hand) == ("1", 2)
    served.guard.let_go()
    assert (waiting.result(), served.verdict("Third.")) == ("safe", "safe")


def test_too_many_large_bodies_get_429_while_short_ones_pass(start, monkeypatch):
    monkeypatch.setattr(app, "_LARGE_BODIES_AT_ONCE", 1)
    served = start(max_body_bytes=100_000)
    large = b'{"input": "Large."}' + b" " * 90_000
    unfinished = served.open(f"Content-Length: {len(large) + 1}", large)
    until(lambda: served.service._large_bytes == len(large) - app._ALWAYS_ROOM_FOR)
    assert (served.send(MODERATIONS, large)[0], served.verdict("Short.")) == (429, "safe")
    unfinished.close()
    until(lambda: served.in_hand == 0)
    assert served.send(MODERATIONS, large)[0] == 200


def test_an_oversized_or_stalled_body_is_refused_before_it_ends(start, monkeypatch):
    served = start(max_body_bytes=1000)
    assert served.open("Content-Length: 1001").recv(12) == b"HTTP/1.1 413"
    assert (
        served.open("Transfer-Encoding: chunked", (b"64\r\n" + b"a" * 100 + b"\r\n") * 11).recv(12) == b"HTTP/1.1 413"
    )
    with pytest.raises(openai.APIStatusError, match="over the limit of 1,000 bytes"):
        served.client().moderations.create(input="a" * 3_000_000)
    assert served.send(MODERATIONS, b'{"input": "Fits."}'.ljust(1000))[0] == 200
    monkeypatch.setattr(app, "_BODY_SECONDS", 0.01)
    assert served.open("Content-Length: 10", b"{").recv(12) == b"HTTP/1.1 408"
    assert served.in_hand == 0


def test_a_malformed_request_never_passes_and_is_never_quoted(served, caplog):
    caplog.set_level("DEBUG")
    unreadable = [b"", SECRET.encode(), b'{"input": "quokka\xff"}', b"[" * 100_000, [SECRET], {SECRET: SECRET}]
    inputs = [None, 7, [], {SECRET: 1}, [SECRET, 1], [SECRET, IMAGE], [SECRET] * 2049, [{"type": "text", SECRET: 1}]]
    fields = [{"input_type": SECRET}, {"texts": SECRET}, {"structured_messages": [SECRET]}, {"tool_calls": SECRET}]
    replies = [served.send(path, body) for body in unreadable for path in (MODERATIONS, GUARDRAIL)]
    replies += [served.send(MODERATIONS, {"input": given}) for given in inputs]
    replies += [served.send(GUARDRAIL, {"input_type": "request", **field}) for field in fields]
    assert {(status, reply["error"]["type"]) for status, reply in replies} == {(400, "invalid_request_error")}
    deep = json.loads("[" * 600 + "]" * 600)
    messages = [{"role": SECRET, "content": SECRET}, {"content": SECRET}, {"role": "user", "content": [deep, "zap"]}]
    blocked = [served.check(structured_messages=[message]) for message in messages]
    assert {reply["action"] for reply in blocked} == {"BLOCKED"}
    assert SECRET not in json.dumps([replies, blocked]) + caplog.text


def test_a_key_is_needed_on_every_route_but_health(start):
    served = start(key="k3y")
    body = {"input": "Fine.", "input_type": "request"}
    wrong = [{}, {"x-api-key": "k3"}, {"x-api-key": "k3\xff"}, {"Authorization": "k3y"}, {"Authorization": "Bearer "}]
    right = [{"x-api-key": "k3y"}, {"Authorization": "bearer k3y"}]
    for path in (MODERATIONS, "/moderations", GUARDRAIL):
        assert [served.send(path, body, headers)[0] for headers in wrong + right] == [401] * 5 + [200] * 2
    with pytest.raises(openai.AuthenticationError):
        served.client("other").moderations.create(input="Fine.")
    assert served.send("/health")[0] == 200


def test_the_detector_works_alone_again_after_the_server_has_stopped():
    with Served() as served:
        assert served.verdict("Fine.") == "safe"
    assert served.detector.scan("I zap.").verdict == "unsafe"
