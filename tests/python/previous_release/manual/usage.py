import anywarp

with anywarp.LLM("HuggingFaceTB/SmolLM2-135M-Instruct", device="auto", dtype="auto") as llm:
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    print(llm.chat(messages, max_tokens=64, temperature=0).text)

    for piece in llm.stream(messages, max_tokens=64):
        print(piece.text, end="", flush=True)

    for reply in llm.generate(["Once upon a time", "def fib(n):"], max_tokens=32, stop="\n\n"):
        print(reply.text, reply.finish_reason)
