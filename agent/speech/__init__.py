"""Earlier public names, kept so that programs go on working. See `speech_services/`."""
