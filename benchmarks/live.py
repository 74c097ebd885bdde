"""The live page in Chromium with the real server, on the 640 x 480 RGB-D frames of `walk`.

A region matches an object at an IoU of 0.5 with its ground truth box. Frames are counted when the
page renders them, each after detection and recognition; a directory source plays at up to 30 frames
per second. Memory is that of the server, on small synthetic frames that are sent to the API.
"""

import sys
import tempfile
import time
from collections import defaultdict
from itertools import cycle, islice, pairwise
from pathlib import Path

import numpy as np
import psutil

import elmsight as es
from benchmarks.measure import format_duration, get_data_path, print_heading, print_row
from benchmarks.tasks import load_boxes
from elmsight.core.annotation import compute_iou
from elmsight.pictures.synthetic import render, render_scene

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from browsers import Page, open_browser
from serving import encode_uploads, serve_model

TRAINING_FRAME_COUNT = 16  # the first half of `walk`
VIEWPORT = {"width": 1200, "height": 760}
TIMED_LABEL = "cereal_box_4"  # fully visible from frame 4 to frame 15
SMALL_FRAME_WIDTH = 160

# Records when each frame is rendered, and when a region first has the expected label.
OBSERVE_SCRIPT = """
    window.renderTimes = [];
    const options = {childList: true, subtree: true};
    new MutationObserver(() => renderTimes.push(performance.now()))
        .observe(document.getElementById("frame-number"), options);
    new MutationObserver(() => {
        const known = [...document.querySelectorAll(".region.known")];
        if (known.some((region) => region.textContent.startsWith(window.expectedLabel)))
            window.recognitionTime ??= performance.now();
    }).observe(document.getElementById("regions"), options);"""
FINISH_SCRIPT = """return (async (name) => {
    const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
    [window.expectedLabel, window.recognitionTime] = [name, null];
    const start = performance.now();
    document.getElementById("finish").click();
    while (recognitionTime === null && performance.now() < start + 60000) await sleep(50);
    const previous = renderTimes.findLast((time) => time <= start);
    const times = [previous, ...renderTimes.filter((time) => time > start)];
    return [(recognitionTime ?? Infinity) - start, times];
})(arguments[0])"""
# The milliseconds from a click until the page has painted its effect.
CLICK_SCRIPT = """return (async (selector, effect) => {
    const start = performance.now();
    document.querySelector(selector).click();
    do await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    while (!document.querySelector(effect));
    return performance.now() - start;
})(...arguments)"""


def open_page(browser, live):
    (page := Page(browser)).open_address(live.address, **VIEWPORT)
    page.find_element(".region")
    page.run_script("document.getElementById('rate').value = 30")
    page.wait_until(lambda: not live.api.get("model").json()["is_preparing"])
    return page


def rewind_source(page):
    """Pause on the first frame."""
    if page.get_texts("#pause") == ["Pause"]:
        page.click_element("#pause")
    page.click_element("#restart")
    page.wait_for_text("#frame-number", "Frame 1 of")


def step_to_frame(page, frame_number):
    page.click_element("#step")
    page.wait_for_text("#frame-number", f"Frame {frame_number} of")


