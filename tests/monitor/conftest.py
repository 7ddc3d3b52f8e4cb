from tests.support.streams import reference, rng

__all__ = ["reference", "rng"]
