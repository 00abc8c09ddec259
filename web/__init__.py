"""The pages and the HTTP API. Its public interface is `python -m web` and the routes."""

__all__: list[str] = []
