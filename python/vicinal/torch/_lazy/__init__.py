"""Runs a layer's own Python on tensors that hold no data, and then what it did on the kernels.

The Python runs in every call, so hooks, attributes and side effects work as they always did. Only
the step from the ops that it recorded to kernels is cached. docs/architecture.md has the outline.
"""
