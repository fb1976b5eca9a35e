"""Tests that `test_driver.py` runs in a process that has the stand-in."""
