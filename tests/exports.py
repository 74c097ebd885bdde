"""Write small data sets in the layouts of annotation tools."""

import json

from PIL import Image

from elmsight.core.annotation import Annotation

SIZE = WIDTH, HEIGHT = 200, 100
CUP, TIN = Annotation("cup", (20, 10, 60, 50)), Annotation("tin", (100, 40, 200, 100))
YOLO_CUP, YOLO_TIN = "0 0.2 0.3 0.2 0.4\n", "1 0.75 0.7 0.5 0.6\n"


def write_files(root, contents):
    """Write each path's text or bytes, or for None a gray image of `SIZE`. Return `root`."""
    for name, content in contents.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", SIZE, "gray").save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def format_object(label, box, extra=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    edges = "".join(f"<{tag}>{edge}</{tag}>" for tag, edge in tags)
    return f"<object><name>{label}</name>{extra}<bndbox>{edges}</bndbox></object>"


def format_voc(*objects, filename="stale.jpg", size=SIZE, database="Unknown"):
    """Format a Pascal VOC file. Each of `objects` is an `Annotation` or XML."""
    elements = [
        item
        if isinstance(item, str)
        else format_object(item.label, item.box, f"<difficult>{item.ignore:d}</difficult>")
        for item in objects
    ]
    return (
        f"<annotation>\n<folder>old</folder><filename>{filename}</filename>"
        f"<path>C:\\old\\{filename}</path><source><database>{database}</database></source>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height><depth>3</depth></size>\n"
        + "\n".join(elements)
        + "</annotation>\n"
    )


def format_coco(annotations_by_name, **overrides):
    """Format a COCO file with Roboflow's unused category 0. `overrides` apply to each box."""
    category_ids, images, entries = {"objects": 0, "cup": 1, "tin": 2}, [], []
    for image_id, (name, annotations) in enumerate(annotations_by_name.items()):
        images.append({"id": image_id, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for annotation in annotations:
            left, top, right, bottom = annotation.box
            entry = {
                "id": len(entries),
                "image_id": image_id,
                "category_id": category_ids[annotation.label],
                "bbox": [left, top, right - left, bottom - top],
                "iscrowd": int(annotation.ignore),
            }
            entries.append(entry | overrides)
    categories = [
        {"id": index, "name": name, "supercategory": "objects" if index else "none"}
        for name, index in category_ids.items()
    ]
    return json.dumps({"categories": categories, "images": images, "annotations": entries})
