"""The common real case: a plain card, with a quantised DeepSeek's experts in RAM, serving several clients."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import anywarp
from support.mixture_gguf import write_mixture_gguf
from support.mixture_models import MIXTURE_MODELS
from support.server import Server
from support.stand_ins import Machine


def test_eight_clients_get_the_tokens_of_the_cpu_from_a_hygon_card_without_graphs_or_blas(tmp_path):
    small = MIXTURE_MODELS["deepseek_v3"]
    model = dataclasses.replace(small, settings=small.settings | {"num_hidden_layers": 2})
    path = write_mixture_gguf(model, tmp_path / "m.gguf", type_of=lambda name: "Q4_1" if "exps" in name else "Q8_0")
    machine = Machine(tmp_path)
    machine.install("hygon")
    machine.set(ANYWARP_DISABLE="graphs,blas")
    prompts = [model.tokens()[start : start + 3 + 4 * start] for start in range(8)]
    flags = ["--device=hygon", "--experts=cpu", "--max-num-seqs=8", "--max-num-batched-tokens=16"]
    with Server(path, *flags, env=machine.env) as server, ThreadPoolExecutor(8) as clients:

        def ask(prompt):
            body = {"prompt": prompt, "max_tokens": 4, "temperature": 0, "ignore_eos": True, "return_token_ids": True}
            return server.call("/v1/completions", body).json["choices"][0]["token_ids"]

        answers = list(clients.map(ask, prompts))
        assert "Routed experts" in server.log
    assert machine.events("refused") == machine.events("replayed") == machine.events("multiplied") == []

    with anywarp.LLM(path, "cpu") as cpu:
        rows = np.concatenate([cpu.logits(p + a[:-1])[-4:] for p, a in zip(prompts, answers, strict=True)])
    shortfalls = rows.max(axis=1) - rows[range(32), np.concatenate(answers)]
    assert np.mean(shortfalls == 0) > 0.8  # the others are near-ties, or follow a flipped route
    assert shortfalls.max() < 0.5 * rows.std()
