"""Pictures in all three protocols."""

import base64
import socket

import pytest

import anywarp
from support.server import MODEL, Server
from support.vision_models import VISION_MODELS, asking, file_of, picture, url_of

CHAT = "/v1/chat/completions"
ONE, OTHER = picture(40, 48, 1), picture(40, 48, 2)
SAMPLING = {"temperature": 0, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return VISION_MODELS["qwen3_vl"].write(tmp_path_factory.mktemp("sees"))


@pytest.fixture(scope="module")
def sees(folder):
    with Server(folder, "--max-num-seqs", 4, "--max-model-len", 256) as running:
        yield running


def block_of(image):
    data = base64.b64encode(file_of(image)).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def test_every_protocol_gives_the_answer_of_python(sees, folder):
    with anywarp.LLM(folder, "cpu", max_model_len=256, threads=1) as llm:
        replies = [
            llm.chat([asking(p, "Why?", ONE)], temperature=0, max_tokens=24, ignore_eos=True) for p in (ONE, OTHER)
        ]
    assert replies[0].text != replies[1].text
    with sees.client() as openai, sees.anthropic() as anthropic:
        for image, reply in zip((ONE, OTHER), replies, strict=True):
            expected = (reply.text.strip(), len(reply.prompt_token_ids))
            chat = openai.chat.completions.create(
                model=MODEL, messages=[asking(image, "Why?", ONE)], max_tokens=24, n=2, **SAMPLING
            )
            assert {(each.message.content.strip(), chat.usage.prompt_tokens) for each in chat.choices} == {expected}

            first, last = ({"type": "input_image", "image_url": url_of(p), "detail": "auto"} for p in (image, ONE))
            items = [{"role": "user", "content": [first, {"type": "input_text", "text": "Why?"}, last]}]
            response = openai.responses.create(model=MODEL, input=items, max_output_tokens=24, **SAMPLING)
            assert (response.output_text.strip(), response.usage.input_tokens) == expected
            later = openai.responses.create(
                model=MODEL, input="So?", previous_response_id=response.id, max_output_tokens=1
            )
            assert later.usage.input_tokens_details.cached_tokens >= 64

            messages = [{"role": "user", "content": [block_of(image), {"type": "text", "text": "Why?"}, block_of(ONE)]}]
            message = anthropic.messages.create(
                model=MODEL, messages=messages, max_tokens=24, extra_body={"temperature": 0, "ignore_eos": True}
            )
            count = anthropic.messages.count_tokens(model=MODEL, messages=messages).input_tokens
            assert (message.content[0].text.strip(), count) == expected
            assert (
                sees.call("/tokenize", {"messages": [asking(image, "Why?", ONE)]}).json["tokens"]
                == reply.prompt_token_ids
            )
        assert openai.models.retrieve(MODEL).input_modalities == ["text", "image"]


def test_a_tools_picture_reaches_the_model(sees):
    def count(*content):
        call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": list(content)}]}
        body = {"messages": [{"role": "user", "content": "Look."}, call, result]}
        return sees.call("/v1/messages/count_tokens", body).json["input_tokens"]

    assert count(block_of(picture(48, 48))) - count(block_of(picture(16, 16))) == 36 - 4
    assert count({"type": "image", "source": {"type": "url", "url": "a.png"}}) > count()

    def input_tokens(image):
        call = {"type": "function_call", "call_id": "a", "name": "look"}
        output = {
            "type": "function_call_output",
            "call_id": "a",
            "output": [{"type": "input_image", "image_url": url_of(image)}],
        }
        body = {"input": [{"role": "user", "content": "Look."}, call, output], "max_output_tokens": 1}
        return sees.call("/v1/responses", body).json["usage"]["input_tokens"]

    assert input_tokens(picture(48, 48)) - input_tokens(picture(16, 16)) == 36 - 4


def test_no_address_is_fetched_and_no_path_is_opened(sees, tmp_path):
    ONE.save(path := tmp_path / "a.png")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/a.png", str(path), path.as_uri()):
            parts = {
                CHAT: ("messages", {"type": "image_url", "image_url": {"url": url}}),
                "/v1/responses": ("input", {"type": "input_image", "image_url": url}),
                "/v1/messages": ("messages", {"type": "image", "source": {"type": "url", "url": url}}),
            }
            for route, (field, part) in parts.items():
                response = sees.call(route, {field: [{"role": "user", "content": [part]}], "max_tokens": 1})
                assert (response.status, "not a data: URL" in response.text) == (400, True)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_images_count_against_the_context(sees):
    for chat in ([asking(*[ONE] * 9)], [asking(ONE, "x" * 230)]):
        error = sees.call(CHAT, {"messages": chat}).json["error"]
        assert error["code"] == "context_length_exceeded"
    body = {"messages": [asking(ONE, "and", OTHER, "Why?")], "max_tokens": 1, "return_token_ids": True}
    kept = sees.call(CHAT, body | {"truncate_prompt_tokens": 60}).json["choices"][0]["prompt_token_ids"]
    assert kept.count(4) == 30  # the image that would be cut is left out


def test_a_text_model_says_so(server):
    assert "reads only text, not images" in server.call(CHAT, {"messages": [asking(ONE)]}).json["error"]["message"]
    assert server.call("/v1/models").json["data"][0]["input_modalities"] == ["text"]
