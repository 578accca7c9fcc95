"""The Model that users hold, and the functions that make one."""

__all__: list[str] = []
