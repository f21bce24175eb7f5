"""The blocks that prompts and messages are made of."""

from typing import Annotated, Literal

from pydantic import Field

from acp_session.protocol.base import Json, Wire


class TextBlock(Wire):
    """Text."""

    type: Literal["text"] = "text"
    text: str


class ImageBlock(Wire):
    """An image, with `data` in base64."""

    type: Literal["image"] = "image"
    data: str
    mime_type: str


class AudioBlock(Wire):
    """Sound, with `data` in base64."""

    type: Literal["audio"] = "audio"
    data: str
    mime_type: str


class ResourceLink(Wire):
    """A resource for the agent to read itself."""

    type: Literal["resource_link"] = "resource_link"
    uri: str
    name: str


class ResourceBlock(Wire):
    """A resource with its contents: `uri`, and `text` or `blob`."""

    type: Literal["resource"] = "resource"
    resource: Json


ContentBlock = Annotated[
    TextBlock | ImageBlock | AudioBlock | ResourceLink | ResourceBlock, Field(discriminator="type")
]
"""Any block of a prompt or a message."""
