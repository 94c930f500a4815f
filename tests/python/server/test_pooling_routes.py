"""/v1/embeddings and /v1/rerank, with trained models and the clients that people use."""

import base64
import functools
from unittest import mock

import numpy as np
import openai
import pytest

from anywarp.server.errors import ApiError
from anywarp.server.pooling import EmbeddingRequest, RerankRequest, plan_embeddings, plan_rerank
from support import pooling_models as models
from support import trained
from support.pooling_models import LONG_TEXT, QUERY, TEXTS
from support.server import MODEL, Server, wait_until

EXPECTED = np.load(trained.EXPECTED / "pooling.npz")
VECTORS = EXPECTED["all-MiniLM-L6-v2"]
SCORES = 1 / (1 + np.exp(-EXPECTED["ms-marco-MiniLM-L6-v2"]))
EMBED = functools.partial(plan_embeddings, None)
# Stands for OpenAI's vocabulary, which tiktoken would download.
RANKS = {token: i for i, token in enumerate([*(bytes([byte]) for byte in range(256)), b"in", b"er"])}


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    file = tmp_path_factory.mktemp("ranks") / "toy.tiktoken"
    file.write_bytes(b"".join(b"%b %d\r\n" % (base64.b64encode(token), rank) for token, rank in RANKS.items()))
    with Server(models.download(models.MINILM), "--tiktoken-file", file, key="secret") as running:
        yield running


@pytest.fixture(scope="module")
def reranker():
    with Server(models.download(models.CROSS_ENCODER)) as running:
        yield running


def embed(server, texts, **fields):
    response = server.call("/v1/embeddings", {"input": texts, **fields})
    assert response.status == 200, response.text
    return np.array([entry["embedding"] for entry in response.json["data"]], np.float32)


def refusal(server, path, body):
    response = server.call(path, body)
    return response.status, response.json["error"]["code"], response.json["error"]["message"]


def test_openais_client(embedder):
    with embedder.client() as client:
        packed = client.embeddings.create(model=MODEL, input=TEXTS)  # it asks for base64
        plain = client.embeddings.create(model=MODEL, input=TEXTS, encoding_format="float", user="me")
        short = client.embeddings.create(model=MODEL, input=TEXTS[0], dimensions=32)
        with pytest.raises(openai.NotFoundError):
            client.embeddings.create(model="text-embedding-3-small", input="a")
    vectors = np.array([entry.embedding for entry in packed.data], np.float32)
    assert np.allclose(vectors, VECTORS[:-1], atol=1e-5)
    assert np.allclose(vectors, [entry.embedding for entry in plain.data], atol=1e-6)
    assert np.allclose(short.data[0].embedding, VECTORS[0, :32] / np.linalg.norm(VECTORS[0, :32]), atol=1e-5)
    assert ([entry.index for entry in packed.data], packed.model) == (list(range(len(TEXTS))), MODEL)
    tokens = [embedder.call("/tokenize", {"prompt": text}).json["tokens"] for text in TEXTS]
    assert packed.usage.prompt_tokens == packed.usage.total_tokens == sum(map(len, tokens))
    assert np.allclose(embed(embedder, tokens), vectors, atol=1e-6)
    assert np.allclose(embed(embedder, tokens[0]), vectors[:1], atol=1e-6)
    embedder.logged(rf"POST /v1/embeddings 200 .* texts={len(TEXTS)} prompt={packed.usage.prompt_tokens} ")


@pytest.mark.parametrize("sends_ids", [False, True])
def test_langchain_searches_and_a_reranker_orders(embedder, reranker, monkeypatch, sends_ids):
    import tiktoken
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import OpenAIEmbeddings

    toy = tiktoken.Encoding("toy", pat_str=r"\s*\S+|\s+", mergeable_ranks=RANKS, special_tokens={})
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: toy)
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.delenv(name, raising=False)
    embeddings = OpenAIEmbeddings(
        model=MODEL, base_url=f"{embedder.url}/v1", api_key=embedder.key, check_embedding_ctx_length=sends_ids
    )
    assert np.allclose(embeddings.embed_documents(TEXTS), VECTORS[:-1], atol=1e-5)
    found = [
        hit.page_content for hit in InMemoryVectorStore.from_texts(TEXTS, embeddings).similarity_search(QUERY, k=2)
    ]
    assert found == [TEXTS[0], TEXTS[4]]
    with reranker.client() as client:
        body = {"model": MODEL, "query": "What is Berlin known for?", "documents": found}
        assert [result["index"] for result in client.post("/rerank", body=body, cast_to=object)["results"]] == [1, 0]


def test_ids_of_another_tokenizer_are_never_read_as_the_models():
    from anywarp import Tokenizer
    from anywarp.server.foreign_tokens import understood

    tokenizer = Tokenizer(models.download(models.MINILM))
    with pytest.raises(ApiError, match="check_embedding_ctx_length=False"):
        understood([tokenizer.encode("a"), [9906, 1917]], tokenizer, None)


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_rerank_as_cohere_and_dify_call_it(reranker, path):
    body = {"model": MODEL, "query": QUERY, "documents": TEXTS}
    whole = reranker.call(path, body | {"top_n": None}).json
    assert [result["index"] for result in whole["results"]] == np.argsort(-SCORES[:-1]).tolist()
    assert all(result.keys() == {"index", "relevance_score"} for result in whole["results"])
    scores = {result["index"]: result["relevance_score"] for result in whole["results"]}
    assert np.allclose([scores[i] for i in range(len(TEXTS))], SCORES[:-1], rtol=1e-3)

    documents = [{"text": text} for text in TEXTS]
    best = reranker.call(path, body | {"documents": documents, "top_n": 2, "return_documents": True}).json["results"]
    assert [result["document"] for result in best] == [documents[result["index"]] for result in whole["results"][:2]]
    assert reranker.call(path, body | {"documents": [], "top_n": 3}).json["results"] == []


