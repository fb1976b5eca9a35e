"""The program, the C library and the manual, end to end."""
