"""The trained model, from text to text."""

import pytest

import anywarp
from support import trained
from support.devices import CARD, DTYPES, on_card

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


def test_a_conversation_ends_its_turns_and_reuses_its_history(trained_model):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    with anywarp.LLM(trained_model, "cpu", max_model_len=256) as llm:
        first = llm.chat(messages, temperature=0)
        messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "And of Italy?"}]
        second = llm.chat(messages, temperature=0, stop=" is")
    assert (first.text, first.finish_reason, first.cached_tokens) == ("The capital of France is Paris.", "stop", 0)
    assert (second.text, second.finish_reason) == ("The capital of Italy", "stop")
    assert 0 < second.cached_tokens <= len(first.prompt_token_ids + first.token_ids)
