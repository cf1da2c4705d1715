"""How kernel values are computed.

`tracing` turns a kernel's formula into a short program, `packing` lays the points out, and `tiles` runs the program
on them. `sources` wraps that in the one interface that all ways to a kernel value have. Those for `wide` and `sparse`
points are `staged`, `factoring` finds explicit features, `device` runs on a GPU, and `cache` remembers rows.
"""
