"""Mixed traffic for a while. `make soak` runs the long form."""

import asyncio
import collections
import contextlib
import json
import os
import random
import re
from pathlib import Path

import aiohttp

from anywarp.text.formats.hermes import HERMES
from support.chats import tool, user
from support.protocols import events_in
from support.server import Server, wait_until, with_limits

REQUESTS, AT_ONCE = (20_000, 200) if os.environ.get("ANYWARP_TEST_SOAK") else (400, 40)
ROUNDS = 10  # memory is read after each, with the requests of the next in flight
CACHE_BYTES = 8 << 20  # about a dozen requests' worth, so that it fills and preempts
STORED_BYTES = 64 << 10  # full within the first rounds
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
MALFORMED = [b"{", b"[" * 5000, b'{"messages": 1}', b'{"messages": [{"role": "user"}], "input": [{}], "n": 999}']


def valid_request(rng):
    """A body, and the (reasoning, content, arguments) that each of its choices must have."""
    text = "".join(rng.choices("abc 你🎉", k=rng.choices([3, 30, 200], [75, 23, 2])[0])) + "."
    value = json.dumps({"text": text}, ensure_ascii=False)
    said, fields, expected = rng.choice(
        [
            (text, {}, ("", text, "")),
            (text, {"n": 3, "logprobs": True, "top_logprobs": 2}, ("", text, "")),
            (f"{text}STOP more", {"stop": "STOP", "frequency_penalty": 0.01}, ("", text, "")),
            (f"<think>hm</think>{value}", {"response_format": {"type": "json_object"}}, ("hm", value, "")),
            (
                HERMES.calls.write([("say", value)]),
                {"tools": [tool("say", True, text={"type": "string"})]},
                ("", "", value),
            ),
        ]
    )
    history = [{"role": "system", "content": "Shared by many. " * rng.randint(1, 20)}]
    return {"messages": history + user(said), "stream": rng.random() < 0.6, **fields}, expected


def translated(route, body):
    """A chat's body in another protocol, which has one choice and no logprobs."""
    if route == CHAT:
        return body
    (system, asked), tools = body["messages"], [each["function"] for each in body.get("tools", [])]
    same = {name: body[name] for name in ("stream", "ignore_eos", "stop", "frequency_penalty") if name in body}
    form = {"type": "json_schema", "schema": {"type": "object"}} if "response_format" in body else None
    if route == RESPONSES:
        tools = [{"type": "function", **each} for each in tools]
        return same | {"instructions": system["content"], "input": [asked], "tools": tools, "text": {"format": form}}
    tools = [{"name": each["name"], "input_schema": each["parameters"], "strict": True} for each in tools]
    own = {"system": system["content"], "tools": tools, "output_config": {"format": form}, "max_tokens": 9999}
    return same | own | {"messages": [asked]}


async def read_blocks(response, route, stream):
    """As read_choices."""
    if not stream:
        body = await response.json()
        blocks = body["content"] if route == MESSAGES else [i.get("content", [i])[0] for i in body["output"]]
        pieces = [
            (
                b["type"],
                b.get("text") or b.get("thinking") or b.get("arguments") or json.dumps(b["input"], ensure_ascii=False),
            )
            for b in blocks
        ]
    else:
        events = events_in(await response.text())
        assert events[-1]["type"] in ("response.completed", "message_stop")
        deltas = [e for e in events if "delta" in e and e["type"] != "message_delta"]
        pieces = [(e["type"], e["delta"]) if route == RESPONSES else tuple(e["delta"].values()) for e in deltas]
    kinds = ("reasoning|thinking", "output_text|^text", "function_call|tool_use|input_json")
    return [tuple("".join(text for name, text in pieces if re.search(kind, name)) for kind in kinds)]


