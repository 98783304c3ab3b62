"""The HTML report in headless Chromium."""

import contextlib
import re
import shutil

import pytest
from doubles import ScriptedEvents
from playwright.sync_api import expect, sync_playwright
from saved_operators import device, operator, profile, profiled_run
from simulated import Job
from simulated_stacks import SampledJob, Thread, idle_worker, worker
from support import in_threads

import stepwatch as sw
from stepwatch import _core

CHARTS = ["timeline", "calls", "traces", "ranks", "layers", "distributions"]
# Each name, and how it is shown.
AWKWARD = {
    "</script><!--": "</script><!--",
    "<img src=x onerror=alert(1)>": "<img src=x onerror=alert(1)>",
    "<a href='x'>a</a><br>&lt;": "<a href='x'>a</a><br>&lt;",
    '%{x} {{7*7}} $x$ "q"': '%{x} {{7*7}} $x$ "q"',
    "a\nb\x1b[31m\u202e": r"a\nb\x1b[31m\u202e",
    "注意 انتباه 🔥": "注意 انتباه 🔥",
}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-sandbox"])


@pytest.fixture(scope="module")
def show(browser):
    """Open a run's page, which must request nothing and complain of nothing."""

    @contextlib.contextmanager
    def show(folder, width=1200, **options):
        file = folder.with_suffix(".html")
        file.write_text(sw.read_run(folder).to_html(), encoding="utf-8")
        requests, complaints = [], []
        with browser.new_page(viewport={"width": width, "height": 900}, **options) as page:
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: complaints.append(message.text))
            page.on("pageerror", lambda error: complaints.append(error.stack))
            page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
            page.goto(file.as_uri())
            yield page
        assert complaints == []
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]

    return show


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """Two ranks with layers and a device. Step 60 is very long, and rank 1 slows at step 120."""
    folder = tmp_path_factory.mktemp("training") / "runs"
    for rank in (0, 1):
        job, device = Job(folder, rank=rank, world_size=2), ScriptedEvents()
        for _ in range(6):  # its clock stands still while it is idle, which takes a while to show
            with job.recorder.section("setup", device=device):
                job.clock.advance(0.001)
            device.run_all()
            job.recorder.begin_step()
        for step in range(200):
            job.spend("data", 5 if step == 60 else 0.01)
            with job.recorder.section("forward", device=device):
                for layer in range(4):
                    with job.recorder.section("attention", layer=layer):
                        job.clock.advance(0.004 * (layer + 1))
                device.launch(0.03)
            device.run_all()
            late_s = 0.03 if step >= 120 else 0
            waits = {"backward": 0.05 + late_s * rank, "communication": 0.01 + late_s * (1 - rank)}
            job.steps(1, {"tokens": 512}, **waits)
        device.run_all()  # the last step's end
        job.end()
    return folder


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward") / "runs"
    for rank in (0, 1):
        job = Job(folder, rank=rank, world_size=2)
        job.recorder.configure(device="<img src=x>", peak_flops=1e12)
        for step in range(200):
            for place, name in enumerate(AWKWARD):
                with job.recorder.section(name, layer=0):
                    job.clock.advance(0.02 if place == 1 and step >= 150 else 0.01)
                job.recorder.bump(name)
            job.steps(1, {"flops": 1e9})
        job.recorder.save_trace("</option><img src=x>")
        job.end()
    return folder


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """Made-up stacks of two ranks. From step 150, they wait for a worker that decodes."""
    folder = tmp_path_factory.mktemp("sampled") / "runs"
    wait = Thread("train@/job/train.py:9 _get_data@lib/dataloader.py:7", "blocked")
    net = "train@/job/train.py:10 Module._call_impl@lib/module.py:4 Net.forward@/job/net.py:12"
    idle = idle_worker(), idle_worker(1)

    def record(rank):
        job = SampledJob(folder, rank=rank, world_size=2, noise=0.02)
        for wait_s in (0.01, 0.11):
            job.run(
                150,
                ("data", wait_s, wait, idle[0], worker(f"decode_{rank}@/job/data.py:41", 1)),
                ("forward", 0.06, Thread(f"{net} Linear.forward@lib/linear.py:9", "native"), *idle),
                ("forward", 0.03, Thread(net, "waits_for_gil"), *idle),
            )
        job.end()

    # On this thread, Playwright's event loop would make the sections those of a task.
    in_threads(lambda: [record(rank) for rank in (0, 1)])
    return folder


