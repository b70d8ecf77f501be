"""Adapters for other libraries. Each library is imported only when its adapter is used."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skhetfa.interop._skfolio import SkfolioCovariance

__all__ = ["SkfolioCovariance"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from skhetfa.interop import _skfolio

    return getattr(_skfolio, name)
