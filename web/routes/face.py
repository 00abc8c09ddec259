"""The routes for the files of a project's face."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from agent.config import Project

from ..context import NamedProject
from ..faces import FaceFiles, face_files

router = APIRouter()


async def prepared(project: NamedProject) -> FaceFiles:
    return await run_in_threadpool(face_files, project)


PreparedFace = Annotated[FaceFiles, Depends(prepared)]


def face_settings(project: Project, files: FaceFiles) -> dict[str, object]:
    """The page's `FaceSettings`."""
    route = f"/run/{project.id}/face"
    glb = f"{route}.glb" if isinstance(files.glb, Path) else files.glb
    photo = {"picture": f"{route}.webp", "landmarks": f"{route}.json"}
    return {"look": project.face.look, "glb": glb} | ({"photo": photo} if files.picture else {})


@router.get("/run/{project_id}/face.glb")
async def face(files: PreparedFace) -> FileResponse:
    return _file(files.glb, "model/gltf-binary")


@router.get("/run/{project_id}/face.webp")
async def face_picture(files: PreparedFace) -> FileResponse:
    return _file(files.picture, "image/webp")


@router.get("/run/{project_id}/face.json")
async def face_landmarks(files: PreparedFace) -> FileResponse:
    return _file(files.landmarks, "application/json")


def _file(file: Path | str | None, media_type: str) -> FileResponse:
    if not (isinstance(file, Path) and file.is_file()):
        raise HTTPException(404, "the project's face has no such file that can be used")
    # A cached picture might not match newer landmarks.
    headers = {} if file.suffix == ".glb" else {"Cache-Control": "no-cache"}
    return FileResponse(file, media_type=media_type, headers=headers)