def test_long_texts(embedder, reranker):
    count = embedder.call("/tokenize", {"prompt": LONG_TEXT}).json["count"]
    status, code, message = refusal(embedder, "/v1/embeddings", {"input": ["a", LONG_TEXT]})
    assert (status, code) == (400, "context_length_exceeded")
    assert f"Text 1 has {count} tokens, but the model takes 256" in message
    for asked in ({"truncate": True}, {"truncate_prompt_tokens": -1}):
        assert np.allclose(embed(embedder, LONG_TEXT, **asked), VECTORS[-1:], atol=1e-5)
    assert np.allclose(embed(embedder, LONG_TEXT, truncate_prompt_tokens=3), embed(embedder, "Berlin"), atol=1e-6)

    def score(document, **fields):
        return reranker.call("/v2/rerank", {"query": QUERY, "documents": [document], **fields}).json["results"][0]

    assert refusal(reranker, "/rerank", {"query": QUERY, "documents": [LONG_TEXT]})[1] == "context_length_exceeded"
    assert score(LONG_TEXT, truncate=True)["relevance_score"] == pytest.approx(SCORES[-1], rel=1e-3)
    assert score(LONG_TEXT, max_tokens_per_doc=2) == score("Berlin lies")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "input: Field required"),
        ({"input": []}, "empty list"),
        ({"input": ["a", 1]}, "input"),
        ({"input": ["a"] * 2049}, "limit is 2048"),
        ({"input": [[101, 10**6, 102]]}, "token id in text 0"),
        ({"input": [[999]]}, "not in the server's --tiktoken-file"),
        ({"input": "a", "dimensions": 385}, "from 1 to 384"),
        ({"input": "a", "encoding_format": "int8"}, "encoding_format"),
        ({"input": "a", "prompt_name": "query"}, "no prompt called 'query'"),
        ({"input": "a", "normalize": False}, "normalize is not supported"),
    ],
)
def test_bad_requests(embedder, body, words):
    status, _, message = refusal(embedder, "/v1/embeddings", body)
    assert (status, words in message) == (400, True), message


def test_a_route_that_the_model_cannot_serve_says_so(embedder, reranker, server):
    chat = {"messages": [{"role": "user", "content": "Hi"}]}
    for running, path, body, words in [
        (embedder, "/v1/chat/completions", chat, "an embedder, and cannot generate text. Use /v1/embeddings"),
        (embedder, "/rerank", {"query": "a", "documents": ["b"]}, "cannot rerank"),
        (reranker, "/v1/embeddings", {"input": "a"}, "a reranker, and cannot embed. Use /v1/rerank"),
        (server, "/v1/embeddings", {"input": "a"}, "a language model, and cannot embed"),
    ]:
        status, code, message = refusal(running, path, body)
        assert (status, code, words in message) == (400, "unsupported_task", True), message
    assert embedder.call("/rerank", {}, headers={"Authorization": "Bearer wrong"}).status == 401


def test_a_long_response_comes_whole(embedder):
    vectors = embed(embedder, ["a", ""] * 40)
    assert np.allclose(vectors, np.tile(VECTORS[[5, 1]], (40, 1)), atol=1e-5)


@pytest.mark.parametrize(
    ("plan", "kind", "fields", "is_refused"),
    [
        (EMBED, EmbeddingRequest, {"input": ["\u4e2d" * 700] * 2048}, True),
        (EMBED, EmbeddingRequest, {"input": ["a" * 2048] * 2048}, False),
        (EMBED, EmbeddingRequest, {"input": ["a" * 5000] * 2048, "truncate_prompt_tokens": 512}, False),
        (plan_rerank, RerankRequest, {"query": "a" * 2048, "documents": ["b"] * 2048}, True),
        (plan_rerank, RerankRequest, {"query": "a", "documents": ["b" * 5000] * 2048, "max_tokens_per_doc": 9}, False),
    ],
)
def test_texts_are_measured_before_they_are_tokenized(plan, kind, fields, is_refused):
    pooling = {"width": 8, "encoder": True, "lowercase": False, "prompts": {}, "default_prompt": None}
    service = mock.MagicMock(context=8192, model=mock.Mock(info={"max_model_len": 8192, "pooling": pooling}))
    service.optional_tokenizer.frame = [], []
    service.optional_tokenizer.encode_texts.side_effect = InterruptedError("tokenizing")
    with pytest.raises((ApiError, InterruptedError), match="limit of 4 MiB" if is_refused else "tokenizing"):
        plan(service, kind(**fields))


def test_a_client_that_leaves_stops_its_texts(embedder):
    before = embedder.metric("prompt_tokens_total")
    connection = embedder.send("/v1/embeddings", {"input": [[101, *[2000] * 200, 102]] * 2048})  # minutes of work
    wait_until(lambda: embedder.metric("num_requests_waiting") > 0)
    assert np.allclose(embed(embedder, "a"), VECTORS[5], atol=1e-5)
    connection.close()
    wait_until(lambda: embedder.metric("num_requests_waiting") + embedder.metric("num_requests_running") == 0)
    assert embedder.metric("prompt_tokens_total") == before + 3
