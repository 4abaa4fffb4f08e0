"""Encoder-decoder networks. Shapes: B examples, R hypotheses (a multiple of B), S source length, N unpadded tokens."""
