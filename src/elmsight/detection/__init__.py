"""Detection of tabletop objects and faces, and selection of one region among the detections."""
