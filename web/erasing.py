"""Erases a conversation from every place that holds a part of it."""

from .context import Context


async def delete(context: Context, session: str) -> None:
    await context.store.conversations.delete(session)
    async with context.recordings.erasing(session):
        await context.store.records.delete(session)


async def forget(context: Context, session: str) -> None:
    """Its calls stay, with their times and costs."""
    async with context.recordings.erasing(session):
        await context.store.records.forget(session)
    await context.store.conversations.delete(session)
