"""Every subclass of asyncua's internals, and every use of its private names.

tests/app/opcua/test_overrides.py fails when the library changes the code that these lean on.

An override that is here for speed says roughly what it costs to do without. Those figures compare
the server's CPU time with and without it, on the load of benchmarks/opcua.py with 7,000 tags.
A stall is the longest time for which the event loop, and so every tag, had to wait.
"""
