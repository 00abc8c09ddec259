"""Checks and prepares the files of a project's face: a photo or a 3D avatar."""

from .prepare import FaceFiles as FaceFiles
from .prepare import face_files as face_files
