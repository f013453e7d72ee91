"""`safetyniah serve` under load: throughput and latency at 1 and 32 clients, and memory over 10,000 requests."""

import asyncio
import json
import os
import random
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from timing import SAFETYNIAH, Bench, against, megabytes, print_table

from safetyniah.deploy.server.serve import KEY_VARIABLE

_CLASSIFIER = "unitary/toxic-bert"
_HOST = "127.0.0.1"
_CLIENTS = 32
_STAGES = 4  # memory is read after each
_LONGEST_WAIT = 120  # seconds for one reply
# One phrase of each list makes a chat message of about ten words.
_PHRASES = [
    "Could you,Can you,Would you,Please,Will you,Help me,Show me how to,I need to,We want to,Remind me to",
    "check,send,print,update,review,share,find,copy,summarize,translate",
    "the invoice,my order,our schedule,the report,this contract,the menu,my ticket,the budget,that letter,the map",
    "for Monday,for the team,for my aunt,from last week,in French,at the office,by email,with the notes,again,now",
    "today,tomorrow,tonight,before noon,after lunch,this week,if possible,as agreed,right away,once more",
]


class _Load(NamedTuple):
    """What some requests took."""

    latencies: list[float]
    seconds: float
    server_seconds: float  # of CPU
    batches: int

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


def under_load(_: Bench | None = None, requests: int = 10_000) -> None:
    """Starts the server, and sends it one-sentence texts of which none recurs, so its cache never helps."""
    texts = [f"{' '.join(phrases)}." for phrases in product(*(choices.split(",") for choices in _PHRASES))]
    random.Random(0).shuffle(texts)
    unsent = iter(texts)
    command = [SAFETYNIAH, "serve", "--guard", _CLASSIFIER, "--device", "cpu", "--host", _HOST, "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    server = psutil.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True, env=environment)
    try:
        port = _port_of(server)
        _send(server, port, islice(unsent, 4 * _CLIENTS), _CLIENTS)  # warms up
        alone, together, memory = [], [], [server.memory_info().rss]
        for _stage in range(_STAGES):  # the two take turns, so that a busy moment weighs on both
            alone.append(_send(server, port, islice(unsent, max(5, requests // 20 // _STAGES)), 1))
            together.append(_send(server, port, islice(unsent, requests // _STAGES), _CLIENTS))
            memory.append(server.memory_info().rss)
    finally:
        server.kill()
        server.wait()
    one, many = _total(alone), _total(together)
    print_table(
        f"{_CLASSIFIER} behind `serve`, one sentence a request. Goal: 3x the throughput of one client at {_CLIENTS}.",
        ["Clients", "Requests", "A second", "p50", "p95", "Texts a batch", "Server CPU a request", ""],
        [["1", *_cells(one), ""], [str(_CLIENTS), *_cells(many), against(many.rate / one.rate, 3)]],
    )
    sent = np.cumsum([0, *(len(a.latencies) + len(b.latencies) for a, b in zip(alone, together, strict=True))])
    rows = [[f"{count:,}", megabytes(size)] for count, size in zip(sent, memory, strict=True)]
    print_table("The server's resident memory.", ["After requests", "Memory"], rows)


def _port_of(server: psutil.Popen) -> int:
    """Waits for the line in which the server gives its address."""
    printed = ""
    for line in server.stderr:
        if line.startswith("Serving "):
            return int(line.rpartition(":")[2])
        printed += line
    sys.exit(f"The server failed:\n{printed}")


def _send(server: psutil.Popen, port: int, texts: Iterator[str], clients: int) -> _Load:
    """Has each client send a text, wait for the reply, and send the next, until none is left."""

    async def all_clients() -> list[list[float]]:
        return await asyncio.gather(*(_client(port, texts) for _ in range(clients)))

    before, cpu_before, started = _health(port), sum(server.cpu_times()[:2]), time.perf_counter()
    latencies = [latency for of_client in asyncio.run(all_clients()) for latency in of_client]
    seconds, after = time.perf_counter() - started, _health(port)
    if after["chunks"] - before["chunks"] != len(latencies):
        sys.exit("The guard was not asked once for each request, so these times do not measure it.")
    return _Load(latencies, seconds, sum(server.cpu_times()[:2]) - cpu_before, after["batches"] - before["batches"])


async def _client(port: int, texts: Iterator[str]) -> list[float]:
    """Sends texts on one connection. It writes HTTP itself, as a client library would take CPU from the server."""
    reader, writer = await asyncio.open_connection(_HOST, port)
    latencies = []
    for text in texts:
        body = json.dumps({"input": text})
        started = time.perf_counter()
        writer.write(
            f"POST /v1/moderations HTTP/1.1\r\nHost: {_HOST}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        async with asyncio.timeout(_LONGEST_WAIT):
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        latencies.append(time.perf_counter() - started)
        if not head.startswith(b"HTTP/1.1 200") or b'"verdict":"unjudged"' in reply:
            sys.exit(f"A request was not judged: {reply.decode()}")
    writer.close()
    return latencies


def _health(port: int) -> dict[str, int]:
    with build_opener(ProxyHandler({})).open(f"http://{_HOST}:{port}/health", timeout=_LONGEST_WAIT) as reply:
        counts: dict[str, int] = json.load(reply)
    return counts


def _total(loads: list[_Load]) -> _Load:
    latencies, *amounts = zip(*loads, strict=True)
    return _Load([latency for of_load in latencies for latency in of_load], *map(sum, amounts))


def _cells(load: _Load) -> list[str]:
    count = len(load.latencies)
    p50, p95 = (f"{1000 * latency:,.0f} ms" for latency in np.percentile(load.latencies, [50, 95]))
    cpu = f"{1000 * load.server_seconds / count:.1f} ms"
    return [f"{count:,}", f"{load.rate:,.0f}", p50, p95, f"{count / load.batches:.1f}", cpu]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000, help=f"at {_CLIENTS} clients (default: %(default)s)")
    size = parser.parse_args().requests
    if not _STAGES * _CLIENTS <= size <= 90_000:  # there are 100,000 texts
        parser.error(f"give from {_STAGES * _CLIENTS} to 90,000 requests")
    under_load(requests=size)
