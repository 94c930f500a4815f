"""For the tests of the parsers."""

from anywarp.text.events import Arguments, CallStart, Content, Reasoning


def gather(events):
    calls = []
    for event in events:
        if isinstance(event, CallStart):
            calls.append((event.name, ""))
        elif isinstance(event, Arguments):
            calls[-1] = (calls[-1][0], calls[-1][1] + event.text)
    reasoning, content = ("".join(e.text for e in events if isinstance(e, kind)) for kind in (Reasoning, Content))
    return reasoning, content, calls


def cut(text, rng):
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.randint(0, len(text))))
    return [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
