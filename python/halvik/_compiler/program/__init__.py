"""Builds a function of tensors, in the few forms that the stock compiler handles on every target.

A dimension is a formula of the inputs' dimensions (`dims`), and an element is a formula of its
indices (`scalar`, `tensor`). What is known of either is folded at once. The rest becomes one kernel
for each tensor that has to be in memory (`kernel`), behind checks that run on the host (`scope`).
"""
