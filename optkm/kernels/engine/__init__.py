"""How kernel values are computed.

`tracing` turns a kernel's formula into a short program, `packing` lays the points out, and `tiles` runs the program
on them. `sources` wraps that, and the two slower ways to a kernel value, in one interface; `cache` remembers rows.
"""
