"""Kernel Tuner's `tune_kernel`, as a T1 file that hone tunes."""
