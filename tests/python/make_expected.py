"""Writes expected/: what transformers gives for the models and texts of the tests.

Needs PyTorch, transformers 5, sentencepiece and tiktoken, which the tests do not:
  python tests/python/make_expected.py [dense] [mixtures] [families] [texts] [tokenizers]
"""

import base64
import dataclasses
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import sentencepiece
import tiktoken
import tokenizers
import torch
import transformers
from transformers.convert_slow_tokenizer import TikTokenConverter, bytes_to_unicode

from support import texts, trained
from support.family_models import FAMILY_MODELS
from support.mixture_models import MIXTURE_MODELS, median_error
from support.random_models import RANDOM_MODELS
from support.tokenizer_models import PIECES, TEXTS

HALVES = ("float16", "bfloat16")
QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Explain in a few sentences why the sky is blue.",
]
SLICE_TEXT = (
    "The harbour wakes before the town does. By five the first boats are past the light, and the gulls follow them "
    "out. Maria counts 37 crates of ice, writes the number in a blue book, and puts the kettle on. Her brother, who "
    "studied physics, likes to say that the tide is only the moon pulling on a very large bath. She likes to say "
    "that he has never had to scrub it.\n\ndef high_tide(hour):\n    return (hour + 12.42) % 24\n\nWhat time should "
    "the boats come home, and why?"
)


def load(folder, dtype="float32"):
    options = {"dtype": getattr(torch, dtype), "experts_implementation": "eager"}  # the default refuses odd widths
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


def load_tokenizer(folder):
    # AutoTokenizer would rebuild it from its class's defaults, and lose SmolLM2's rule for digits.
    return transformers.PreTrainedTokenizerFast.from_pretrained(folder)


def logits_of(model, tokens):
    return model(torch.tensor([tokens])).logits[0].float().numpy()


def distance(actual, reference):
    return float(np.linalg.norm(actual - reference) / np.linalg.norm(reference))


def peaks(folder, tokens):
    """The largest magnitudes in the residual stream and at the input of down_proj."""
    model, residual, mlp = load(folder), [], []
    for layer in model.model.layers:
        layer.register_forward_hook(lambda _, __, output: residual.append(float(output.abs().max())))
        layer.mlp.down_proj.register_forward_pre_hook(lambda _, inputs: mlp.append(float(inputs[0].abs().max())))
    logits_of(model, tokens)
    return max(residual), min(mlp)


def measure(folder, tokens, columns=slice(None)):
    """Float32 logits, and the errors of transformers' own 16-bit runs. One that overflows gets bfloat16's."""
    reference = logits_of(load(folder), tokens)[:, columns]
    errors = {dtype: distance(logits_of(load(folder, dtype), tokens)[:, columns], reference) for dtype in HALVES}
    if not np.isfinite(errors["float16"]):
        errors["float16"] = errors["bfloat16"]
    return reference, errors


def check_rotary_settings_matter(model, reference, folder):
    """An engine that overlooked any one rotary setting must miss the float32 bound by far."""
    scaling = model.scaling or {}
    wrong = [{"theta": model.theta * 2}]
    if scaling:
        wrong += [{"scaling": None}, {"scaling": scaling | {"factor": scaling["factor"] * 2}}]
    for key in scaling.keys() & {"attention_factor", "mscale", "mscale_all_dim", "beta_fast", "beta_slow", "truncate"}:
        wrong.append({"scaling": {k: v for k, v in scaling.items() if k != key}})
    for change in wrong:
        logits = logits_of(load(dataclasses.replace(model, **change).write(folder)), model.tokens())
        assert distance(logits, reference) > 0.02, (model.name, change)


def greedy_answer(source, prompt):
    """The float32 answer, with the runners-up at each step and the RMS error of a logit in each dtype."""
    model = load(source)
    tokens = model.generate(torch.tensor([prompt]), max_new_tokens=48, do_sample=False)[0].tolist()
    answer = slice(len(prompt) - 1, -1)
    logits = logits_of(model, tokens)[answer]
    rms = float(np.sqrt(np.mean(logits**2)))
    errors = {dtype: distance(logits_of(load(source, dtype), tokens)[answer], logits) for dtype in HALVES}
    best = np.argsort(-logits)[:, :4]
    return {
        "prompt_ids": prompt,
        "token_ids": tokens[len(prompt) :],
        "gaps": [
            {int(i): round(float(row.max() - row[i]), 4) for i in ids[1:]}
            for row, ids in zip(logits, best, strict=True)
        ],
        "rms_error": {dtype: error * rms for dtype, error in (errors | {"float32": 1e-3}).items()},
    }


