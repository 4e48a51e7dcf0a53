"""An HTTP service for ELMo vectors. It needs `pip install --upgrade fastapi starlette uvicorn`.

    python examples/serve.py --model mini --port 8000
    curl 127.0.0.1:8000/embed --json '{"sentences": [["A", "cat", "."]]}'
    curl 127.0.0.1:8000/embed --json '{"texts": ["A cat, again."]}'
    curl 127.0.0.1:8000/embed --json '{"texts": ["Un chat, encore."], "language": "fr"}'

Several workers share one copy of a model that `flash-elmo pack` wrote:

    export ELMO_MODEL=$PWD/original.int8.h5 ELMO_CACHE_MB=16
    uvicorn serve:app --app-dir examples --workers 4
    gunicorn serve:app --chdir examples --workers 4 --worker-class asgi --preload
"""

import argparse
import os
from typing import Annotated

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

import flash_elmo

MODEL = os.environ.get("ELMO_MODEL", "mini")
CACHE_MB = float(os.environ.get("ELMO_CACHE_MB", 256))  # each worker has a word cache of its own
MAX_BYTES = 1_000_000  # of one request
MAX_TOKENS = 10_000  # in one request. Any character of a raw text may be a token, so each counts
VECTORS = TypeAdapter(list[list[float]])

# Without fail_fast, a list of numbers would have an error for each of them.
Tokens = Annotated[list[str], Field(fail_fast=True)]
Text = Annotated[str, StringConstraints(strip_whitespace=True)]


class Query(BaseModel, extra="forbid"):  # A misspelt field must not be ignored.
    sentences: list[Tokens] | None = Field(None, fail_fast=True)
    texts: list[Text] | None = Field(None, fail_fast=True)
    language: str = Field("en", max_length=40)  # whose rules cut the texts


def checked(query: Query) -> list[Tokens] | list[Text]:
    given = query.sentences if query.texts is None else query.texts
    if given is None or None not in (query.sentences, query.texts):
        raise HTTPException(422, 'Send either "sentences", as lists of tokens, or "texts".')
    if query.texts is None and "language" in query.model_fields_set:
        raise HTTPException(422, '"language" is for "texts". Lists of tokens need none.')
    if not all(given):
        raise HTTPException(422, "A sentence has no tokens.")
    if sum(map(len, given)) > MAX_TOKENS:
        unit = "tokens" if query.texts is None else "characters"
        raise HTTPException(413, f"Send at most {MAX_TOKENS:,} {unit} at a time.")
    return given


async def briefly(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own answer repeats the input, which may be large, or a NaN that JSON lacks."""
    first = error.errors()[0]
    return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)


def make_app(name: str) -> FastAPI:
    model = flash_elmo.load(name, cache_mb=CACHE_MB)
    model.embed(["Ready."], tokenize=True)  # so that no client waits for the tokeniser to load
    app = FastAPI(exception_handlers={RequestValidationError: briefly})
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BYTES)

    # FastAPI runs a plain `def` in a pool of threads, and the model batches their calls.
    @app.post("/embed")
    def embed(query: Query) -> Response:
        """One vector for each sentence or text: the mean over its layers and tokens."""
        given, is_raw = checked(query), query.texts is not None
        try:
            means = model.embed(given, "average", "mean", tokenize=is_raw, language=query.language)
        except ValueError as error:  # as for a language that does not exist
            raise HTTPException(422, str(error)) from None
        return Response(VECTORS.dump_json(means.tolist()), media_type="application/json")

    # An `async def` needs no thread, so this answers even when all of them are busy.
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    return app


if __name__ == "__main__":
    import uvicorn

    parser = argparse.ArgumentParser(description="Serve ELMo vectors on this machine.")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(make_app(args.model), host="127.0.0.1", port=args.port, access_log=False)
else:
    app = make_app(MODEL)
