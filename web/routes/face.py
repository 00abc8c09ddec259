"""The routes for the files of a project's face."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from agent.config import Project

from ..access import bearer_token, key_required
from ..context import NamedProject, Running, count_request
from ..faces import FaceFiles, face_files

router = APIRouter()


async def prepared(project: Project) -> FaceFiles:
    return await run_in_threadpool(face_files, project)


async def _permitted(request: Request, project: NamedProject, context: Running) -> FaceFiles:
    if project.access_key_env and not await context.is_issued(project, bearer_token(request)):
        await count_request(request, context)  # or the key could be guessed here at any speed
        if not context.access.may_visit(request, project):
            raise key_required()
    return await prepared(project)


PermittedFace = Annotated[FaceFiles, Depends(_permitted)]


def face_settings(project: Project, files: FaceFiles) -> dict[str, object]:
    """The page's `FaceSettings`. Anyone can read them."""
    route = f"/run/{project.id}/face"
    glb = f"{route}.glb" if isinstance(files.glb, Path) else remote_avatar(project, files)
    settings: dict[str, object] = {"look": project.face.look, "glb": glb}
    if files.picture:
        settings["photo"] = {"picture": f"{route}.webp", "landmarks": f"{route}.json"}
    if project.access_key_env:
        settings["isLocked"] = True
    return settings


def remote_avatar(project: Project, files: FaceFiles) -> str | None:
    """The URL of an avatar that the server has no copy of. A keyed project keeps it secret."""
    return files.glb if isinstance(files.glb, str) and not project.access_key_env else None


@router.get("/run/{project_id}/face")
async def face_details(
    request: Request, project: NamedProject, context: Running
) -> dict[str, object]:
    """The face's settings. The operator also gets `problem`, which says why a file was refused."""
    files = await prepared(project)
    problem = files.problem if context.access.is_operator(request) else None
    return face_settings(project, files) | {"problem": problem}


@router.get("/run/{project_id}/face.glb")
async def face(project: NamedProject, files: PermittedFace) -> FileResponse:
    return _file(project, files.glb, "model/gltf-binary")


@router.get("/run/{project_id}/face.webp")
async def face_picture(project: NamedProject, files: PermittedFace) -> FileResponse:
    return _file(project, files.picture, "image/webp")


@router.get("/run/{project_id}/face.json")
async def face_landmarks(project: NamedProject, files: PermittedFace) -> FileResponse:
    return _file(project, files.landmarks, "application/json")


def _file(project: Project, file: Path | str | None, media_type: str) -> FileResponse:
    if not (isinstance(file, Path) and file.is_file()):
        raise HTTPException(404, "the project's face has no such file that can be used")
    caching = "private, no-store" if project.access_key_env else "no-cache"
    return FileResponse(file, media_type=media_type, headers={"Cache-Control": caching})
