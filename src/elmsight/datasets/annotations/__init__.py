"""Bounding box annotations in the Pascal VOC, COCO and YOLO formats."""
