"""How near a model stays to its reference when a prompt's start comes from the cache."""

import numpy as np

_GREEDY = {"temperature": 0, "ignore_eos": True}


def errors_after_reuse(llm, tokens, reference, shared=64, further=(1, 2, 3, 16, 26)):
    """One for each prompt that goes so many tokens past the `shared` ones.

    Asking for logits reuses nothing, so this compares the likeliest tokens.
    """
    llm.generate(tokens[: shared + 11], max_tokens=3, **_GREEDY)
    errors = []
    for length in (shared + more for more in further):
        reply = llm.generate(tokens[:length], max_tokens=1, logprobs=20, **_GREEDY)
        assert reply.cached_tokens == shared
        top, logits = reply.logprobs[0].top, reference[length - 1]
        errors.append(np.std(np.array([*top.values()]) - logits[[*top]]) / np.std(logits))
    return errors
