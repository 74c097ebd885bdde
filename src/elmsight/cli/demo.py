"""The `demo` command."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import elmsight as es
from elmsight.cli import options
from elmsight.cli.output import print_message, show_progress


def run_demo(device: options.Device = "cpu") -> None:
    """Train and test on rendered solids, and write an annotated scene; nothing is downloaded."""
    print_message("Rendering solids on a turntable and training. A first run compiles kernels too.")
    import numpy as np

    from elmsight.io.images.filenames import parse_washington
    from elmsight.pictures.synthetic import write_turntable

    model = es.ObjectRecognizer(random_state=0, device=device)
    with TemporaryDirectory() as directory, show_progress():
        write_turntable(directory, n_categories=6, n_instances=3, n_views=12)
        images, labels, groups = es.read_folder(directory)
        # In the Washington layout, video 2 is the one at 45 degrees.
        is_test = np.array([(parse_washington(image.name) or "")[2] == 2 for image in images])
        start = perf_counter()
        model.fit(images[~is_test], labels[~is_test], groups[~is_test])
        fit_seconds = perf_counter() - start
        frames = [image.read() for image in images[is_test]]
        accuracy = model.score(frames, labels[is_test])
    start = perf_counter()
    for frame in frames:
        model.identify(frame)
    frame_milliseconds = 1000 * (perf_counter() - start) / len(frames)
    print(f"The data is synthetic: {', '.join(model.classes_)}, in color and depth.")
    print(f"Trained on {sum(~is_test)} frames from 30 and 60 degrees in {fit_seconds:.1f} s.")
    print(f"Accuracy on {len(frames)} frames from 45 degrees: {accuracy:.1%}")
    print(f"One frame takes {frame_milliseconds:.1f} ms.")
    _locate_in_color(device)


def _locate_in_color(device: str) -> None:
    """Teach a dense detector from boxes in rendered scenes, and search a new scene."""
    import numpy as np
    from PIL import Image

    from elmsight.evaluation.drawing import annotate_detections, write_annotated_image
    from elmsight.io.images.frame_files import FrameFiles
    from elmsight.pictures.solids import get_category_name
    from elmsight.pictures.synthetic import render_scene

    scenes, annotation_lists = [], []
    for category in range(3):
        for step in range(6):
            scene = render_scene([(category, 0.04 * (step % 3 - 1), 0, 60 * step)], width=320)
            scenes.append(es.Frame(scene.rgb))
            box = es.find_objects(scene)[0].box
            annotation_lists.append([es.Annotation(get_category_name(category), box)])
    start = perf_counter()
    with show_progress():
        model = es.ObjectRecognizer(random_state=0, device=device).fit(scenes, annotation_lists)
    print(f"Trained a detector on {len(scenes)} color scenes in {perf_counter() - start:.1f} s.")
    solids = [(0, -0.2, 0.05, 25), (1, 0.01, -0.08, 100), (2, 0.2, 0.08, 200)]
    with TemporaryDirectory() as directory:
        file = FrameFiles(str(Path(directory, "elmsight-demo.png")))
        Image.fromarray(np.asarray(render_scene(solids).rgb)).save(file.path)
        sightings = model.locate(file)
        path = write_annotated_image(Path(), file, annotate_detections(sightings))
    labels = ", ".join(sorted(str(sighting.label) for sighting in sightings))
    print(f"Found in a new scene, without depth: {labels}. Wrote {path}.")
