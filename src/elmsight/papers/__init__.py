"""The LDELM and MAELM papers' presets, classifiers and experimental protocols."""
