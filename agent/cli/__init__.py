"""The `nevermute` command, which is also `python -m agent`."""

from importlib.metadata import version
from typing import Annotated

import typer

from ..client.process_exit import exit_before_teardown
from ..launcher.startup import command
from . import converse, database, doctor, drill, evaluate, knowledge, loadtest, phone, serve, staff

app = typer.Typer(
    help="A real-time digital human that does not go mute when its model does.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, including keys
)
for function in (
    serve.up,
    converse.say,
    converse.talk,
    drill.drill,
    doctor.doctor,
    evaluate.align,
    knowledge.knowledge,
    loadtest.loadtest,
    phone.phone,
    serve.dev,
    serve.start,
    serve.download,
    database.copy_to_postgres,
    database.adopt_data,
    database.restore,
    staff.audit,
):
    app.command()(function)
app.add_typer(staff.tokens, name="token")
app.command("backup")(database.back_up)
app.command("test")(evaluate.run_scenarios)
app.command("local")(serve.host_local_models)
# The web server reads its own options.
_PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(context_settings=_PASS_ON, add_help_option=False)(serve.web)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"nevermute {version('nevermute')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with exit_before_teardown(), command():
        app(prog_name="nevermute")
