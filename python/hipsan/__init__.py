"""The Python side of hipsan. Outside `hipsan run` it does nothing.

`hipsan run` imports it before pytest starts, too early to rewrite its asserts: PYTEST_DONT_REWRITE.
"""
