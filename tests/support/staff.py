"""Runs a command in this process, as for making a staff token."""

from typer.testing import CliRunner

from agent.cli import app


def nevermute(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def token_of(name, *options):
    return bearer(nevermute("token", "create", name, "--project", "1", *options))
