"""Holds watchpost's requests, and the stand-ins' replies, to the types of each provider's own SDK."""

import collections.abc
import json
import sys
import types
import typing
from typing import Any

import anthropic.types
import ollama
import ollama._types
import openai.types.chat
import pydantic
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from google.genai import types as genai
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming


def fits(value: Any, hint: Any) -> bool:
    """Pydantic would let an unknown key through, and would not look inside an iterable."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if typing_extensions.is_typeddict(hint):
        fields = typing_extensions.get_type_hints(hint)
        marked = typing_extensions.get_type_hints(hint, include_extras=True).items()
        required = {name for name, each in marked if typing.get_origin(each) is typing_extensions.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(fits(each, fields[name]) for name, each in value.items())
        )
    return isinstance(value, origin or hint)


def load(model: type[pydantic.BaseModel], value: Any) -> None:
    model.model_validate_json(json.dumps(value), extra="forbid")


def check(api: str, request: Any, reply: Any) -> None:
    if api == "gemini":
        assert request.keys() == {"contents", "generationConfig"}
        load(genai.Content, request["contents"][0])
        load(genai.GenerationConfig, request["generationConfig"])
        load(genai.GenerateContentResponse, reply)
    elif api == "anthropic":
        assert fits(request, MessageCreateParamsNonStreaming)
        load(anthropic.types.Message, reply)
    elif api == "openai":
        assert fits(request, CompletionCreateParamsNonStreaming)
        load(openai.types.chat.ChatCompletion, reply)
    else:
        # The client wraps each image, and unwraps it as it sends.
        for message in request["messages"]:
            message["images"] = [{"value": image} for image in message["images"]]
        load(ollama._types.ChatRequest, request)
        load(ollama.ChatResponse, reply)


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        exchanges = json.load(file)
    for exchange in exchanges:
        check(**exchange)
    print(len(exchanges), "exchanges fit")
