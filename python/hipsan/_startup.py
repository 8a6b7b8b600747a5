"""What happens as an interpreter starts under `hipsan run`."""


def activate() -> None:
    """Runs in every Python process, so it imports little, and leaves the rest to `_imports`."""
