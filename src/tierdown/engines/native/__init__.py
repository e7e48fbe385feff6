"""The native engine: pydantic-ai's agent loop over four provider APIs. Importing it loads no SDK."""

from tierdown.engines.native.engine import NativeEngine

__all__ = ["NativeEngine"]
