"""Old public names, kept for compatibility. The code is in `speech_services/`."""
