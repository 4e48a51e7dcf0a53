"""An HTTP service for ELMo vectors. It needs `pip install fastapi uvicorn`.

python examples/serve.py --model mini --port 8000
curl 127.0.0.1:8000/embed --json '{"sentences": [["A", "cat", "."]]}'
"""

import argparse

import uvicorn
from fastapi import FastAPI, HTTPException, Response
from pydantic import BaseModel, TypeAdapter

import flash_elmo

MAX_TOKENS = MAX_SENTENCES = 10_000  # in one request
VECTORS = TypeAdapter(list[list[float]])


class Request(BaseModel):
    sentences: list[list[str]]


def make_app(name: str) -> FastAPI:
    app, model = FastAPI(), flash_elmo.load(name)

    # FastAPI runs a plain `def` in a pool of threads, and the model batches their calls.
    @app.post("/embed")
    def embed(request: Request) -> Response:
        """One vector for each sentence: the mean over its layers and tokens."""
        sentences = request.sentences
        if len(sentences) > MAX_SENTENCES or sum(map(len, sentences)) > MAX_TOKENS:
            raise HTTPException(413, f"Send at most {MAX_TOKENS:,} tokens at a time.")
        if not all(sentences):
            raise HTTPException(422, "A sentence has no tokens.")
        means = [layers.mean(axis=(0, 1)).tolist() for layers in model.embed(sentences)]
        return Response(VECTORS.dump_json(means), media_type="application/json")

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve ELMo vectors on this machine.")
    parser.add_argument("--model", default="mini")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(make_app(args.model), host="127.0.0.1", port=args.port, access_log=False)
