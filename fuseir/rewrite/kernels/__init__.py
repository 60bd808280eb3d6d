"""Rules that decide where nvFuser cuts a fusion into kernels.

A `segment_set` belongs to the kernel that makes its operand, and no reader of its result joins that kernel. On an
input, or a view of one, it launches nothing. Once a fusion holds one, nvFuser no longer tries it as a single kernel: it
merges producers with consumers, so parts that share only inputs stay apart.
"""
