"""Finds and corrects what a model wrote wrongly in a response that its server calls a success."""
