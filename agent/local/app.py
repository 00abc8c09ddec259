"""The host's web application. Every refusal has the shape of an OpenAI error."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from agent.local.errors import RequestError
from agent.local.guard import Guard, error_response
from agent.local.routes import router
from agent.local.shelf import Shelf


def create_app(shelf: Shelf) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.shelf = shelf
    app.include_router(router)
    app.add_middleware(Guard)

    @app.exception_handler(RequestError)
    async def refused(_: Request, error: RequestError) -> Response:
        return error_response(str(error), error.status, error.code)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(f"{first['loc'][-1]}: {first['msg']}", 400, "invalid_request")

    @app.exception_handler(HTTPException)
    async def unroutable(_: Request, error: HTTPException) -> Response:
        return error_response(error.detail, error.status_code, "invalid_request")

    return app
