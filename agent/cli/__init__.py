"""The `nevermute` command, which is also `python -m agent`."""

import typer

from ..client.process_exit import exit_before_teardown
from ..launcher.startup import command
from . import align, converse, database, doctor, drill, knowledge, loadtest, scenarios, serve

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
    align.align,
    knowledge.knowledge,
    loadtest.loadtest,
    serve.dev,
    serve.start,
    serve.download,
    database.copy_to_postgres,
):
    app.command()(function)
app.command("test")(scenarios.run_scenarios)
app.command("local")(serve.host_local_models)


def main() -> None:
    with exit_before_teardown(), command():
        app(prog_name="nevermute")
