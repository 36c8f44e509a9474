"""Finds connectors by their entry points, ours and third parties' alike."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.metadata import EntryPoint, distribution, entry_points
from typing import Any

from pydantic import create_model

from outfall.errors import SpecError
from outfall.spec.connector import Connector
from outfall.spec.fallback import FallbackConnector
from outfall.spec.mistakes import Mistake, unknown
from outfall.spec.options import TABLE, Options, TargetKind

GROUP = "outfall.connectors"
# Its entry points name a Destination, and declare nothing else.
DESTINATIONS_GROUP = "outfall.destinations"

SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9_-]*)(?:\+\w+){0,2}://")


@cache
def built_in() -> tuple[Connector, ...]:
    return tuple(map(_declared, distribution("outfall").entry_points.select(group=GROUP)))


def installed() -> tuple[Connector, ...]:
    """Every connector, ours first. This lists all installed packages, which can be slow."""
    return _installed(tuple(sys.path))


def has_loaded_plugins() -> bool:
    """Whether this process may have run another package's connector."""
    return _installed.cache_info().currsize > 0


@cache
def _installed(search_path: tuple[str, ...]) -> tuple[Connector, ...]:
    found = {connector.name: connector for connector in built_in()}
    points = entry_points()
    for group, declare in ((GROUP, _declared), (DESTINATIONS_GROUP, _BareDestination)):
        for point in points.select(group=group):
            if point.name not in found:
                found[point.name] = declare(point)
    return tuple(found.values())


def _declared(point: EntryPoint) -> Connector:
    try:
        declaration = point.load()
    except (ImportError, AttributeError) as error:
        problem = f"cannot be imported: {error}"
    else:
        if isinstance(declaration, type) and issubclass(declaration, Connector):
            return declaration(point.name)
        problem = "is not a subclass of Connector"
    raise SpecError(
        f"The connector {point.name} ({point.value}) {problem}. Fix or uninstall its package."
    )


class _BareDestination(Connector):
    """It gets every option that could suit its target, and judges them itself."""

    host_settings = ("account", "project", "bucket", "container")
    path_settings = ("dataset", "service_name")

    def __init__(self, point: EntryPoint) -> None:
        self.title, self.destination = point.name, point.value
        super().__init__(point.name)
        self.options = _combined_options(built_in())

    def kinds_of(self, path: str, format: str | None, has_name: bool) -> list[TargetKind]:
        return [TABLE if has_name else TargetKind(self.title, frozenset(self.options.model_fields))]


def _find(matches: Callable[[Connector], bool]) -> Connector | None:
    def ours_first() -> Iterator[Connector]:
        yield from built_in()
        yield from installed()

    return next(filter(matches, ours_first()), None)


def connector_for(name: str) -> Connector:
    """By its name, or one of its schemes."""
    if connector := _find(lambda each: name == each.name or name in each.schemes):
        return connector
    known = ", ".join(sorted(connector.name for connector in installed()))
    raise SpecError(f"No connector named {name} is installed. There are: {known}.")


def plain_files() -> Connector:
    """It has the paths and the targets that no other connector claims."""
    return next(connector for connector in built_in() if connector.is_local_storage)


def table_formats() -> dict[str, Connector]:
    """The connectors of tables that lie in a folder, by the option `format`."""
    return {connector.name: connector for connector in built_in() if connector.table_marker}


def connector_of_url(url: str) -> Connector | None:
    """None for a path, or a scheme that nothing handles."""
    scheme = scheme_of(url)
    return _find(lambda connector: scheme in connector.schemes) if scheme else None


def usual_name(word: str) -> str:
    word = word.lower()
    connector = _find(lambda each: word in (each.name, *each.schemes, *each.synonyms))
    return connector.schemes[0] if connector and word in connector.synonyms else word


def scheme_of(url: str) -> str | None:
    """`postgresql` for `postgres://` and `postgresql+psycopg://` alike; None for a path."""
    match = SCHEME.match(url)
    if not match:
        return None
    scheme = usual_name(match[1])
    if _find(lambda connector: scheme in connector.schemes):
        return scheme
    fallback = _find(lambda each: isinstance(each, FallbackConnector) and each.takes_over(scheme))
    return fallback.name if fallback else scheme


def scheme_of_file(path: str) -> str:
    ending = re.search(r"\.(\w+)$", path.lower())
    connector = _find(lambda each: ending[1] in each.endings) if ending else None
    return (connector or plain_files()).schemes[0]


def check_scheme(scheme: str) -> Connector:
    if connector := _find(lambda each: scheme in each.schemes):
        return connector
    known = [scheme for connector in installed() for scheme in connector.schemes]
    raise Mistake(
        f"{unknown('scheme', scheme, known)} For another database, install Outfall's extra "
        "`sqlalchemy` and the package that adds its SQLAlchemy dialect."
    )


def check_connection_type(written: str) -> str:
    name = usual_name(written)
    if not _find(lambda connector: connector.name == name and connector.is_connection_type):
        check_scheme(name)
    return name


def parse_options(written: Any) -> Options:
    """An action's options, before it is known which connector has its target."""
    if not isinstance(written, Mapping) or written.keys() <= Options.model_fields.keys():
        return Options.parse(written)
    model = _combined_options(built_in())
    return (model if written.keys() <= model.model_fields.keys() else all_options()).parse(written)


def all_options() -> type[Options]:
    """One model with the options of every installed connector."""
    return _combined_options(installed())


@cache
def _combined_options(connectors: Iterable[Connector]) -> type[Options]:
    models = dict.fromkeys(connector.options for connector in connectors)
    # A subclass has to stand before its base.
    bases = sorted(models, key=lambda model: -len(model.__mro__))
    return create_model("Options", __base__=tuple(bases), __doc__=Options.__doc__)
