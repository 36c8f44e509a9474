"""A workbook as the zip archive that it is: XML parts, and the links between them."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any, BinaryIO, Self
from urllib.parse import unquote
from xml.dom import minidom
from xml.dom.minidom import Element
from xml.parsers.expat import ExpatError

from isal import isal_zlib

from outfall.errors import SourceError
from outfall.formats.binary import translating_errors
from outfall.formats.xlsx.markup import DECLARATION, MAIN, add, child, children

_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_STRICT_LINKS = "http://purl.oclc.org/ooxml/officeDocument/relationships"
_CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_TYPES = "[Content_Types].xml"
# Parts other than sheets and their text are parsed whole.
_MAX_PART_BYTES = 32 * 2**20
_DAMAGE: tuple[Any, ...] = (
    *(zipfile.BadZipFile, zlib.error, isal_zlib.error, EOFError, RuntimeError),
    *(ExpatError, ValueError, LookupError),
)
_BLANK = {
    _TYPES: f'<Types xmlns="{_PACKAGE}/content-types"><Default Extension="rels" '
    'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    '<Default Extension="xml" ContentType="application/xml"/>'
    f'<Override PartName="/xl/workbook.xml" ContentType="{_CONTENT}.sheet.main+xml"/></Types>',
    "_rels/.rels": f'<Relationships xmlns="{_PACKAGE}/relationships"><Relationship Id="rId1" '
    f'Type="{_LINKS}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
    "xl/workbook.xml": f'<workbook xmlns="{MAIN}"><bookViews><workbookView/></bookViews>'
    "<sheets/></workbook>",
    "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{_PACKAGE}/relationships"/>',
}


@dataclass(frozen=True)
class Link:
    id: str
    # The last word of its type: worksheet, styles, drawing...
    kind: str
    part: str


@dataclass(frozen=True)
class Worksheet:
    name: str
    part: str
    # False for a sheet that is one chart.
    has_cells: bool = True
    hidden: bool = False


@dataclass(frozen=True)
class Content:
    """A part that is too large to hold."""

    size: int
    chunks: Callable[[], Iterable[bytes]]


class Package:
    """An existing workbook, or with no path a blank one. Nothing changes until `save`."""

    def __init__(self, path: Path | None, shown: str) -> None:
        self.shown, self._path = shown, path
        self._parsed: dict[str, Element] = {}
        # None marks a part as removed.
        self._changed: dict[str, Element | Content | None] = {}
        with self.reading():
            self._archive = zipfile.ZipFile(path or _blank_archive())
            self._entries = {entry.filename.lower(): entry for entry in self._archive.infolist()}
            self.main = self._main_part()
            self.sheets = list(self._sheets())
        self.namespace = self.xml(self.main).namespaceURI or MAIN
        self._link_namespace = _LINKS if self.namespace == MAIN else _STRICT_LINKS
        settings = child(self.xml(self.main), "workbookPr")
        self.counts_from_1904 = bool(
            settings and settings.getAttribute("date1904") in ("1", "true")
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def reading(self) -> AbstractContextManager[None]:
        return translating_errors(self._path or Path(), self.shown, "XLSX", *_DAMAGE)

    def find(self, name: str) -> Worksheet | None:
        """Excel tells no two sheets apart by case."""
        return next((sheet for sheet in self.sheets if sheet.name.lower() == name.lower()), None)

    def has(self, part: str) -> bool:
        return part.lower() in self._entries

    def mentions(self, part: str, pattern: re.Pattern[bytes]) -> bool:
        """For a pattern that matches only short pieces."""
        with self.reading(), self.open(part) as file:
            chunk = b""
            while more := file.read(2**20):
                if pattern.search(chunk := chunk[-200:] + more):
                    return True
        return False

    def size(self, part: str) -> int:
        return self._entry(part).file_size

    def open(self, part: str) -> IO[bytes]:
        entry = self._entry(part)
        file = self._archive.open(entry)
        if entry.compress_type == zipfile.ZIP_DEFLATED:
            # Twice as fast as zlib. Should zipfile rename this, it goes on with its own.
            vars(file)["_decompressor"] = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
        return file

    def _entry(self, part: str) -> zipfile.ZipInfo:
        if part.lower() not in self._entries:
            raise ValueError(f"its part {part} is missing")
        return self._entries[part.lower()]

    def xml(self, part: str) -> Element:
        """The root of a small part, only to be read."""
        if part not in self._parsed:
            with self.reading(), self.open(part) as file:
                content = file.read(_MAX_PART_BYTES + 1)
                if len(content) > _MAX_PART_BYTES or b"<!DOCTYPE" in content:
                    raise NotImplementedError(f"{part} is over 32 MB, or declares entities")
                self._parsed[part] = _parse(content)
        return self._parsed[part]

    def links(self, part: str) -> list[Link]:
        if not self.has(_links_part(part)):
            return []
        return [_link(part, element) for element in children(self.xml(_links_part(part)))]

    def linked(self, kind: str) -> str | None:
        """The workbook's one part of this kind."""
        return next((link.part for link in self.links(self.main) if link.kind == kind), None)

    def put(self, part: str, content: Element | Content | None) -> None:
        self._changed[part] = content

    def content(self, part: str) -> Element | Content | None:
        """As it will be saved."""
        return self._changed[part] if part in self._changed else self._as_it_is(part)

    def add_part(self, kind: str, content: str | None = None) -> Link:
        """Make room for a new part of the workbook."""
        folder, links = posixpath.dirname(self.main), self.links(self.main)
        stem = "worksheets/sheet" if kind == "worksheet" else kind
        taken = {*self._entries, *self._changed}
        taken |= {link.part for link in links} | {link.id for link in links}
        names = (f"{stem}{number or ''}.xml" for number in count(kind == "worksheet"))
        name = next(name for name in names if posixpath.join(folder, name) not in taken)
        id = next(f"rId{number}" for number in count(1) if f"rId{number}" not in taken)
        link = Link(id, kind, posixpath.join(folder, name))
        type = f"{self._link_namespace}/{kind}"
        add(self.editing(_links_part(self.main)), "Relationship", Id=id, Type=type, Target=name)
        content_type = f"{_CONTENT}.{kind}+xml"
        add(self.editing(_TYPES), "Override", PartName=f"/{link.part}", ContentType=content_type)
        if content:
            self._parsed[link.part] = self._changed[link.part] = _parse(content.encode())
        return link

    def add_sheet(self, name: str) -> Worksheet:
        link, sheets = self.add_part("worksheet"), child(self.editing(self.main), "sheets")
        assert sheets
        numbers = [int(other.getAttribute("sheetId")) for other in children(sheets)]
        element = add(sheets, "sheet", name=name, sheetId=max(numbers, default=0) + 1)
        element.setAttribute("xmlns:r", self._link_namespace)
        element.setAttribute("r:id", link.id)
        self.sheets.append(Worksheet(name, link.part))
        return self.sheets[-1]

    def unlink(self, part: str) -> None:
        self.put(_links_part(part), None)

    def forget_calculations(self) -> None:
        """Have Excel calculate formulas again on opening, as their inputs have changed."""
        workbook = self.editing(self.main)
        later = (node for node in children(workbook) if node.localName not in _BEFORE_CALCULATION)
        settings = child(workbook, "calcPr") or add(workbook, "calcPr", next(later, None))
        settings.setAttribute("fullCalcOnLoad", "1")
        # Excel calls a workbook damaged if this list names a formula that is gone.
        if chain := self.linked("calcChain"):
            self.put(chain, None)
            for root in (self.editing(_TYPES), self.editing(_links_part(self.main))):
                for element in list(children(root)):
                    named = element.getAttribute("PartName") or element.getAttribute("Target")
                    if posixpath.basename(named) == posixpath.basename(chain):
                        root.removeChild(element)

    def save(self, file: BinaryIO) -> None:
        changed = {part.lower(): content for part, content in self._changed.items()}
        names = {name.lower(): name for name in [*self._changed, *self._archive.namelist()]}
        # The lowest level takes a third of the time, for a file a quarter larger.
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            # Writing a sheet can add styles, and shows which shared text is in use.
            last = [(self.linked(kind) or "").lower() for kind in ("sharedStrings", "styles")]
            keys = dict.fromkeys([*self._entries, *changed])
            for key in sorted(keys, key=lambda key: key in last):
                content = changed[key] if key in changed else self._as_it_is(key)
                if isinstance(content, Element):
                    archive.writestr(names[key], DECLARATION + content.toxml())
                elif content:
                    large = content.size > zipfile.ZIP64_LIMIT * 0.9
                    with archive.open(names[key], "w", force_zip64=large) as entry:
                        entry.writelines(content.chunks())

    def _as_it_is(self, part: str) -> Content:
        def chunks() -> Iterator[bytes]:
            with self.reading(), self.open(part) as file:
                yield from iter(lambda: file.read(2**20), b"")

        return Content(self.size(part), chunks)

    def editing(self, part: str) -> Element:
        """The root of a small part, which will be saved as it is then."""
        self.put(part, self.xml(part))
        return self.xml(part)

    def _main_part(self) -> str:
        main = next((link.part for link in self.links("") if link.kind == "officeDocument"), "")
        if not main.endswith(".xml") or self.xml(main).localName != "workbook":
            raise SourceError(
                f"{self.shown} is a zip archive, but not an XLSX workbook. Save it as .xlsx."
            )
        return main

    def _sheets(self) -> Iterator[Worksheet]:
        links = {link.id: link for link in self.links(self.main)}
        for sheet in children(child(self.xml(self.main), "sheets")):
            id = next(value for key, value in sheet.attributes.items() if key.endswith(":id"))
            link = links[id]
            hidden = sheet.getAttribute("state") not in ("", "visible")
            yield Worksheet(sheet.getAttribute("name"), link.part, link.kind == "worksheet", hidden)


_BEFORE_CALCULATION = {
    *("fileVersion", "fileSharing", "workbookPr", "AlternateContent", "revisionPtr"),
    *("workbookProtection", "bookViews", "sheets", "functionGroups", "externalReferences"),
    "definedNames",
}


def _parse(content: bytes) -> Element:
    root = minidom.parseString(content).documentElement
    assert root
    return root


def _blank_archive() -> BinaryIO:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for part, content in _BLANK.items():
            archive.writestr(part, DECLARATION + content)
    return file


def _links_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def _link(source: str, element: Element) -> Link:
    target = unquote(element.getAttribute("Target"))
    part = posixpath.normpath(posixpath.join("/", posixpath.dirname(source), target)).lstrip("/")
    return Link(element.getAttribute("Id"), element.getAttribute("Type").rpartition("/")[2], part)