async def read_choices(response, stream):
    if stream:
        *events, last = (await response.text()).removesuffix("\n\n").split("\n\n")
        assert last == "data: [DONE]"
        entries = [choice for event in events for choice in json.loads(event.removeprefix("data: "))["choices"]]
    else:
        entries = (await response.json())["choices"]
    choices = collections.defaultdict(lambda: ("", "", ""))
    for entry in entries:
        part = entry["delta" if stream else "message"]
        arguments = "".join(call["function"]["arguments"] for call in part.get("tool_calls", []))
        news = (part.get("reasoning_content", ""), part.get("content") or "", arguments)
        choices[entry["index"]] = tuple(a + b for a, b in zip(choices[entry["index"]], news, strict=True))
    return list(choices.values())


async def one_request(session, url, number):
    rng = random.Random(number)
    body, expected = valid_request(rng)
    route = rng.choice([CHAT, RESPONSES, MESSAGES])
    url += route
    if number % 5 == 0:

        async def start_and_read():
            endless = {"messages": body["messages"], "stream": body["stream"], "ignore_eos": True}
            async with session.post(url, json=translated(route, endless)) as response:
                await response.content.read(1)
                await asyncio.sleep(rng.choice([0, 0.05]))
                response.close()

        with contextlib.suppress(asyncio.TimeoutError):  # it leaves while queued, or in mid-answer
            await asyncio.wait_for(start_and_read(), rng.choice([0.02, 0.3, 3]))
        return "left"
    if number % 20 == 1:
        async with session.post(url, data=rng.choice(MALFORMED)) as response:
            assert response.status == 400
        return "malformed"
    async with session.post(url, json=translated(route, body)) as response:
        assert response.status == 200, await response.text()
        if route == CHAT:
            assert await read_choices(response, body["stream"]) == [expected] * body.get("n", 1), number
        else:
            assert await read_blocks(response, route, body["stream"]) == [expected], number
    return "answered"


def mib_of(processes):
    """Pages that several of them share count once."""
    total = 0
    for process in processes:
        with contextlib.suppress(OSError):
            total += sum(map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{process}/smaps_rollup").read_text(), re.M)))
    return total / 1024


async def soak(server):
    numbers, outcomes, resident = iter(range(REQUESTS)), collections.Counter(), []

    async def client(session):
        for number in numbers:
            outcome = await one_request(session, server.url, number)
            outcomes[outcome] += 1
            if outcomes.total() % (REQUESTS // ROUNDS) == 0:
                resident.append(await asyncio.to_thread(server.metric, "process_resident_memory_bytes") / 2**20)
                workers = server.workers()
                print(f"{outcomes.total()} requests: the server has {resident[-1]:.1f} MiB, and", end=" ")
                print(f"the forker and {len(workers)} workers {mib_of([server.forker, *workers]):.0f} MiB")

    patience = aiohttp.ClientTimeout(total=1800)  # on a busy machine, a long answer among 200 takes minutes
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=patience) as session:
        await asyncio.gather(*(client(session) for _ in range(AT_ONCE)))
    return outcomes, resident


def test_no_valid_request_is_lost_and_memory_stays_flat(echo_model):
    with Server(
        echo_model, "--kv-cache-memory-bytes", CACHE_BYTES, command=with_limits(STORED_BYTES=STORED_BYTES)
    ) as server:
        descriptors, idle_workers = server.metric("process_open_fds"), len(server.workers())
        outcomes, resident = asyncio.run(soak(server))
        print(f"\n{dict(outcomes)}, {server.metric('num_preemptions_total'):.0f} preemptions")
        assert outcomes == {"answered": REQUESTS * 3 // 4, "left": REQUESTS // 5, "malformed": REQUESTS // 20}
        held = ("num_requests_running", "num_requests_waiting", "kv_cache_usage_ratio")
        wait_until(lambda: not any(map(server.metric, held)) and server.metric("process_open_fds") <= descriptors)
        wait_until(lambda: len(server.workers()) <= idle_workers)
        assert server.metric("answers_total", finish_reason="error") == 0
        assert max(resident[ROUNDS // 2 :]) - max(resident[: ROUNDS // 2]) < 4
