"""Composes an experiment's file, the cluster's and the overrides into one mapping, with Hydra."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sweep.core.errors import InputError
from sweep.planning import overrides, search
from sweep.planning.config_source import CHOSEN, serve
from sweep.planning.hydra_block import NO_EFFECT
from sweep.planning.interpolation import references, refuse_endless


@dataclass(frozen=True)
class Config:
    values: Mapping[str, Any]
    experiment_file: Path | None
    files: Mapping[Path, Mapping[str, Any]]
    overridden: Sequence[str]  # the keys set on the command line
    references: Mapping[str, str]  # for each key whose value is `${KEY}`, that KEY

    def to_yaml(self) -> str:
        return OmegaConf.to_yaml(dict(self.values))

    @contextmanager
    def naming_origins(self) -> Iterator[None]:
        """Puts the file before each InputError raised inside, whose message starts with a key."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.origin(str(error).partition(': ')[0])}: {error}") from error

    def origin(self, key: str) -> str:
        """The file that set the key, or the command line."""
        if any(_within(key, other) or _within(other, key) for other in self.overridden):
            return "command line"
        # An experiment is merged last, whatever the order of reading.
        ranked = sorted(self.files, key=lambda path: path == self.experiment_file)
        holders = [path for path in ranked if _holds(self.files[path], key)]
        return str(holders[-1] if holders else self.experiment_file or "configuration")


def compose(arguments: Sequence[str]) -> Config:
    """`arguments` are overrides, among them `+experiment=NAME` if an experiment is wanted."""
    choices: dict[str, str] = {}
    settings: list[str] = []
    for argument in arguments:
        prefix, key, value = overrides.split(argument)
        if key in search.GROUPS and prefix != "~" and not value.startswith("{"):
            choices[key] = value.strip("'\"")
        else:
            settings.append(argument)
    experiment = choices.pop("experiment", None)
    served = serve(None if experiment is None else search.find("experiment", experiment))
    groups = [f"{group}={_option(group, name)}" for group, name in choices.items()]
    if served.experiment:
        groups.append(f"+experiment={CHOSEN}")
    long_lists: list[list[Any]] = []
    OmegaConf.register_new_resolver(overrides.LONG_LIST, long_lists.__getitem__, replace=True)
    rewritten = [overrides.rewrite(setting, long_lists) for setting in settings]
    keys = [overrides.split(setting)[1] for setting in settings]
    empty = Config({}, served.experiment, served.files, keys, {})
    written, values = _compose([*groups, *rewritten], empty)
    return replace(empty, values=values, references=references(written))


def _option(group: str, name: str) -> str:
    search.find(group, name)
    return f"'{name.removesuffix('.yml').removesuffix('.yaml')}'"


def _compose(arguments: list[str], sources: Config) -> tuple[Any, Any]:
    """The configuration with its `${...}` as written, and with them resolved."""
    # Left in place here; expansion fills it in for each point.
    OmegaConf.register_new_resolver("point", lambda name: f"${{point:{name}}}", replace=True)
    if hydra_keys := [a for a in arguments if a.lstrip("+~").startswith(("hydra.", "hydra/"))]:
        raise InputError(f"{hydra_keys[0].lstrip('+')}: {NO_EFFECT}")
    where = str(sources.experiment_file or "configuration")
    try:
        with warnings.catch_warnings(action="ignore"), hydra.initialize(None, version_base="1.3"):
            config = hydra.compose("config", arguments)
            written = cast(dict[str, Any], OmegaConf.to_container(config))
            refuse_endless(written)
            return written, OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except RecursionError:
        problem = "a `defaults` list or a ${...} leads back to itself"
    except OmegaConfBaseException as error:
        key = str(error.full_key).partition("[")[0]
        where, problem = sources.origin(key), f"{error.full_key}: {str(error).splitlines()[0]}"
        if key == "cluster.setup":
            problem += r". Write a variable of the shell as $NAME or \${NAME}."
    except (HydraException, ValueError) as error:
        if isinstance(error, InputError):
            raise
        problem = " ".join(str(error).partition("Config search path")[0].split())
    raise InputError(f"{where}: {problem.replace(CHOSEN, 'NAME')}")


def _within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")


def _holds(content: Any, key: str) -> bool:
    for part in key.split("."):
        if not isinstance(content, Mapping) or part not in content:
            return False
        content = content[part]
    return True
