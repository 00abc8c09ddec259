"""Holds a conversation in a LiveKit room. Its public interface is the `nevermute` command."""

__all__: list[str] = []
