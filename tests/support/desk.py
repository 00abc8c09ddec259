"""The source of a slow tool, which leaves a line in a file each time that it runs."""

DESK = """
import asyncio, pathlib

async def book(seats: int):
    with pathlib.Path("bookings").open("a") as file:
        file.write(f"{seats}\\n")
    await asyncio.sleep(5)
    return f"booked for {seats}"
"""