def record_object(page, name, box):
    """Click the center of `box` and start recording. Return False if it has no region."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    script = """const viewport = document.getElementById("viewport");
        const {left, top, width} = viewport.getBoundingClientRect();
        const [x, y] = [...arguments].map((value) => value * width / 640);
        return document.elementFromPoint(left + x, top + y).closest(".region")"""
    page.run_script("scrollTo(0, 0)")
    if not page.run_script(script, x, y):
        return False
    page.drag_pointer((x, y), size=(640, 480))
    if page.get_texts("#teach-form"):
        page.find_element("#name").send_keys(name)
        page.click_element("#record")
    page.wait_for_text("#target", f"recording {name}")
    return True


def teach_by_clicking(browser, model, ground_truth):
    """For each object, step through the first half and click it if untruncated and unselected."""
    first_half, clicks = list(ground_truth.values())[:TRAINING_FRAME_COUNT], 0
    with serve_model(model, "--source", get_data_path("walk")) as live:
        page = open_page(browser, live)
        for name in sorted(set().union(*first_half)):
            rewind_source(page)
            for frame_number, boxes in enumerate(first_half, 1):
                if frame_number > 1:
                    step_to_frame(page, frame_number)
                box = boxes.get(name)
                is_untruncated = box and box[0] > 0 and box[2] < 640
                if is_untruncated and not page.get_texts("#target"):
                    clicks += record_object(page, name, box)
            page.click_element("#finish")
            page.wait_for_text("#message", f"Learned {name}")
        browser.get("about:blank")
    return clicks


def evaluate_second_half(model, ground_truth):
    print_heading(
        "Second half", "Detections", "Correct accepts", "Misclassified", "Rejected", "Label changes"
    )
    for title, locate in (("`locate`", model.locate), ("`Tracker`", es.Tracker(model).update)):
        labels = defaultdict(list)
        for file, boxes in list(ground_truth.items())[TRAINING_FRAME_COUNT:]:
            sightings = locate(file)
            for name, box in boxes.items():
                sighting = max(sightings, key=lambda each: compute_iou(each.box, box).item())
                if compute_iou(sighting.box, box).item() >= 0.5:
                    labels[name].append(sighting.label)
        pairs = [(name, label) for name, sequence in labels.items() for label in sequence]
        correct = sum(label == name for name, label in pairs)
        rejected = sum(label is None for _, label in pairs)
        changes = sum(old != new for sequence in labels.values() for old, new in pairwise(sequence))
        print_row(title, len(pairs), correct, len(pairs) - correct - rejected, rejected, changes)


def write_looped_source(files, directory, count):
    """Write a source of `count` symbolic links that cycle through `files` forward and backward."""
    directory.mkdir()
    for frame_number, file in enumerate(islice(cycle(files + files[-2:0:-1]), count)):
        (directory / f"{frame_number:05}.jpg").symlink_to(file)
        (directory / f"{frame_number:05}_depth.png").symlink_to(
            file.with_name(f"{file.stem}_depth.png")
        )
    return directory


def measure_frame_rate(browser, model, source, seconds):
    with serve_model(model, "--source", source) as live:
        page = open_page(browser, live)
        time.sleep(2)
        page.run_script(OBSERVE_SCRIPT)
        time.sleep(seconds)
        intervals = np.diff(page.run_script("return renderTimes")) / 1000
        browser.get("about:blank")
    print_heading("Playback", "Frames", "Frames per second", "Longest frame interval")
    print_row(
        "walk, forward and backward",
        len(intervals),
        f"{1 / intervals.mean():.1f}",
        format_duration(intervals.max()),
    )


def time_teaching(browser, model, source, box, repeats):
    """Record one object while the source plays, and time the response to Finish."""
    latencies, intervals = [], []
    with serve_model(model, "--source", source) as live:
        live.api.post("forget", json={"label": TIMED_LABEL})
        class_count = len(live.api.get("classes").json())
        page = open_page(browser, live)
        page.run_script(OBSERVE_SCRIPT)
        for _ in range(repeats):
            rewind_source(page)
            record_object(page, TIMED_LABEL, box)
            page.click_element("#pause")
            time.sleep(2)
            latency, times = page.run_script(FINISH_SCRIPT, TIMED_LABEL)
            latencies.append(latency / 1000)
            intervals.extend(np.diff(times) / 1000)
            views = {c["label"]: c["views"] for c in live.api.get("classes").json()}[TIMED_LABEL]
            live.api.post("undo")
        browser.get("about:blank")
    rate = f"{1 / np.mean(intervals):.1f}"
    print_row(
        class_count,
        views,
        format_duration(np.median(latencies)),
        format_duration(max(latencies)),
        rate,
        format_duration(max(intervals)),
    )


def time_gallery(browser, model, class_count=8, class_size=250):
    """Teach rendered views through the API, so that each has an image; time clicks on them."""
    with serve_model(model) as live:
        for kind in range(class_count):
            views = [render(kind, i % 5, 7.3 * i, 30 + i % 30, 48) for i in range(class_size)]
            files = encode_uploads(*(es.Frame(view.rgb) for view in views))
            live.api.post("teach", data={"label": kind}, files=files).raise_for_status()
        (page := Page(browser)).open_address(live.address, **VIEWPORT)
        live.api.get("issues")
        page.click_element(".tile")
        print_heading(f"{class_count * class_size:,} samples", "Click to paint")
        for title, selector, effect in (
            ("Select a sample", ".tile:nth-child(2)", ".tile:nth-child(2)[aria-selected=true]"),
            ("Show a whole class", "[name=more]", f".tile:nth-child({class_size})"),
            ("Select a class", "[name=select-all]", ".tile:last-child[aria-selected=true]"),
            ("Delete it, with the refit", "#delete-selection", "#selection-bar[hidden]"),
        ):
            print_row(
                title, format_duration(page.run_script(CLICK_SCRIPT, selector, effect) / 1000)
            )
        browser.get("about:blank")


def measure_memory(model, count):
    """Objects appear and disappear, so that tracks are continually created and deleted."""
    scenes = [[(step // 20, 0.01 * (step % 20) - 0.1, 0, 9 * step)] for step in range(100)]
    frames = [encode_uploads(render_scene(scene, width=SMALL_FRAME_WIDTH)) for scene in scenes]
    size = f"{SMALL_FRAME_WIDTH} x {SMALL_FRAME_WIDTH * 3 // 4}"
    print_heading(f"Frames of {size}", "Tracks created", "Server memory")
    with serve_model(model) as live:
        server, tracks = psutil.Process(live.process.pid), 0
        for frame_number, files in enumerate(islice(cycle(frames), count), 1):
            regions = live.api.post("track", files=files).json()["regions"]
            tracks = max([tracks, *(region["track_id"] for region in regions)])
            if frame_number == count // 20 or frame_number % (count // 4) == 0:
                print_row(frame_number, tracks, f"{server.memory_info().rss / 1e6:.1f} MB")


def run(seconds=20, repeats=5, frame_count=20_000):
    ground_truth = {path: dict(annotations) for path, annotations in load_boxes("walk").items()}
    files = list(ground_truth)
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        model = directory / "walk.elm"
        with open_browser("chromium") as browser:
            clicks = teach_by_clicking(browser, model, ground_truth)
            fitted = es.load(model)
            objects, views = len(fitted.classes_), fitted.n_stored_.sum()
            print(f"\n{clicks} clicks in the first half added {views} views of {objects} objects.")
            evaluate_second_half(fitted, ground_truth)

            source = write_looped_source(files, directory / "all", 40 * seconds + 99)
            measure_frame_rate(browser, model, source, seconds)
            source = write_looped_source(files[3:15], directory / "subset", 2000)
            box = ground_truth[files[3]][TIMED_LABEL]
            latency = "Finish to first recognition", "Maximum"
            playback = "Frames per second", "Longest frame interval"
            print_heading("Existing classes", "Views", *latency, *playback)
            for model_path in (directory / "new.elm", model):
                time_teaching(browser, model_path, source, box, repeats)
            time_gallery(browser, directory / "gallery.elm")
        measure_memory(model, frame_count)
