"""What several benchmarks and tests share: footage, plants, baselines and probes."""
