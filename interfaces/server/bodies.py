"""A request's body, within its limit."""

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import Request

from opsql.errors import ProgrammingError
from opsql.interfaces.server.refusals import TooLargeError

MAX_QUESTION_BYTES = 2**22


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def too_large(most_bytes: int) -> TooLargeError:
    return TooLargeError(f"a request like this may hold at most {most_bytes:,} bytes")


async def read_body(request: Request, most_bytes: int = MAX_QUESTION_BYTES) -> bytes:
    chunks, size = [], 0
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large(most_bytes)
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > most_bytes:
            raise too_large(most_bytes)
    return b"".join(chunks)


async def read_model[Model: BaseModel](request: Request, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(await read_body(request))
    except ValidationError as error:
        first = min(error.errors(), key=lambda found: found["type"] == "missing")
        place = ".".join(map(str, first["loc"])) or "the request"
        raise ProgrammingError(f"{place}: {first['msg']}") from None


SCHEMAS: dict[str, object] = {}
"""Of the bodies that `taking` has described."""


def taking(model: type[BaseModel]) -> dict[str, object]:
    """For the OpenAPI description. FastAPI itself would read a body of any size."""
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    SCHEMAS.update(schema.pop("$defs", {}))
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
