"""Writes expected/sparse_*: what transformers gives for the models of support/sparse_models.py.

Needs PyTorch and transformers 5.17, which the tests do not:
  python tests/python/make_sparse.py

transformers has no draft head for these families. Each is put together from its blocks, as vLLM describes it.
"""

import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

from make_draft_heads import all_draft_logits
from support import draft_heads, trained
from support.mixture_models import median_error
from support.sparse_models import PUBLISHED, SPARSE_MODELS


def load(folder):
    options = {"experts_implementation": "eager", "attn_implementation": "eager", "output_loading_info": True}
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **options)
    derived = (".layer_multipliers", ".ngram_heads_vocab_sizes", ".ngram_heads_offsets")
    assert not report["unexpected_keys"], report
    assert all(key.endswith(derived) for key in report["missing_keys"]), report
    return model


def narrowed(model, dtype):
    """Its weights in that type. Loaded in 16 bits, DeepSeek-V4 keeps its norms in float32, and then does not run."""
    for weight in model.parameters():
        weight.data = weight.data.to(getattr(torch, dtype))
    return model


def logits_of(model, tokens):
    return model(torch.tensor([tokens])).logits[0].float().numpy()


def check_that_the_indexer_matters(model, reference, folder):
    """An engine that saw one more key than the budget must miss the float32 bound by far."""
    key = "indexer_budget" if "indexer_budget" in model.settings else "index_topk"
    step = model.settings.get("indexer_compress_ratio", 1)
    wrong = dataclasses.replace(model, settings=model.settings | {key: model.settings[key] + step})
    assert median_error(logits_of(load(wrong.write(folder)), model.tokens())[-30:], reference[-30:]) > 0.01, model.name


def run_with_last_layer(model, tokens, replacement=None):
    """The last layer's output, and the last hidden state. `replacement` takes the place of that layer's input."""
    layer, outputs = model.model.layers[-1], []
    hooks = [layer.register_forward_hook(lambda _, __, out: outputs.append(out[0] if isinstance(out, tuple) else out))]
    if replacement is not None:
        hooks.append(layer.register_forward_pre_hook(lambda _, inputs: (replacement, *inputs[1:])))
    final = model.model(tokens).last_hidden_state
    for hook in hooks:
        hook.remove()
    return outputs[0], final


def draft_logits(model, main, scratch):
    longer = load(model.longer().write(scratch / f"{model.name}-longer"))
    weights = {name.removesuffix(".weight"): torch.tensor(tensor) for name, tensor in model.with_head()[1].items()}
    hidden, has_streams = main.config.hidden_size, model.family in ("qwen4_exp", "deepseek_v4")

    def norm(x, gain):
        return torch.nn.functional.rms_norm(x, gain.shape, gain, main.config.rms_norm_eps)

    def combined(features, embeddings):
        if model.family == "qwen4_exp":
            streams = norm(features, 1 + weights["mtp.pre_fc_norm_hidden"]).unflatten(-1, (-1, hidden))
            added = norm(embeddings, 1 + weights["mtp.pre_fc_norm_embedding"]) @ weights["mtp.fc_embedding"].T
            return (streams @ weights["mtp.fc_hidden"].T + added[..., None, :]).flatten(-2)
        if model.family == "deepseek_v4":
            added = norm(embeddings, weights["mtp.0.enorm"]) @ weights["mtp.0.e_proj"].T
            return norm(features, weights["mtp.0.hnorm"]) @ weights["mtp.0.h_proj"].T + added[..., None, :]
        at = f"model.layers.{main.config.num_hidden_layers}."
        both = [norm(embeddings, weights[at + "enorm"]), norm(features, weights[at + "hnorm"])]
        return torch.cat(both, -1) @ weights[at + "eh_proj"].T

    def advance(features, ids):
        streams, final = run_with_last_layer(longer, ids, combined(features, main.model.embed_tokens(ids)))
        return streams if has_streams else final, main.lm_head(final)

    streams, final = run_with_last_layer(main, torch.tensor([draft_heads.run_tokens(model)]))
    return all_draft_logits(model, streams if has_streams else final, advance, range(main.config.vocab_size))


@torch.no_grad()
def main(scratch):
    logits, errors = {}, {}
    for name, model in SPARSE_MODELS.items():
        folder = model.write(scratch / name)
        reference = load(folder)
        logits[name] = logits_of(reference, model.tokens())
        errors[name] = {
            dtype: median_error(logits_of(narrowed(load(folder), dtype), model.tokens()), logits[name])
            for dtype in ("float16", "bfloat16")
        }
        check_that_the_indexer_matters(model, logits[name], scratch / f"{name}-wrong")
        if name in PUBLISHED:
            logits[f"{name} drafts"] = draft_logits(model, reference, scratch)
    np.savez(trained.EXPECTED / "sparse_logits.npz", **logits)
    (trained.EXPECTED / "sparse_errors.json").write_text(json.dumps(errors, indent=1) + "\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
