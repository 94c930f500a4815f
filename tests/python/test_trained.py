"""The trained model, from text to text."""

import numpy as np
import pytest

import anywarp
from support import trained
from support.devices import CARD, DTYPES, FULL, on_card

ANSWERS = trained.expected("trained")["answers"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("device", ["cpu", on_card(CARD)])
def test_greedy_tokens_agree_except_at_near_ties(trained_model, device, dtype):
    with anywarp.LLM(trained_model, device, dtype, max_model_len=256) as llm:
        for question, answer in ANSWERS.items():
            prompt, expected = answer["prompt_ids"], answer["token_ids"]
            assert llm.tokenizer.encode_chat([{"role": "user", "content": question}]) == prompt
            step = 0
            while step < len(expected):  # after a near-tie, go on from the reference's choice
                reply = llm.generate(prompt + expected[:step], max_tokens=len(expected) - step, temperature=0)
                for token in reply.token_ids:
                    step += 1
                    if token != expected[step - 1]:
                        gap = answer["gaps"][step - 1].get(str(token), float("inf"))
                        assert gap < 4 * answer["rms_error"][dtype], f"{question} differs at token {step}"
                        break


@pytest.mark.skipif(not FULL, reason="run `make test-full`")
def test_the_simulator_gives_the_first_eight_tokens_of_the_cpu(trained_model):
    prompt = next(iter(ANSWERS.values()))["prompt_ids"]
    greedy = {"temperature": 0, "ignore_eos": True}
    with anywarp.LLM(trained_model, "cpu", "float32", max_model_len=256) as cpu:
        expected = cpu.generate(prompt, max_tokens=8, **greedy).token_ids
        logits = cpu.logits(prompt + expected)[len(prompt) - 1 :]
    near_tie = 4 * next(iter(ANSWERS.values()))["rms_error"]["bfloat16"]
    with anywarp.LLM(trained_model, "sim:gfx928", "bfloat16", max_model_len=256, max_num_seqs=1) as llm:
        step = 0
        while step < 8:  # after a near-tie, go on from the CPU's choice
            for token in llm.generate(prompt + expected[:step], max_tokens=8 - step, **greedy).token_ids:
                step += 1
                if token != expected[step - 1]:
                    assert np.max(logits[step - 1]) - logits[step - 1][token] < near_tie, f"token {step} differs"
                    break


def test_a_conversation_ends_its_turns_and_reuses_its_history(trained_model):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    with anywarp.LLM(trained_model, "cpu", max_model_len=256) as llm:
        first = llm.chat(messages, temperature=0)
        messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "And of Italy?"}]
        second = llm.chat(messages, temperature=0, stop=" is")
    assert (first.text, first.finish_reason, first.cached_tokens) == ("The capital of France is Paris.", "stop", 0)
    assert (second.text, second.finish_reason) == ("The capital of Italy", "stop")
    assert 0 < second.cached_tokens <= len(first.prompt_token_ids + first.token_ids)