def save(name, entries):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in entries.items())
    (trained.EXPECTED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


def write_logits(source, scratch):
    logits, errors = {}, {}
    for name, model in RANDOM_MODELS.items():
        folder = model.write(scratch / name)
        logits[name], errors[name] = measure(folder, model.tokens())
        check_rotary_settings_matter(model, logits[name], scratch / f"{name}-wrong")
        if model.magnify:
            assert min(peaks(folder, model.tokens())) > 2 * 65504

    tokenizer = load_tokenizer(source)

    def chat_ids(text):
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True).input_ids

    text_ids = chat_ids(SLICE_TEXT)
    tokens = np.searchsorted(trained.slice_rows(text_ids), text_ids).tolist()
    folder = trained.write_slice(source, scratch / "slice", text_ids)
    assert len(tokens) > 128
    assert peaks(folder, tokens)[0] > 9000
    logits["slice"], errors["slice"] = measure(folder, tokens, trained.SLICE_COLUMNS)

    np.savez(trained.EXPECTED / "logits.npz", **logits)
    save("errors", errors)
    answers = {question: greedy_answer(source, chat_ids(question)) for question in QUESTIONS}
    save("trained", {"slice_text_ids": text_ids, "answers": answers})


def write_median_logits(kind, models, scratch):
    logits, errors = {}, {}
    for name, model in models.items():
        folder = model.write(scratch / name)
        logits[name] = logits_of(load(folder), model.tokens())
        errors[name] = {d: median_error(logits_of(load(folder, d), model.tokens()), logits[name]) for d in HALVES}
    np.savez(trained.EXPECTED / f"{kind}_logits.npz", **logits)
    save(f"{kind}_errors", errors)


def write_texts(source, scratch):
    folders = {
        "trained": source,
        "byte-level": texts.write_tokenizer(scratch / "byte-level", "byte-level", chat_template=texts.RICH_TEMPLATE),
        "sentencepiece": texts.write_tokenizer(scratch / "sentencepiece", "sentencepiece"),
    }
    results = {}
    for kind, folder in folders.items():
        tokenizer = load_tokenizer(folder)
        results[f"{kind} ids"] = [tokenizer(text).input_ids for text in texts.CORPUS]
        results[f"{kind} decoded"] = [tokenizer.decode(ids) for ids in results[f"{kind} ids"]]
        for name, (messages, variables) in texts.CHATS.items():
            apply = functools.partial(tokenizer.apply_chat_template, messages, add_generation_prompt=True, **variables)
            results[f"{kind} {name}"] = {"text": apply(tokenize=False), "ids": apply().input_ids}
    save("texts", results)


def write_tokenizer_models():
    corpus, ids = [*TEXTS, *SLICE_TEXT.splitlines()], {}
    for kind, trims in (("pieces", False), ("trimming", True)):
        path = trained.EXPECTED / f"{kind}.model"
        rules = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": trims}
        with path.open("wb") as file:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(corpus[2:]),
                model_writer=file,
                model_type="bpe",
                vocab_size=PIECES,
                minloglevel=2,
                **rules,
            )
        ids[kind] = sentencepiece.SentencePieceProcessor(str(path)).encode(TEXTS)

    learner = tokenizers.ByteLevelBPETokenizer()
    learner.train_from_iterator(corpus, vocab_size=PIECES, min_frequency=1, show_progress=False)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    ranks = {bytes(map(byte_of.get, token)): rank for token, rank in learner.get_vocab().items()}
    lines = (f"{base64.b64encode(token).decode()} {ranks[token]}\n" for token in sorted(ranks, key=ranks.get))
    (trained.EXPECTED / "ranks.model").write_text("".join(lines))
    pattern = TikTokenConverter().pattern  # GLM-4 cuts words as Llama 3 does
    encoding = tiktoken.Encoding("toy", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    save("tokenizer_models", ids | {"ranks": [encoding.encode(text) for text in TEXTS]})


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    with torch.no_grad(), tempfile.TemporaryDirectory() as scratch:
        parts = {
            "dense": lambda: write_logits(trained.download(), Path(scratch)),
            "mixtures": lambda: write_median_logits("mixture", MIXTURE_MODELS, Path(scratch)),
            "families": lambda: write_median_logits("family", FAMILY_MODELS, Path(scratch)),
            "texts": lambda: write_texts(trained.download(), Path(scratch)),
            "tokenizers": write_tokenizer_models,
        }
        for name in sys.argv[1:] or parts:
            parts[name]()
