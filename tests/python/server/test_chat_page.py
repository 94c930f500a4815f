"""The chat page in headless Chromium, against a real server whose model repeats the last message."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from support.server import MODEL, Server, wait_until
from support.vision_models import VISION_MODELS, picture
from support.vision_models import file_of as picture_file

KEY = "open-sesame"
CHAT = "**/v1/chat/completions"
TEAM_HOST = "chat.test"  # Chromium maps it to the test's server, and treats it as insecure, unlike 127.0.0.1
HOSTILE = '<script>window.ran=1</script><img src=x onerror="window.ran=1"> [a](javascript:window.ran=1)'

# What users have in their browsers. Never change it: add the next version beside it.
VERSION_1 = """{"version":1,"title":"Stored","updated":1700000000000,"messages":[{"role":"user","content":"你好"},
{"role":"assistant","content":"**Hi**","reasoning":"Hm","ending":"length","tokens":7,"tokensPerSecond":12.5}]}"""

# Stands in for the network, so that a test decides when each byte of an answer arrives.
HELD_STREAM = """() => {
    const realFetch = fetch;
    window.fetch = async (path, options) => !path.endsWith("completions") ? realFetch(path, options) :
        new Response(new ReadableStream({ start(stream) { window.stream = stream; } }));
    window.feed = (text) => new TextEncoder().encode(text).forEach((byte) => stream.enqueue(Uint8Array.of(byte)));
}"""


@pytest.fixture(scope="module")
def server(echo_model):
    with Server(echo_model, key=KEY) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        flags = [f"--host-resolver-rules=MAP {TEAM_HOST} 127.0.0.1, MAP * ~NOTFOUND", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=chromium, args=[*flags, "--disable-gpu"])


class Tab:
    def __init__(self, page):
        self.page = page
        self.draft = page.get_by_label("Message", exact=True)
        self.questions = page.locator(".bubble")
        self.answers = page.locator(".prose")
        self.ending = page.locator(".ending").last
        self.titles = page.locator("#conversations .title")
        self.notices = page.locator("#notices")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def sent_by(self, action):
        with self.page.expect_request(CHAT) as request:
            action()
        expect(self.page.locator("#stop")).to_be_hidden()
        return request.value.post_data_json

    def start(self, text):
        self.draft.fill(text)
        self.draft.press("Control+Enter")

    def ask(self, text):
        return self.sent_by(lambda: self.start(text))

    def start_held(self, text):
        self.page.evaluate(HELD_STREAM)
        self.start(text)

    def feed(self, event=None, **delta):
        event = event or {"choices": [{"delta": delta}]}
        self.page.evaluate("text => feed(text)", f"data: {json.dumps(event, ensure_ascii=False)}\n\n")

    def choose(self, button, *files):
        with self.page.expect_file_chooser() as chooser:
            self.button(button).click()
        chooser.value.set_files(list(files))

    def exported(self):
        with self.page.expect_download() as download:
            self.page.locator("#export").click()
        return json.loads(Path(download.value.path()).read_text())


@pytest.fixture(scope="module")
def desktop(browser):
    """Shared, because a new context takes Chromium about a second."""
    return browser.new_context(viewport={"width": 800, "height": 600}, reduced_motion="reduce")


@pytest.fixture
def visit(server, desktop):
    """Opens the page with some entries in storage. It must raise nothing, and ask no other origin for anything."""
    origin, pages, requests, problems = f"http://{TEAM_HOST}:{server.port}", [], [], []

    def open_tab(stored=(), path="/", context=desktop):
        page = context.new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        if not pages:
            entries = {f"anywarp.{name}": value for name, value in {"setting.key": KEY, **dict(stored)}.items()}
            page.add_init_script(
                f"""if (location.host && !sessionStorage.seeded) {{
                    localStorage.clear();
                    Object.assign(localStorage, {json.dumps(entries)});
                    sessionStorage.seeded = 1;
                }}"""
            )
        pages.append(page)
        page.goto(origin + path)
        return Tab(page)

    yield open_tab
    for page in pages:
        page.close()
    assert [url for url in requests if not url.removeprefix("blob:").startswith(f"{origin}/")] == []
    assert problems == []


def said(request):
    return [message["content"] for message in request["messages"]]


def test_only_the_pages_files_are_served_without_a_key(server):
    no_key = {"Authorization": ""}
    for path, kind in [("/", "text/html"), ("/static/main.js", "text/javascript"), ("/static/theme.css", "text/css")]:
        response = server.call(path, headers=no_key)
        assert response.status == 200
        assert response.getheader("content-type").startswith(kind)
        assert response.getheader("x-content-type-options") == "nosniff"
        assert re.match("default-src 'none'.*frame-ancestors 'none'", response.getheader("content-security-policy"))
    for name in ("missing.js", "../app.py", "..%2Fapp.py", "%2E%2E", "%00"):
        assert server.call(f"/static/{name}", headers=no_key).status == 404
    assert server.call("/markdown", {"text": "a"}, headers=no_key).status == 401


def test_an_answer_shows_markdown_reasoning_and_speed_and_runs_nothing(visit):
    tab = visit()
    code = "if a < b:\n    print('你好')"
    tab.ask(f"<think>{HOSTILE}</think># Title\n```python\n{code}\n```\n|a|\n|-:|\n|1|\n\n![p](http://a.test/p.png)")
    expect(tab.answers.locator("h1")).to_have_text("Title")
    expect(tab.answers.locator(".code .keyword")).to_have_css("color", "rgb(143, 55, 176)")
    expect(tab.answers.locator("td")).to_have_css("text-align", "right")
    expect(tab.answers.get_by_role("link")).to_have_attribute("href", "http://a.test/p.png")
    expect(tab.page.locator(".speed")).to_have_text(re.compile(r"^[\d.]+ tokens/s · \d{3} tokens$"))
    expect(tab.ending).to_be_hidden()

    thoughts = tab.page.locator(".reasoning .plain")
    expect(thoughts).to_be_hidden()
    tab.page.get_by_text("Reasoning", exact=True).click()
    expect(thoughts).to_be_visible()
    expect(thoughts).to_have_text(HOSTILE)

    assert tab.page.evaluate("navigator.clipboard") is None
    tab.button("Copy code").click()
    expect(tab.page.locator("#announcer")).to_have_text("Copied")
    tab.draft.press("Control+V")
    expect(tab.draft).to_have_value(code)

    assert "<think>" not in said(tab.ask(HOSTILE))[1]
    expect(tab.answers.last.locator("p:not(.plain)")).to_have_text(HOSTILE)
    expect(tab.questions.last).to_have_text(HOSTILE)
    expect(tab.page.locator("#messages :is(script, img), #conversations :is(script, img)")).to_have_count(0)
    assert tab.page.evaluate("window.ran") is None


def test_formulas_are_typeset_also_in_stored_answers_and_whole_while_they_stream(visit):
    answer = json.dumps(r"$$\begin{aligned}\|u\| &= \frac{1}{3}\end{aligned}$$ and 7*8*9 for $2 or $3")
    tab = visit({"conversation.old": VERSION_1.replace('"**Hi**"', answer)})
    tab.titles.click()
    numerator, denominator = (tab.answers.locator("mfrac mn").nth(i).bounding_box() for i in range(2))
    assert numerator["y"] < denominator["y"]
    expect(tab.answers.locator("mtd").last).to_have_css("padding-left", "0px")  # from a style of the converter's
    expect(tab.answers).to_contain_text("and 7*8*9 for $2 or $3")

    tab.start_held("more")
    tab.feed(content=r"So \(\{a^*, b^*")
    expect(tab.answers.last.locator(".tex")).to_have_text(r"\(\{a^*, b^*")
    tab.feed(content=r"\}\).")
    expect(tab.answers.last.locator("annotation")).to_have_text(r"\{a^*, b^*\}")


def test_the_key_is_asked_for_and_settings_are_sent_only_when_set(visit):
    tab = visit({"setting.key": ""})
    unlock, settings = tab.page.locator("#unlock"), tab.page.locator("#settings")
    for key, prompt in [("错的", "kept in this browser"), (KEY, "refused that key")]:
        expect(unlock).to_contain_text(prompt)
        unlock.get_by_label("API key").fill(key)
        tab.button("Connect").click()
    expect(tab.page.locator("#model")).to_have_text(MODEL)
    assert set(tab.ask("one")) == {"messages", "stream", "stream_options"}

    tab.button("Settings").click()
    for label, value in {"System prompt": "Be brief", "Temperature": "0", "Max tokens": "3", "Top-p": "7"}.items():
        settings.get_by_label(label).fill(value)
    settings.get_by_label("Thinking").select_option("off")
    tab.button("Done").click()
    expect(settings).to_be_visible()
    settings.get_by_label("Top-p").fill("")
    tab.button("Done").click()
    tab.page.reload()
    request = tab.ask("abcdef")
    assert said(request) == ["Be brief", "one", "one", "abcdef"]
    assert (request["temperature"], request["chat_template_kwargs"]) == (0, {"enable_thinking": False})
    assert "top_p" not in request
    expect(tab.answers.last).to_have_text("abc")
    expect(tab.ending).to_contain_text("Cut off")


def test_edit_regenerate_and_several_conversations(visit):
    tab = visit()
    tab.ask("one")
    tab.ask("two")
    assert said(tab.sent_by(tab.button("Regenerate").click)) == ["one", "one", "two"]
    tab.button("Edit").first.click()
    tab.page.get_by_label("Edited message").fill("three")
    assert said(tab.sent_by(tab.button("Save and send").click)) == ["three"]
    expect(tab.answers).to_have_text(["three"])

    tab.button("New chat").click()
    assert said(tab.ask("four")) == ["four"]
    tab.button("three").click()
    tab.draft.fill("unsent")
    tab.page.reload()
    expect(tab.titles).to_have_text(["four", "three"])
    expect(tab.answers).to_have_text(["three"])
    expect(tab.draft).to_have_value("unsent")

    tab.button("Delete three").click()
    expect(tab.answers).to_have_count(0)
    tab.button("Undo").click()
    tab.button("Delete four").click()
    tab.page.reload()
    expect(tab.titles).to_have_text(["three"])


def test_stop_keeps_the_text_and_frees_the_server(visit, server):
    tab = visit()
    tab.page.route(
        CHAT, lambda route: route.continue_(post_data=route.request.post_data_json | {"ignore_eos": True}), times=1
    )
    # From inside the page, so that a fast model cannot finish first.
    tab.page.evaluate("""() => new MutationObserver((_, observer) => {
        if (!document.querySelector(".prose")?.textContent) return;
        document.getElementById("stop").click();
        observer.disconnect();
    }).observe(document.body, { subtree: true, childList: true })""")
    tab.ask("again and again")
    expect(tab.ending).to_have_text("Stopped.")
    expect(tab.answers).to_contain_text(["a"])
    wait_until(lambda: server.metric("num_requests_running") == 0)
    tab.ask("next")
    expect(tab.answers.last).to_have_text("next")


def test_streaming_follows_until_the_user_scrolls_and_asks_for_little_markdown(visit):
    tab = visit()
    held = []
    tab.page.route("**/markdown", lambda route: held.append(route))
    tab.start_held("question")
    tab.feed(reasoning_content="想一想")
    expect(tab.page.locator("summary")).to_have_text("Thinking…")
    for word in ("**你", "好**", " and"):
        tab.feed(content=word)
    expect(tab.answers).to_have_text("**你好** and")
    wait_until(lambda: tab.page.title() and held)  # Playwright delivers routes only during a call
    assert len(held) == 1
    tab.page.unroute("**/markdown")  # which lets the held request through
    expect(tab.answers.locator("strong")).to_have_text("你好")

    paragraphs = tab.answers.locator("p")
    tab.feed(content="\n\nline" * 40)
    expect(paragraphs.nth(40)).to_be_in_viewport()
    paragraphs.first.evaluate("first => first.scrollIntoView()")
    expect(tab.button("Go to the latest message")).to_be_visible()
    tab.feed(content="\n\nlast")
    expect(paragraphs.last).to_have_text("last")
    expect(paragraphs.first).to_be_in_viewport()
    tab.button("Go to the latest message").click()
    expect(paragraphs.last).to_be_in_viewport()

    tab.page.reload()
    expect(tab.ending).to_contain_text("Unfinished")
    expect(tab.answers).to_contain_text(["last"])


def test_failures_lose_no_text(visit):
    tab = visit()
    tab.page.route("**/markdown", lambda route: route.fulfill(status=502, body="Bad gateway"))
    tab.page.route(CHAT, lambda route: route.abort(), times=1)
    tab.ask("*one*")
    expect(tab.ending).to_contain_text("cannot be reached")
    assert said(tab.ask("two")) == ["*one*\n\ntwo"]
    expect(tab.answers.last).to_have_text("*one* two")

    tab.page.route(CHAT, lambda route: route.fulfill(status=429, json={"error": {"message": "<b>Full"}}), times=1)
    tab.sent_by(tab.button("Regenerate").click)
    expect(tab.notices).to_contain_text("<b>Full")
    expect(tab.answers.last).to_have_text("*one* two")

    tab.start_held("three")
    tab.feed(content="half")
    tab.feed({"error": {"message": "The device failed."}})
    expect(tab.ending).to_have_text("The device failed.")
    tab.start("four")
    tab.feed(content="part")
    tab.page.evaluate("stream.close()")
    expect(tab.ending).to_contain_text("connection broke")
    expect(tab.questions).to_have_text(["*one*", "two", "three", "four"])
    expect(tab.answers).to_have_text(["", "*one* two", "half", "part"])


def test_enter_does_not_send_while_an_input_method_composes(visit):
    tab = visit()
    devtools = tab.page.context.new_cdp_session(tab.page)
    tab.draft.focus()
    devtools.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    devtools.send("Input.insertText", {"text": "你好"})
    tab.draft.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})  # as Safari does
    tab.draft.press("Shift+Enter")
    tab.page.keyboard.insert_text("世界")
    assert said(tab.sent_by(lambda: tab.draft.press("Enter"))) == ["你好\n世界"]
    expect(tab.draft).to_have_value("")


def test_a_phone_behind_a_proxys_prefix(visit, server, browser):
    def proxy(route):
        assert "/team/" in route.request.url
        route.fulfill(response=route.fetch(url=f"{server.url}/{route.request.url.split('/team/')[1]}", headers=key))

    key = {"Authorization": f"Bearer {KEY}"}
    phone = browser.new_context(viewport={"width": 360, "height": 640}, has_touch=True, reduced_motion="reduce")
    phone.route("**/*", proxy)
    tab = visit(path="/team/", context=phone)
    tab.draft.fill(f"{'x' * 150}\n```\n{'code ' * 40}\n```\n{'|cell' * 12}\n{'|-' * 12}")
    tab.draft.press("Enter")
    expect(tab.questions).to_have_count(0)
    tab.sent_by(tab.button("Send").tap)
    expect(tab.answers.locator("table")).to_be_visible()
    for part in ("html", "main", "#scroller"):
        assert tab.page.locator(part).evaluate("part => part.scrollWidth") <= 360
    expect(tab.titles).to_be_hidden()
    tab.button("Conversations").tap()
    tab.button("New chat").tap()
    expect(tab.titles).to_be_hidden()
    tab.button("Settings").tap()
    expect(tab.button("Done")).to_be_in_viewport(ratio=1)


def test_stored_conversations_open_and_unreadable_ones_are_left_alone(visit):
    unreadable = [VERSION_1[:-9], VERSION_1.replace('"version":1', '"version":99'), VERSION_1.replace('"Hm"', "[]")]
    stored = {f"conversation.{i}": text for i, text in enumerate([VERSION_1[:-1] + ',"later":5}', *unreadable])}
    tab = visit(stored)
    expect(tab.notices).to_contain_text("damaged")
    expect(tab.titles).to_have_text(["Stored"])
    tab.titles.click()
    expect(tab.answers.locator("strong")).to_have_text("Hi")
    expect(tab.page.locator(".speed")).to_have_text("12.5 tokens/s · 7 tokens")
    assert said(tab.ask("more")) == ["你好", "**Hi**", "more"]
    exported = tab.exported()
    assert sorted(exported["unreadable"]) == sorted(unreadable)
    assert exported["conversations"][0]["later"] == 5
    assert KEY not in json.dumps(exported)


def test_what_the_previous_release_stored_opens_whole(visit):
    stored = json.loads((Path(__file__).parents[1] / "previous_release/local_storage.json").read_bytes())
    tab = visit({name.removeprefix("anywarp."): value for name, value in stored.items()})
    tab.titles.click()
    expect(tab.answers.locator("strong, code")).to_have_text(["你好", "second"])
    expect(tab.page.locator(".reasoning .plain").first).to_have_text("Hm")
    assert tab.exported()["conversations"] == [json.loads(v) for name, v in stored.items() if ".conversation." in name]


def test_full_storage_is_reported_and_saving_resumes(visit):
    tab = visit({"conversation.old": VERSION_1.replace("Hm", "m" * 2000)})
    tab.page.evaluate("""() => {
        for (let size = 1 << 22; size; size >>= 1) try { localStorage[size] = "x".repeat(size); } catch {}
    }""")
    tab.ask("precious")
    expect(tab.notices).to_contain_text("Not saved")
    assert said(tab.exported()["conversations"][0]) == ["precious", "precious"]
    tab.button("Delete Stored").click()
    expect(tab.notices).not_to_contain_text("Not saved")
    tab.page.reload()
    expect(tab.answers).to_have_text(["precious"])


def test_two_tabs_share_conversations_and_a_clash_keeps_both(visit):
    first, second = visit(), visit()
    first.ask("shared")
    second.button("shared").click()
    expect(second.answers.locator("p:not(.plain)")).to_have_text(["shared"])
    rendered = second.answers.element_handle()
    first.start_held("from the first")
    expect(second.questions).to_have_count(2)
    assert rendered.evaluate("answer => answer.isConnected")
    second.ask("from the second")
    first.page.wait_for_function("() => Object.values(localStorage).some(text => text.includes('from the second'))")
    first.feed(content="late")
    first.page.evaluate("stream.close()")
    expect(first.notices).to_contain_text("Both versions")
    expect(second.titles).to_have_text(["shared", "shared (copy)"])
    expect(second.answers.last).to_contain_text("from the second")
    second.button("shared (copy)").click()
    expect(second.answers).to_have_text(["shared", "late"])


def file_of(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def picture_of(name, data, kind="png"):
    return {"name": name, "mimeType": f"image/{kind}", "buffer": data}


def test_a_text_model_takes_no_picture(visit):
    tab = visit()
    expect(tab.page.locator("#model")).to_have_text(MODEL)
    tab.choose("Attach files", picture_of("cat.png", picture_file(picture(8, 8))))
    expect(tab.notices).to_contain_text("“cat.png” was left out: this model reads only text.")


def test_pictures_reach_the_model_and_stay_with_their_message(desktop, tmp_path):
    def sent_pictures(request):
        urls = [part["image_url"]["url"] for part in request["messages"][0]["content"] if "image_url" in part]
        return [base64.b64decode(url.partition(",")[2]) for url in urls]

    turned = Image.Exif()
    turned[0x0112] = 6
    small, photo = picture_file(picture(40, 24)), picture_file(picture(2000, 500), "JPEG", exif=turned, quality=95)
    with Server(VISION_MODELS["qwen3_vl"].write(tmp_path), key=KEY) as sees, desktop.new_page() as page:
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        settings = {"anywarp.setting.key": KEY, "anywarp.setting.max_tokens": "4"}
        page.add_init_script(f"Object.assign(localStorage, {json.dumps(settings)})")
        page.goto(f"http://{TEAM_HOST}:{sees.port}/")
        tab = Tab(page)
        files = picture_of("small.png", small), picture_of("photo.jpg", photo, "jpeg"), picture_of("bad.png", b"?")
        tab.choose("Attach files", *files, file_of("note.txt", b"note"))
        expect(tab.notices).to_contain_text("“bad.png” cannot be shown")
        page.reload()
        expect(page.locator("#attached .chip span")).to_have_text(["small.png", "photo.jpg", "note.txt"])
        first, second = sent_pictures(request := tab.ask("Why?"))
        assert (first, Image.open(io.BytesIO(second)).size) == (small, (400, 1600))
        assert said(request)[0][2] == {"type": "text", "text": "note.txt\n```\nnote\n```\n\nWhy?"}

        page.reload()
        expect(page.get_by_role("img", name="small.png")).to_have_js_property("naturalWidth", 40)
        (stored,) = tab.exported()["conversations"]
        assert (stored["version"], stored["messages"][1].get("error")) == (1, None)
        assert stored["messages"][1]["ending"] in ("stop", "length")
        tab.button("Edit").click()
        tab.button("Remove photo.jpg").click()
        assert sent_pictures(tab.sent_by(tab.button("Save and send").click)) == [small]
    assert problems == []


def test_attached_files_reach_the_model_and_stay_with_their_message(visit):
    tab = visit()
    chips, name = tab.page.locator("#attached .chip span"), "<b>记.md"
    tab.choose(
        "Attach files",
        file_of(name, "\ufeff```\r\n你好\r\n".encode()),
        file_of("wide.txt", "é".encode("utf-16")),
        file_of("spare.txt", b"spare"),
        file_of("photo.png", b"\x89PNG\0"),
        file_of("latin.txt", "éléments".encode("latin-1")),
        file_of("huge.txt", b"a" * 2**20),
    )
    expect(tab.notices).to_contain_text(re.compile(r"photo.png” is not a text.*latin.txt” is not.*huge.txt.*1 MiB"))
    tab.button("Remove spare.txt").click()
    tab.page.reload()
    expect(chips).to_have_text([name, "wide.txt"])
    assert said(tab.ask("Why?")) == [f"{name}\n````\n```\n你好\n````\n\nwide.txt\n```\né\n```\n\nWhy?"]
    expect(chips).to_have_count(0)

    tab.page.reload()
    expect(tab.questions).to_have_text(["Why?"])
    tab.page.locator(".attachment summary").last.click()
    expect(tab.page.locator(".attachment pre").last).to_be_visible()
    tab.button("Edit").click()
    tab.button(f"Remove {name}").click()
    assert said(tab.sent_by(tab.button("Save and send").click)) == ["wide.txt\n```\né\n```\n\nWhy?"]

    tab.button("New chat").click()
    dropped = "() => { const data = new DataTransfer(); data.items.add(new File(['x'], 'alone.c')); return data; }"
    tab.page.dispatch_event("main", "drop", {"dataTransfer": tab.page.evaluate_handle(dropped)})
    assert said(tab.sent_by(tab.button("Send").click)) == ["alone.c\n```\nx\n```"]
    expect(tab.titles).to_have_text(["alone.c", "Why?"])


def test_an_export_imports_whole_and_replaces_nothing(visit):
    with_file = VERSION_1.replace('"Stored"', '"Other","later":5').replace(
        '好"', '好","files":[{"name":"a","text":"b"}]'
    )
    tab = visit({"conversation.0": VERSION_1, "conversation.1": with_file, "conversation.2": VERSION_1[:-9]})
    exported = tab.exported()
    tab.button("Delete Other").click()
    tab.choose("Import", file_of("all.json", json.dumps(exported, indent=1).encode("utf-8-sig")))
    expect(tab.notices).to_contain_text(
        "imported: 1. Already here: 1. Left out, as damaged or from a newer anywarp: 1."
    )
    for junk in (b"\xff", b"null", b'{"conversations": "text"}'):
        tab.choose("Import", file_of(f"{len(junk)}.json", junk))
        expect(tab.notices).to_contain_text(f"“{len(junk)}.json” is not an export")
    tab.page.reload()
    expect(tab.titles).to_have_count(2)
    after = tab.exported()
    assert sorted(after["conversations"], key=str) == sorted(exported["conversations"], key=str)
    assert after["unreadable"] == [VERSION_1[:-9]]


def test_a_chinese_browser_gets_chinese(visit, browser):
    context = browser.new_context(locale="zh-CN", reduced_motion="reduce")
    tab = visit({"conversation.old": VERSION_1.replace("Stored", "Settings {title}")}, context=context)
    expect(tab.page.locator("html")).to_have_attribute("lang", "zh-CN")
    expect(tab.page.get_by_label("消息", exact=True)).to_have_attribute("placeholder", "输入消息")
    tab.button("Settings {title}").click()  # the user's own text stays
    expect(tab.answers.locator("strong")).to_have_text("Hi")
    expect(tab.ending).to_contain_text("已截断")
    expect(tab.button("删除 Settings {title}")).to_be_attached()
    tab.choose("添加文件", file_of("记事本.txt", "简体中文".encode("gbk")))
    assert said(tab.sent_by(tab.button("发送").click))[-1] == "记事本.txt\n```\n简体中文\n```"
