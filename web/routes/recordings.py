"""The routes that serve a call's recording."""

from fastapi import APIRouter

router = APIRouter(tags=["operator"])