def spot(page, selector, across=0.5, down=0.5):
    target = page.locator(selector).first
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def expect_tooltip(page, text, selector, *where):
    x, y = spot(page, selector, *where)
    # A scroll is heard of a frame later, and hides the tooltip.
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.mouse.move(x, y)
    expect(page.locator("#tooltip")).to_be_visible()
    expect(page.locator("#tooltip")).to_contain_text(text)


def drag(page, selector, start, end):
    page.mouse.move(*spot(page, selector, start))
    page.mouse.down()
    page.mouse.move(*spot(page, selector, end), steps=4)
    page.mouse.up()


def axis_range(page, panel, axis="xaxis"):
    return page.locator(f"#{panel} .chart").evaluate(f"(chart) => chart.layout.{axis}.range")


def test_the_timeline_hovers_zooms_and_keeps_a_spike_in_reach(show, training):
    area = "#timeline .nsewdrag"
    with show(training) as page:
        expect_tooltip(page, "Step 150", area, 150.5 / 200)
        expect(page.locator("#tooltip")).to_contain_text("backward65.0 ms")
        expect_tooltip(page, "slowest, step 605.10 s", "#timeline .point")

        drag(page, area, 0.5, 0.75)
        expect(page.get_by_role("button", name="Reset zoom")).to_be_enabled()
        assert axis_range(page, "timeline") == pytest.approx([99.5, 149.5], abs=1)
        page.get_by_role("button", name="Reset zoom").click()
        assert axis_range(page, "timeline") == [-0.5, 199.5]

        assert axis_range(page, "timeline", "yaxis")[1] < 500  # ms
        page.get_by_label("Scale").select_option(index=1)
        assert 5.1 < axis_range(page, "timeline", "yaxis")[1] < 6  # s

        numbers = page.locator("#timeline .annotation-text").all_text_contents()
        slowdown = page.locator(".finding", has_text="slower since step 120").locator(".number")
        assert slowdown.inner_text() in numbers


def test_the_call_tree_hovers_zooms_folds_and_shows_device_time(show, training):
    forward = "#calls .slice:has-text('forward') path"
    with show(training) as page:
        expect_tooltip(page, "host16.0 sdevice12.0 s", forward)
        page.mouse.click(*spot(page, forward))
        expect(page.locator("#calls .slice")).to_have_count(2)
        chart_width = page.locator("#calls .chart").bounding_box()["width"]
        assert page.locator(forward).bounding_box()["width"] > 0.95 * chart_width

        page.get_by_label("Tree").select_option("step, device time")
        expect(page.locator("#calls .slice", has_text="forward")).to_contain_text("12.0 s")

        attention = page.locator("#calls tr", has_text="attention")
        expect(attention).to_be_visible()
        page.get_by_role("button", name="forward").click()
        expect(attention).to_be_hidden()


def test_the_other_charts_hover_and_saved_steps_zoom(show, training):
    with show(training) as page:
        expect_tooltip(page, "attentionlayer 36.40 s", "#layers .nsewdrag", 0.9)
        expect_tooltip(page, "backwardrank 162.6 ms", "#ranks .nsewdrag", 0.75, 0.1)
        expect_tooltip(page, "forwardrank 030.0 msmedian rank30.0 ms", "#ranks .nsewdrag", 0.2, 0.7)
        expect_tooltip(page, "stepcount400", "#distributions .nsewdrag", 0.5, 0.05)
        page.get_by_label("Trace").select_option("slowdown at 120, rank 1")
        expect_tooltip(page, "backwardtook80.0 ms", "#traces .point:has-text('backward') >> nth=-1")
        whole = axis_range(page, "traces")[1]
        drag(page, "#traces .nsewdrag", 0.25, 0.5)
        expect(page.get_by_role("button", name="Reset zoom")).to_be_enabled()
        assert axis_range(page, "traces") == pytest.approx([whole / 4, whole / 2], rel=0.02)


def test_a_section_has_one_colour_and_times_read_as_in_the_terminal(show, training):
    def paint(selector, kind):
        return page.locator(selector).first.evaluate(f"(node) => getComputedStyle(node).{kind}")

    with show(training) as page:
        colour = paint("#timeline .legend span:has-text('backward') i", "backgroundColor")
        assert paint("#calls tr:has-text('backward') i", "backgroundColor") == colour
        assert paint("#calls .slice:has-text('backward') path", "fill") == colour
        assert paint("#traces .point:has-text('backward') path", "fill") == colour
        assert paint("#traces .point:has-text('forward') path", "fill") != colour

        times = [0, -0.002, 0.9996, 599.9, *(1.237 * 10**power for power in range(-9, 6))]
        shown = page.evaluate("(times) => times.map(formatTime)", times)
        assert shown == [_core.format_time(seconds) for seconds in times]


