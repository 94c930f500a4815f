"""What the requests of all protocols have in common: how their JSON objects are read."""

import functools
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, Field, model_validator


class _StopAtFirstError:
    """Or a long list of wrong items takes minutes to refuse. pydantic's own FailFast cannot be part of a union."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | ({"fail_fast": True} if hasattr(pydantic, "FailFast") else {})  # from 2.8 on


T = TypeVar("T")
Items = Annotated[list[T], _StopAtFirstError()]
Schema = dict[str, Any]
Values = dict[str, tuple[object, ...]]
ToolName = Annotated[str, Field(pattern=r"^[\w.:/-]{1,128}$")]
BY_TYPE = Field(discriminator="type")  # for a union


class KnownFields(BaseModel):
    """A null is taken as left out, and 100.0 as 100. A field that is not known is ignored, and listed in `ignored`."""

    model_config = ConfigDict(extra="forbid", strict=True)
    without_effect: ClassVar[frozenset[str]] = frozenset()
    # The values of a field that ask for nothing. Any other is refused, unless the field is also declared.
    neutral: ClassVar[Values] = {}

    unknown_fields: list[str] = Field(default=[], exclude=True)

    @classmethod
    @functools.cache
    def _known_names(cls) -> frozenset[str]:
        names = set(cls.neutral)
        for name, field in cls.model_fields.items():
            names |= set(getattr(field.validation_alias, "choices", [field.alias or name]))
        return frozenset(names - {"unknown_fields"})

    @classmethod
    def _respell(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Turns other servers' spellings into ours."""
        return given

    @model_validator(mode="before")
    @classmethod
    def _drop_what_asks_for_nothing(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        asked = {
            name: int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
            for name, value in cls._respell(given).items()
            if value is not None and name not in cls.without_effect and value not in cls.neutral.get(name, ())
        }
        if cls.model_config["extra"] == "allow":
            return asked
        known = cls._known_names()
        unknown = [name.encode(errors="replace").decode() for name in asked if name not in known]
        return {name: value for name, value in asked.items() if name in known} | {"unknown_fields": unknown}

    @property
    def ignored(self) -> list[str]:
        inner = (f"{name}.{each}" for name, value in self if isinstance(value, KnownFields) for each in value.ignored)
        return [*self.unknown_fields, *inner]


class OpenFields(KnownFields):
    """Clients send messages back with all that they got, and templates may read fields of their own."""

    model_config = ConfigDict(extra="allow")
