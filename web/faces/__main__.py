"""Prints why the face of the project that is named cannot be used, if so. `doctor` runs it."""

import sys

from agent.config import load_config

from . import face_files

sys.stdout.write(face_files(load_config().project(sys.argv[1])).problem or "")