def test_the_charts_follow_the_colour_scheme(show, training):
    def expect_background(colour):
        for name in CHARTS:
            expect(page.locator(f"#{name}")).to_have_css("background-color", colour)
            expect(page.locator(f"#{name} .main-svg").first).to_have_css("background-color", colour)

    with show(training, color_scheme="dark") as page:
        expect_background("rgb(25, 29, 38)")
        page.emulate_media(color_scheme="light")
        expect_background("rgb(255, 255, 255)")


@pytest.mark.parametrize("job", ["training", "awkward"])
def test_a_narrow_screen_does_not_scroll_sideways(show, request, job):
    with show(request.getfixturevalue(job), width=380) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        for name in CHARTS:
            box = page.locator(f"#{name} .main-svg").first.bounding_box()
            assert 300 < box["width"] <= 380 - box["x"]


def test_names_stay_text_and_nothing_leads_away(show, awkward):
    with show(awkward) as page:
        for name in CHARTS:
            labels = "\n".join(page.locator(f"#{name} :is(text, .legend)").all_text_contents())
            assert [shown for shown in AWKWARD.values() if shown not in labels] == [], name
        for shown in AWKWARD.values():
            expect_tooltip(page, shown, "#timeline .nsewdrag")
            expect(page.locator("#figures")).to_contain_text(shown)
        expect_tooltip(page, "<img src=x onerror=alert(1)>", "#calls .slice >> nth=1")
        expect(page.locator("#verdict code").first).to_have_text("<img src=x onerror=alert(1)>")
        expect(page.locator("#headline")).to_contain_text("<img src=x>")
        expect(page.get_by_label("Trace")).to_contain_text("</option><img src=x>")
        assert page.locator("a, img, form, iframe, link, .modebar-btn").count() == 0
        assert page.locator("script").count() == 3
        policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
        assert policy.startswith("default-src 'none'; script-src 'sha256-")


def test_a_real_run_has_its_sensors_under_the_steps(show, python, runs):
    python("""
        sw.start("runs")
        for _ in range(100):
            with sw.section("forward"):
                time.sleep(0.015)
            sw.step()
    """)
    with show(runs) as page:
        expect(page.locator("#timeline")).to_contain_text("resident memory (MiB)")
        expect_tooltip(page, "resident memory", "#timeline .nsewdrag >> nth=-1")


@pytest.mark.parametrize("steps", [0, 1])
def test_a_run_with_next_to_nothing_draws_only_what_it_has(show, runs, steps):
    Job(runs).steps(steps, forward=0).end()
    with show(runs) as page:
        expect(page.locator("#verdict h2")).to_have_text("No verdict")
        drawn = page.locator("section:has(.main-svg)").evaluate_all("(all) => all.map((s) => s.id)")
        assert drawn == (["timeline", "calls"] if steps else [])


def flames(page):
    """For each graph, each box's width as a share of the graph's."""
    return page.locator("#flame .boxes").evaluate_all("""(graphs) => graphs.map((graph) =>
        Object.fromEntries([...graph.children].map(
          (box) => [box.textContent, box.offsetWidth / graph.offsetWidth])))""")


def flame_box(name):
    return f"#flame .box:has-text('{name}')"


def painted(page, name, variable):
    box = page.locator(flame_box(name)).last
    return box.evaluate(f"(box) => parseFloat(box.style.getPropertyValue('--{variable}'))")


