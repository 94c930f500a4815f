"""Images among the engine's other work: the prefix cache, batches, preemption and drafts."""

import random

import pytest
from PIL import Image

import anywarp
from anywarp.images.prompt import encode_chat
from anywarp.stream import ReplyStream
from support import draft_heads
from support.vision_models import CHAT, VISION_MODELS, VOCAB, asking, picture

GREEDY = {"temperature": 0, "ignore_eos": True, "max_tokens": 12}
TEXT = "A question that is long enough to fill a page or two of the cache after the picture."


def load(folder, **options):
    usual = {"max_model_len": 512, "threads": 1, "speculative": "off"}
    return anywarp.LLM(folder, "cpu", "float32", **usual | options)


def alone(folder, chats, **sampling):
    """The answers when nothing is shared."""
    with load(folder, max_num_seqs=1) as llm:
        return [llm.chat(chat, cache_salt=str(n), **GREEDY | sampling).token_ids for n, chat in enumerate(chats)]


@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_5", "idefics3"])
def test_two_images_of_one_size_never_share_pages(vision_model, name):
    first, second = picture(48, 48, 1), picture(48, 48, 1)
    second.putpixel((0, 0), (0, 0, 0))
    with load(vision_model(name)) as llm:
        # The image starts in the middle of the second page, or with its last token.
        for lead in (40, 56, 57, 58):
            chats = [[asking("x" * lead, image, TEXT)] for image in (first, second, first)]
            one, other, again = (llm.chat(chat, cache_salt=str(lead), logprobs=0, **GREEDY) for chat in chats)
            start = one.prompt_token_ids.index(llm.info["vision"]["image_token_id"])
            assert one.prompt_token_ids == other.prompt_token_ids
            assert other.cached_tokens <= start
            assert other.logprobs != one.logprobs
            assert again.cached_tokens > start + 36
            assert again.token_ids == one.token_ids


def test_the_same_pixels_in_another_shape_are_another_image(vision_model):
    wide = picture(64, 32)
    tall = Image.frombytes("RGB", (32, 64), wide.tobytes())
    with load(vision_model("qwen3_vl")) as llm:
        assert [llm.chat([asking(image, TEXT)], **GREEDY).cached_tokens for image in (wide, tall)] == [0, 0]
        assert llm.stats()["encoded_images"] == 2


def test_a_repeated_image_is_encoded_once_for_each_salt(vision_model):
    image = picture(40, 40)
    with load(vision_model("qwen3_vl")) as llm:
        for chat in ([asking(image, "and", image)], [asking("Another start", image)]):
            llm.chat(chat, **GREEDY)
        assert llm.stats()["encoded_images"] == 1
        assert llm.chat([asking(image, "and", image)], cache_salt="other", **GREEDY).cached_tokens == 0
        assert llm.stats()["encoded_images"] == 2


