"""Frames to froth features. `analyzer.FrothAnalyzer` measures, and `worker` runs it on a camera.

A number here that cites no source was set by trial: those of the measurement on the clips and
drawings of benchmarks/vision/accuracy.py. Its comment says what it trades off.
"""
