"""XML as a tree of local names, read so that a small file cannot become a large job."""

from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from biokey.errors import InvalidInk
from biokey.ink.limits import MAX_DEPTH, check_count


def parse(text: str) -> Element:
    builder, depth, count = TreeBuilder(), 0, 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > MAX_DEPTH:
            raise InvalidInk(f"the XML is nested more than {MAX_DEPTH} levels deep")
        check_count(count, "XML elements")
        builder.start(name.rpartition(":")[2] if ":" in name else name, attributes)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(name.rpartition(":")[2] if ":" in name else name)

    def doctype(name: str, system: str | None, public: str | None, declares: int) -> None:
        if declares:
            entity()

    def entity(*_: object) -> NoReturn:
        raise InvalidInk("the XML has a DTD or entities of its own: entity expansion is refused")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler, parser.SkippedEntityHandler = doctype, entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise InvalidInk(f"line {error.lineno}: the XML is malformed ({problem})") from None
    return builder.close()