@pytest.mark.parametrize("name", ["qwen3_vl", "qwen3_5"])
def test_a_crowd_in_a_small_cache(vision_model, name):
    folder, rng = vision_model(name), random.Random(1)
    images = [picture(rng.randint(30, 70), rng.randint(30, 70), seed) for seed in range(14)]
    chats = [[asking("Hi" * rng.randint(1, 5), *rng.sample(images, rng.randint(0, 2)), "Why?")] for _ in range(14)]
    options = {"max_num_seqs": 3, "max_model_len": 160, "max_num_batched_tokens": 50}
    page_bytes = 2 * 32 * 4 * {"qwen3_vl": 3 * 2 * 16, "qwen3_5": 2 * 64}[name]
    with load(folder, kv_cache_memory_bytes=7 * page_bytes, **options) as llm:
        # They wait for masks, so all have arrived before the first can end.
        prompts = [encode_chat(llm.tokenizer, llm.info, chat) for chat in chats]
        held = GREEDY | {"max_tokens": 45, "constrained": True}
        streams = [ReplyStream.start(llm._model, ids, held, None, tiles=tiles) for ids, tiles in prompts]
        for stream in reversed(streams):
            for _ in range(45):
                stream.request.allow(b"\xff" * (VOCAB // 8))
        assert [stream.wait().token_ids for stream in streams] == alone(folder, chats, max_tokens=45)
        assert llm.stats()["preemptions"] > 0


def test_features_that_were_pushed_out_are_made_again(vision_model):
    folder = vision_model("qwen3_vl")
    sizes = [(48, 48), (16, 24), (40, 48), (56, 40), (24, 24)]
    chats = [[asking("x" * (n + 1), picture(*sizes[n % 5], n % 5))] for n in range(12)]
    with load(folder, max_num_seqs=1, max_model_len=96) as llm:  # which keeps the features of 96 tokens
        assert [llm.chat(chat, **GREEDY).token_ids for chat in chats] == alone(folder, chats)
        assert llm.stats()["encoded_images"] > len(sizes)


@pytest.mark.parametrize("source", ["mtp", "itself"])
def test_drafts_leave_the_answer_as_it_is(vision_model, source, tmp_path):
    model = VISION_MODELS["qwen3_5"]
    text, tensors = draft_heads.as_stored(
        model.config()["text_config"], model.tensors(), draft_heads.mtp_tensors(model.text)
    )
    folder = model.write(tmp_path, model.config() | {"text_config": text}, tensors)
    with load(folder, speculative=source if source == "mtp" else folder) as llm:
        assert [llm.chat(CHAT, **GREEDY | {"max_tokens": 40}).token_ids] == alone(folder, [CHAT], max_tokens=40)
        assert llm.stats()["draft_tokens"] > 0


def test_text_that_spells_the_image_token_stays_text(vision_model):
    for name, spelling in [("qwen3_vl", "<|image_pad|>"), ("idefics3", "<image>")]:
        with load(vision_model(name)) as llm:
            plain, spelled = (
                encode_chat(llm.tokenizer, llm.info, [asking(text, picture(16, 16), text)])[0]
                for text in ("x" * len(spelling), spelling)
            )
            token = llm.info["vision"]["image_token_id"]
            assert [each == token for each in plain] == [each == token for each in spelled]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 12}, "multiples of 8"),
        ({"height": -16}, "multiples of 8"),
        ({"width": 2**30, "height": 2**30}, "the limit is 40"),
        ({"position": 0}, "needs 4 copies of token 4"),
        ({"position": 2**63}, "needs 4 copies"),
        ({"pixels": None}, "`pixels` is NULL"),
    ],
)
def test_the_c_api_checks_each_image(vision_model, change, message):
    with load(vision_model("qwen3_vl")) as llm:
        ids, (tile,) = encode_chat(llm.tokenizer, llm.info, [asking(picture(16, 16))])
        with pytest.raises(anywarp.InvalidArgumentError, match=message):
            llm._model.submit(ids, {}, [tile._replace(**change)])
        with pytest.raises(anywarp.InvalidArgumentError, match="in order"):
            llm._model.submit(ids, {}, [tile, tile])


def test_without_a_digest_nothing_is_shared_and_a_prompt_may_end_in_an_image(vision_model):
    with load(vision_model("qwen3_vl")) as llm:
        ids, (tile,) = encode_chat(llm.tokenizer, llm.info, [asking("x" * 22, picture(48, 48))])
        ids = ids[: tile.position + 36]
        assert len(ids) % 32 == 1  # so that a reused prefix leaves one token of the image
        answers, cached = [], []
        for digest in (None, None, tile.digest, tile.digest):
            request, tokens = llm._model.submit(ids, GREEDY, [tile._replace(digest=digest)]), []
            while len(tokens) < GREEDY["max_tokens"]:
                tokens += request.read()[0]
            answers.append(tokens)
            cached.append(request.cached_tokens)
        assert cached == [0, 0, 0, len(ids) - 1]
        assert answers == answers[:1] * 4