def test_a_slowdown_has_two_flame_graphs_on_one_scale(show, sampled):
    with show(sampled) as page:
        captions = page.locator("#flame figcaption")
        expect(captions.first).to_have_text(re.compile(r"Before, steps 10 to 149 (99|10\d)"))
        expect(captions.last).to_have_text(
            re.compile(r"After, steps 150 to 299 (19|20)\d ms per step, from [56],")
        )
        before, after = flames(page)
        wait, net = "train (train.py:9)", "Net.forward (net.py:12)"
        widths = [before["all"], before[wait], before[net], after["all"], after[wait], after[net]]
        assert widths == pytest.approx([0.5, 0.05, 0.45, 1, 0.55, 0.45], abs=0.02)
        assert painted(page, wait, "grown") == pytest.approx(100 * 10 / 11, abs=3)
        assert painted(page, net, "grown") == 0
        expect_tooltip(page, "train/job/train.py:9per step, before", flame_box(wait))

        frames = page.locator(".finding", has_text="Slowdown.").locator(".frames")
        expect(frames).to_contain_text(re.compile(r"\d%decode_\d data.py:41"))

        page.locator(flame_box(wait)).last.click()
        before, after = flames(page)
        assert list(before) == list(after) == [wait, "_get_data (dataloader.py)"]
        assert (before[wait], after[wait]) == pytest.approx((1 / 11, 1), abs=0.02)
        page.locator(flame_box(wait)).last.click()
        assert "all" in flames(page)[0]


def test_the_flame_graph_narrows_to_a_phase_a_state_a_worker_and_a_rank(show, sampled):
    def choose(**titles):
        for label, title in titles.items():
            page.locator("#flame").get_by_label(label).select_option(title)
        (graph,) = flames(page)
        return pytest.approx(graph, abs=0.02)

    net, linear = "Net.forward (net.py:12)", "Linear.forward (linear.py)"
    with show(sampled) as page:
        to_net = {"all": 1, "train (train.py:10)": 1, net: 1}
        assert choose(Steps="After the warm-up", Phase="forward") == to_net | {linear: 2 / 3}
        assert painted(page, net, "gil-to") == pytest.approx(100 / 3, abs=2)
        assert painted(page, linear, "blocked-to") == 0
        assert page.locator("#flame .own").all_text_contents() == list(to_net)[1:]
        assert choose(State="waiting for the GIL") == to_net

        decodes = choose(State="running", Phase="data", Thread="worker 1", Process="rank 0")
        assert decodes == {"all": 1, "decode_0 (data.py:41)": 1}
        assert choose(Process="rank 1") == {"all": 1, "decode_1 (data.py:41)": 1}
        assert choose(Thread="worker 0") == {}
        expect(page.locator("#flame")).to_contain_text("There are no such samples.")
        both = choose(Thread="all 2 workers", State="running or waiting")
        assert both == {
            "all": 1,
            "decode_1 (data.py:41)": 0.5,
            "Queue.get (queues.py)": 0.5,
            "poll": 0.5,
        }
        assert painted(page, "poll", "blocked-to") == 100


def test_the_flame_graph_keeps_names_as_text_on_a_narrow_dark_screen(show, runs):
    names = ["</script><!--", "<img/src=x/onerror=alert(1)>", "\x1b\u202e注意", "long" * 99]
    shown = [*names[:2], r"\x1b\u202e注意", "long" * 10]
    other = Thread("f@a.py:1", role="other", id=2, name=names[1])
    parts = [(name[:200], 0.02, f"{name}@{name}.py:1", other) for name in names]
    in_threads(lambda: SampledJob(runs).run(30, *parts).end())
    with show(runs, width=380, color_scheme="dark") as page:
        for name in shown:
            for part in (".boxes", "table", "[aria-label=Phase]"):
                expect(page.locator(f"#flame {part}")).to_contain_text(name)
        expect_tooltip(page, names[1], flame_box("onerror"))
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        paint = "(box) => getComputedStyle(box).backgroundImage"
        dark = page.locator("#flame .own").first.evaluate(paint)
        page.emulate_media(color_scheme="light")
        assert page.locator("#flame .own").first.evaluate(paint) != dark


def test_operators_and_kernels_keep_their_names_and_unfold(show, runs):
    operators = [operator(name, 1, 1, kernels=[(name, 1, 1)]) for name in AWKWARD]
    small = [operator(f"small{n}", 1, 0, kernels=[("tiny", 1, 0.001)]) for n in range(9)]
    profiled_run(runs, profile(*operators, *small, device=device(9, 7, idle={"<b>": 2})))
    with show(runs, width=400) as page:
        panel = page.locator("#operators")
        for shown in AWKWARD.values():
            expect(panel.get_by_title(shown, exact=True).first).to_be_visible()
        expect(panel.locator(".legend")).to_contain_text("idle: <b> 22.2%")
        expect(panel.get_by_text("small8").first).to_be_hidden()
        panel.locator("summary").click()
        expect(panel.get_by_text("small8").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
