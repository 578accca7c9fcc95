"""The Model that users hold, and the functions that make one."""
