"""From the commands' dataclasses to tyro's subcommands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, field, fields, make_dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Union

import tyro

from spanbert_fast.io.errors import InputError
from spanbert_fast.io.settings import flag, types_in, values_of

Given = dict[str, Any]
"""The flags that a command line has, by the names of their fields."""
_ONE_AT_A_TIME = ("question",)  # Such a flag takes one value, and may be repeated.
_PATHS = ("model", "models", "tokenizer", "out")
_OTHER_SPELLINGS = {"unlabelled": ["--unlabeled"], "unlabelled_epochs": ["--unlabeled-epochs"]}


class Command(NamedTuple):
    summary: str
    flags: tuple[type, ...]
    """Dataclasses. The first one's docstring heads the help."""
    run: Callable[[Given], None]


class Group(NamedTuple):
    summary: str
    commands: Mapping[str, "Command | Group"]


def parse(program: Group, arguments: Sequence[str]) -> tuple[Command, Given]:
    parsed = tyro.cli(
        _subcommands(program, arguments), prog="spanbert-fast", description=program.summary, args=arguments,
        config=(tyro.conf.DisallowNone,),
    )  # fmt: skip
    given = {name: value for name, value in values_of(parsed).items() if value not in (None, [])}
    for name, value in given.items():
        if isinstance(value, list) and name not in _ONE_AT_A_TIME:  # The lists of a repeated flag are joined.
            given[name] = list(chain.from_iterable(value))
    for kind in parsed.COMMAND.flags:  # tyro takes a list that may be repeated for one that may be left out.
        for setting in fields(kind):
            if setting.default is MISSING and setting.name not in given:
                raise InputError(f"{flag(setting.name)} is required.")
    return parsed.COMMAND, given


def _subcommands(group: Group, arguments: Sequence[str]) -> Any:
    """Only the commands that the `arguments` name get their flags, which keeps the start quick."""
    choices = []
    for name, command in group.commands.items():
        if name not in arguments[:1]:
            kind, description = make_dataclass(name, []), command.summary
        elif isinstance(command, Group):
            kind, description = _subcommands(command, arguments[1:]), command.summary
        else:
            kind, description = _flags_of(command), str(command.flags[0].__doc__)
        choices.append(Annotated[kind, tyro.conf.subcommand(name, description=description)])
    return Union[tuple(choices)]  # noqa: UP007


def _flags_of(command: Command) -> type:
    """A flag that may be left out defaults to None here, so that what was given can be told from what was not."""
    joined = make_dataclass("Joined", [], bases=command.flags, kw_only=True, frozen=True)
    left_out = getattr(joined, "LEFT_OUT", ())
    namespace = {"COMMAND": command, "__post_init__": lambda _: None}
    shown = [_flag_of(setting) for setting in fields(joined) if setting.name not in left_out]
    shown += [(name, Annotated[None, tyro.conf.Suppress], None) for name in left_out]
    return make_dataclass("Flags", shown, bases=(joined,), namespace=namespace, kw_only=True, frozen=True)


def _flag_of(setting: Field[Any]) -> tuple[str, Any, Any]:
    annotation: Any = setting.type
    kinds = types_in(annotation)
    is_path = setting.name in _PATHS or Path in kinds
    metavar = "PATH" if is_path else None
    if setting.name in _ONE_AT_A_TIME:
        annotation, metavar = tyro.conf.UseAppendAction[list[str]], "TEXT"
    elif Sequence in kinds:
        item: Any = str if is_path else float if float in kinds else int
        annotation, metavar = tyro.conf.UseAppendAction[list[list[item]]], "PATH..." if is_path else "NUMBER..."
    elif is_path:
        annotation = str
    if setting.default is MISSING:
        return setting.name, Annotated[annotation, tyro.conf.arg(metavar=metavar)], field()
    hint = "" if setting.default is None else f"(default: {setting.default})"
    shown = tyro.conf.arg(metavar=metavar, help_behavior_hint=hint, aliases=_OTHER_SPELLINGS.get(setting.name))
    if Sequence in kinds:
        return setting.name, Annotated[annotation, shown], field(default_factory=list)
    return setting.name, Annotated[annotation | None, shown], None
