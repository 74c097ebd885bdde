"""Feature extractors, which map frames to vectors: LDELM, LBP and pretrained networks."""
