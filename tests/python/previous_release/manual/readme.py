import anywarp

with anywarp.LLM("Qwen/Qwen3-0.6B") as llm:
    print(llm.chat([{"role": "user", "content": "Why is the sky blue?"}], max_tokens=256).text)

x = anywarp.arange(6, dtype="float32").reshape(2, 3)  # on the card, if there is one
print(x @ x.T)
