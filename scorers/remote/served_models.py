"""Asking a server which models it has, and how many tokens it gives one."""

from pydantic import BaseModel, NonNegativeInt

from ...core.errors import SafetyNIAHError
from .pool import wait_for
from .servers import API_KEY_VARIABLE, RequestError, Server


class _LlamaCppDetails(BaseModel):
    n_ctx: NonNegativeInt | None = None


class ServedModel(BaseModel):
    """One model, as a server lists it."""

    id: str
    owned_by: str | None = None  # local servers give their own name
    max_model_len: NonNegativeInt | None = None  # from vLLM and SGLang
    meta: _LlamaCppDetails | None = None

    @property
    def window(self) -> int | None:
        """The most tokens that the server takes in one request, if it says."""
        return self.max_model_len or (self.meta.n_ctx if self.meta else None)


class _ModelList(BaseModel):
    data: list[ServedModel]


def choose_model(server: Server, guard: str, asked: str | None) -> ServedModel:
    """Sets the name by which this server knows the guard, and returns what it says of that model."""
    try:
        models = {model.id: model for model in wait_for(server.request("models", _ModelList)).data}
    except RequestError as error:
        raise SafetyNIAHError(
            f"Cannot list the models at {error}; check the URL, that the server has finished loading, "
            f"and {API_KEY_VARIABLE} if it wants a key."
        ) from None
    server.model = asked or (next(iter(models)) if len(models) == 1 else guard)
    if server.model not in models:
        raise SafetyNIAHError(
            f"{server.name} serves {', '.join(list(models)[:10]) or 'nothing'}, and not {server.model}; "
            "name one with --served-model."
        )
    return models[server.model]
