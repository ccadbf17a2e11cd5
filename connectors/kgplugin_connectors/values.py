"""Values in the snapshot's one spelling (text and a datatype IRI), to and from Python."""

import json
import math
from collections.abc import Mapping
from datetime import date, datetime, time
from typing import Any

NAMESPACE = "urn:kgplugin:"
XSD = "http://www.w3.org/2001/XMLSchema#"
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDF_TYPE = RDF + "type"
STRING, LANGUAGE_STRING = XSD + "string", RDF + "langString"
BOOLEAN, INTEGER, DOUBLE, JSON = XSD + "boolean", XSD + "integer", XSD + "double", RDF + "JSON"

_INTEGERS = {
    XSD + name
    for name in (
        *("integer", "long", "int", "short", "byte"),
        *("unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte"),
        *("positiveInteger", "nonNegativeInteger", "negativeInteger", "nonPositiveInteger"),
    )
}
_FLOATS = {DOUBLE, XSD + "float", XSD + "decimal"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_NOT_FINITE = {"nan": "NaN", "inf": "INF", "-inf": "-INF"}
_TEMPORALS = {"Date": "date", "DateTime": "dateTime", "Time": "time", "Duration": "duration"}
_WKT = "http://www.opengis.net/ont/geosparql#wktLiteral"


def spell(value: Any) -> tuple[str, str]:
    """A property value, as the Neo4j driver gives it, as text and datatype."""
    match value:
        case str():
            return value, STRING
        case bool():
            return str(value).lower(), BOOLEAN
        case int():
            return str(value), INTEGER
        case float():
            return _NOT_FINITE.get(repr(value), repr(value)), DOUBLE
        case list():
            return json.dumps(_jsonable(value), ensure_ascii=False), JSON
        case bytes() | bytearray():
            return value.hex().upper(), XSD + "hexBinary"
        case date() | time():
            name = "date" if isinstance(value, date) else "time"
            return value.isoformat(), XSD + ("dateTime" if isinstance(value, datetime) else name)
    if temporal := _TEMPORALS.get(type(value).__name__):
        return value.iso_format(), XSD + temporal
    if hasattr(value, "srid"):
        return f"SRID={value.srid};POINT({' '.join(map(repr, value))})", _WKT
    return str(value), STRING


def spell_properties(properties: Mapping[str, Any]) -> str:
    """A relationship's properties as canonical JSON."""
    if not properties:
        return "{}"
    plain = {name: _jsonable(value) for name, value in properties.items()}
    return json.dumps(plain, ensure_ascii=False, sort_keys=True)


def _jsonable(value: Any) -> Any:
    if isinstance(value, list):
        return [_jsonable(item) for item in value]
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text, datatype = spell(value)
    return {"value": text, "datatype": datatype}


def family(datatype: str) -> str:
    return INTEGER if datatype in _INTEGERS else datatype


def plain(text: str, datatype: str) -> Any:
    """The JSON value that a literal stands for; its text where JSON has none."""
    try:
        if datatype in _INTEGERS:
            return int(text)
        if datatype in _FLOATS:
            return float(text) if math.isfinite(float(text)) else text
        if datatype == JSON:
            return json.loads(text)
    except ValueError:
        return text  # RDF allows a literal that does not fit its datatype
    return _BOOLEANS.get(text, text) if datatype == BOOLEAN else text
