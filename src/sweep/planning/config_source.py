"""Serves our files to Hydra, read by our own YAML rules and with no need of a package header."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from sweep.core.errors import InputError
from sweep.core.resources import bundled
from sweep.planning import search
from sweep.planning.hydra_block import drop_hydra_block
from sweep.planning.yaml_file import read_yaml

# Hydra knows the experiment by this name, since its real one may be any path.
CHOSEN = "_chosen_"
_SECTIONS = ("workloads", "params", "cases", "gates", "chains", "cluster", "measure")


@dataclass
class Served:
    """One composition's experiment, and the files read for it, each as it stands in the config."""

    experiment: Path | None = None
    files: dict[Path, dict[str, Any]] = field(default_factory=dict)


class SweepSource(ConfigSource):
    served: ClassVar[Served] = Served()  # Hydra makes the instances, so they share this.

    @staticmethod
    def scheme() -> str:
        return "sweep"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", *search.GROUPS)

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if config_path not in search.GROUPS or results_filter is ObjectType.GROUP:
            return []
        return [*search.options(config_path)]

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path is not None, "Hydra asks is_config first"
        group = config_path.partition("/")[0]
        content = read_yaml(path, as_text=group == "cluster")
        if group in search.GROUPS:
            drop_hydra_block(path, content)
        is_section = group in ("cluster", "measure")
        if is_section and set(content) - {"defaults"} == {group}:
            content |= content.pop(group) or {}  # written for the global package
        if group == "experiment":
            _choose_groups(content)
            _refuse_lists(path, content)
        if group in search.GROUPS:
            self.served.files[path] = {group: content} if is_section else content
        else:
            _choose_default_cluster(content)
        try:
            config = OmegaConf.create(content)
        except OmegaConfBaseException as error:
            raise InputError(f"{path}: {error.full_key}: {str(error).splitlines()[0]}") from error
        header = {"package": "_global_" if group == "experiment" else None}
        return ConfigResult(self.provider, self.full_path(), config, header)

    def _file(self, config_path: str) -> Path | None:
        group, _, name = config_path.removesuffix(".yaml").partition("/")
        if not name:
            return bundled("configs") / "config.yaml" if group == "config" else None
        if name == CHOSEN:
            return self.served.experiment
        return search.options(group).get(name) if group in search.GROUPS else None


class SweepSearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("sweep", "sweep://")


def serve(experiment: Path | None) -> Served:
    """Readies Hydra for one composition."""
    Plugins.instance().register(SweepSource)
    Plugins.instance().register(SweepSearchPath)
    SweepSource.served = Served(experiment)
    return SweepSource.served


def _choose_groups(content: dict[str, Any]) -> None:
    """Lets an experiment say `cluster: gb200`, for what Hydra spells in a defaults list."""
    for group in ("cluster", "measure"):
        if isinstance(content.get(group), str):
            search.find(group, content[group])
            content["defaults"] = [
                *(content.get("defaults") or []),
                {f"override /{group}": content.pop(group)},
            ]


def _refuse_lists(path: Path, content: dict[str, Any]) -> None:
    """Hydra would fail to merge them, without naming the key."""
    for key in _SECTIONS:
        if isinstance(content.get(key), list):
            raise InputError(f"{path}: {key}: expected `name: value` pairs, not a list")


def _choose_default_cluster(content: dict[str, Any]) -> None:
    """SWEEP_CLUSTER replaces the default, which an experiment or an override may replace again."""
    if name := os.environ.get("SWEEP_CLUSTER"):
        try:
            search.find("cluster", name)
        except InputError as error:
            raise InputError(f"SWEEP_CLUSTER: {error}") from error
        content["defaults"][content["defaults"].index({"cluster": "auto"})] = {"cluster": name}
