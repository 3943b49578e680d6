"""Telling ids from features, by name or by values."""

import re
from collections import Counter
from itertools import pairwise

from lamella.data.cells import fold, words
from lamella.data.encoders.table import MAX_CATEGORIES, MAX_ONE_HOT, Column, Kind
from lamella.data.tables.table import Table

_MIN_PEOPLE = 20
_ROWS_TO_LEARN_FROM = 10

BY_NAME = "its name marks it as an id"
DISTINCT_CODES = "its codes are mostly distinct, like ids"
LONG_NUMBERS = "it comes first and holds long, mostly distinct whole numbers, like ids"

MIN_IDS = 5
"""An id with fewer values than this is a category: too few groups to split by."""

_PERSON = "client|customer|individual|participant|patient|person|speaker|student|subject|user"
_ENTITY = (
    f"(?:{_PERSON}|account|case|cust|device|emp|employee|household|invoice|member|order|passenger|record|"
    "respondent|row|sample|serial|session)"
)
_NUMBERED = "(?:acct|booking|claim|contract|kunden|loan|phone|policy|ticket|transaction)"
_ID_NAME = re.compile(
    rf"(?:.* )?(?:id|identifier|pid|uid|uuid|guid|mrn|ssn|iban)|id .*|unnamed 0|rownames?|"
    rf"(?:{_ENTITY}|{_NUMBERED}) ?(?:id|no|nr|nbr|num|number|nummer|ref)|{_ENTITY} ?(?:code|key)"
)
_KNOWN_ENTITY = re.compile(
    rf"\b(?:{_ENTITY}|{_NUMBERED})|^(?:id|identifier|uu?id|guid|iban|unnamed 0|rownames?)$"
)
_PERSON_NAME = re.compile(_PERSON)
_PERSON_IN_WORDS = re.compile(rf"(?:{_PERSON}|employee|member) ?name|(?:.* )?e ?mail(?: address)?")
_OF_PERSON = re.compile(rf"\b(?:{_PERSON}|cust|emp|employee|member|kunden|mrn|ssn|e ?mail)(?:\b|id|n[aoru])")
_LOOKUP = (
    "type|category|class|status|channel|method|reason|level|grade|disposition|brand|currency|language|gender|race|"
    "department|dept|position|role|country|region|state|city"
)
_TRADE = "store|shop|branch|outlet|warehouse|supplier|vendor|product|item|sku"
_LOOKUP_NAME = re.compile(rf"(?:.* )?(?:{_LOOKUP}|source) ?id")
_TRADE_NAME = re.compile(rf"(?:.* )?(?:{_TRADE}) ?id")
_COUNTER_NAME = re.compile("|index|idx|no|nr|s no|sr no|sl no")
_TELLING_NAME = re.compile("|".join(name.pattern for name in (_LOOKUP_NAME, _TRADE_NAME, _COUNTER_NAME)))
_QUANTITY_NAME = re.compile(
    r"\b(?:age|amount|area|date|day|depth|distance|dose|height|hour|income|length|minute|month|population|price|"
    r"quantity|revenue|salary|sales|score|size|speed|temp|temperature|week|weight|year)s?\b"
)
_SUFFIXED = re.compile(r"\s*\d+[a-zA-Z]?\s*")  # As 207 and 207a.
_TOKEN = re.compile(r"(?=.*[a-f])(?=.*\d)[-\da-f]{16,}|[^@\s]+@[^@\s]+\.\w+")  # A UUID, a hash or an address.


def named_as_id(name: str) -> bool:
    """Whether the name alone suggests an id."""
    return bool(_ID_NAME.fullmatch(words(name)) or _PERSON_NAME.fullmatch(words(name)))


def is_telling(name: str) -> bool:
    """Whether the name has any say in whether its column is an id."""
    return bool(named_as_id(name) or _TELLING_NAME.fullmatch(words(name)))


def named_as_quantity(name: str) -> bool:
    """Whether the name says that whole numbers measure something, however like ids they look."""
    return bool(_QUANTITY_NAME.search(words(name)))


def names_people(name: str) -> bool:
    """Whether an id with this name stands for people, whose rows are the most alike."""
    return bool(_OF_PERSON.search(words(name)))


def is_lookup(name: str, tally: Counter[str]) -> bool:
    """Whether a column named as an id holds the codes of categories, as `payment_type_id` does."""
    if _LOOKUP_NAME.fullmatch(words(name)) and 2 * len(tally) <= tally.total():
        return True
    return words(name).endswith(" id") and len(tally) < min(MIN_IDS, tally.total())


def is_trade(name: str, tally: Counter[str]) -> bool:
    """Whether these are the ids of shops or goods, which new rows will name again, each with rows to learn from."""
    return bool(_TRADE_NAME.fullmatch(words(name))) and _ROWS_TO_LEARN_FROM * len(tally) <= tally.total()


def is_person(name: str, tally: Counter[str]) -> bool:
    """Whether a column such as `patient` holds several people, who have several rows each."""
    return bool(_PERSON_NAME.fullmatch(words(name))) and MIN_IDS <= len(tally) <= tally.total() / 2


def repeat_enough(rows: int, values: int) -> bool:
    """Whether a column may be within the limit on categories. So many rows repeat rows²/2k times among k values."""
    return rows - values >= rows**2 // (4 * MAX_CATEGORIES)


def may_recur(column: Column, tally: Counter[str]) -> bool:
    """Whether what looks like an id may be a category, as a machine's number or a postcode is, and no person's."""
    repeats = tally.total() >= len(tally) + MIN_IDS and repeat_enough(tally.total(), len(tally))
    if column.reason not in (BY_NAME, DISTINCT_CODES) or not repeats:
        return False
    private = names_people(column.name) or all(map(_TOKEN.fullmatch, map(fold, tally)))
    return not (column.reason == BY_NAME and (private or _KNOWN_ENTITY.search(words(column.name))))


def id_reason(table: Table, index: int, kind: Kind, tally: Counter[str], runs: bool) -> str:
    """Why a column is taken for an id, or nothing if it is not. runs: the rows are steps of sequences."""
    whole = kind == "number" and all(value.isdecimal() and len(value) < 40 for value in map(fold, tally))
    if (
        kind == "number"
        and not whole
        and all(map(_SUFFIXED.fullmatch, tally))
        and named_as_id(table.names[index])
    ):
        kind = "category"
    measured = index in table.measured | table.shortened
    if (
        kind == "empty"
        or index in table.heading.categorical
        or (kind == "number" and not whole and not measured)
    ):
        return ""
    total, name = tally.total(), table.names[index]
    if _ID_NAME.fullmatch(words(name)) and (len(tally) >= MIN_IDS or len(tally) == total > 1):
        return BY_NAME
    values = [fold(text) for text in tally]
    coded = all(re.search(r"\d", value) and " " not in value for value in values)
    people = kind == "category" and len(values) >= _MIN_PEOPLE and _PERSON_IN_WORDS.fullmatch(words(name))
    whose = runs and _PERSON_NAME.fullmatch(words(name)) and (coded or len(values) >= _MIN_PEOPLE)
    if (people or whose) and (len(values) >= MIN_IDS or len(values) == total > 1):
        return BY_NAME
    if kind == "category" and len(values) >= MIN_IDS and all(map(_TOKEN.fullmatch, values)):
        return "it holds hashes or addresses, like ids"
    if total < 20 or kind == "date" or measured:
        return ""
    if kind == "category":
        distinct = 2 * len(values) > total or len(values) > MAX_ONE_HOT
        return DISTINCT_CODES if coded and distinct else ""
    if named_as_quantity(name):
        return ""
    numbers = [int(value) for value in values]
    unnamed = _COUNTER_NAME.fullmatch(words(name)) or (
        table.heading.header and index == 0 and (name == "column 0" or table.heading.indexed)
    )
    if len(table.names) > 2 and len(numbers) == total and (unnamed or _counts(numbers, first=index == 0)):
        return "it counts the rows"
    # Under a header, only numbers as long as an account's are not taken at their word.
    long = min(numbers) >= 10_000 if not table.heading.header else _alike(numbers)
    unrounded = sum(number % 10 == 0 for number in numbers) < 0.3 * len(numbers)
    if index == 0 and len(values) > 0.8 * total and long and unrounded:
        return LONG_NUMBERS
    return ""


def _counts(numbers: list[int], first: bool) -> bool:
    """Whether distinct numbers count up; in a `first` column, also with some rows removed or all shuffled."""
    if min(numbers) > 1 and max(numbers) <= 2200:  # Years or ages.
        return False
    steps = [b - a for a, b in pairwise(sorted(numbers) if first else numbers)]
    return steps.count(1) >= (0.6 if first else 1) * len(steps)


def _alike(numbers: list[int]) -> bool:
    """Whether all have one number of digits, seven or more, and are no seconds or milliseconds since 1970."""
    low, high = str(min(numbers)), str(max(numbers))
    return len(low) == len(high) >= 7 and not (len(low) in (10, 13) and high[0] == "1")
