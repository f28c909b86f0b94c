"""English numbers as they are said: amounts, years, dates, times, money and measures."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import regex
from num2words import num2words

# A longer run of digits is a code, and is read digit by digit.
MAX_UNGROUPED_DIGITS, MAX_GROUPED_DIGITS = 8, 18
YEARS = range(1100, 2100)

MONTHS = {
    "Jan": "January", "Feb": "February", "Mar": "March", "Apr": "April", "May": "May",
    "Jun": "June", "Jul": "July", "Aug": "August", "Sep": "September", "Oct": "October",
    "Nov": "November", "Dec": "December",
}  # fmt: skip
# The singular and the plural, of each currency and then of its hundredth.
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen"),
    "₹": ("rupee", "rupees"),
    "₽": ("ruble", "rubles"),
    "₩": ("won", "won"),
    "¢": ("cent", "cents"),
}
_SCALES = {
    "k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion",
    "bn": "billion", "tn": "trillion",
}  # fmt: skip
# The plural adds an s to the first word that is marked with one.
_UNITS = {
    "mg": "milligram(s)", "kg": "kilogram(s)", "lb": "pound(s)", "lbs": "pound(s)",
    "oz": "ounce(s)", "ml": "milliliter(s)", "mL": "milliliter(s)", "mm": "millimeter(s)",
    "cm": "centimeter(s)", "km": "kilometer(s)", "mph": "mile(s) per hour",
    "km/h": "kilometer(s) per hour", "ms": "millisecond(s)", "min": "minute(s)", "hr": "hour(s)",
    "hrs": "hour(s)", "kW": "kilowatt(s)", "MW": "megawatt(s)", "GW": "gigawatt(s)",
    "kWh": "kilowatt hour(s)", "MB": "megabyte(s)", "GB": "gigabyte(s)", "TB": "terabyte(s)",
    "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz",
    "bps": "basis point(s)", "°C": "degree(s) Celsius", "°F": "degree(s) Fahrenheit",
    "°": "degree(s)",
}  # fmt: skip

_NUMBER = r"(?:(?<!\d)\d{1,3}(?:,\d{2,3}){0,5},\d{3}(?!\d)|(?<!\d)\d++)(?:\.\d++)?"
_SIGN = f"[{''.join(_CURRENCIES)}]"
_SCALE = rf"(?i: ?(?:thousand|million|billion|trillion|mn|bn|tn)|{'|'.join(_SCALES)})\b"
_MONTH = "(?:Sept|{})".format("|".join([*MONTHS.values(), *MONTHS]))
_MONEY = (
    rf"(?P<sign>{_SIGN}) ?(?:(?P<low>{_NUMBER})(?:[-–]| to (?={_SIGN})){_SIGN}?)?"
    rf"(?P<amount>{_NUMBER}|\.\d++)(?P<scale>{_SCALE})?"
)
_MONEY_SIGN_LAST = rf"(?P<amount>{_NUMBER}) ?(?P<sign>{_SIGN})(?! ?\d)"
_MEASURE = rf"(?P<count>{_NUMBER}) ?(?P<unit>{'|'.join(_UNITS)})(?![\w/])"
_DATE = rf"\b(?P<month>{_MONTH})\.? (?P<day>[0-2]?\d|3[01])(?:st|nd|rd|th)?\b(?![,.:]?\d|%)"
_TIME = r"(?<![\d:])(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d)(?!:?\d)"
_HALF_OF_DAY = r"(?<=\d) ?(?i:(?P<half>[ap])\.?m\b)"
_FRACTION = r"(?<![\d/.])(?:(?P<whole>\d{1,3})[- ])?(?P<top>\d\d?)/(?P<bottom>\d\d?)(?!/?\d)"
_NUMBERED = r"(?:\bNo\. ?|#)(?=\d)"

# Each of these may have blanks inside, and must be said as a whole.
PHRASE = regex.compile(
    "|".join([_MONEY, _MONEY_SIGN_LAST, _MEASURE, _DATE, _HALF_OF_DAY, _FRACTION, _NUMBERED])
)

_Match = re.Match[str]


@dataclass(frozen=True)
class Numbers:
    """With `says_and`, 105 is "one hundred and five". The WSJ transcripts leave "and" out."""

    says_and: bool = True

    def say(self, text: str) -> str:
        """`text` with words for all its digits. Other marks may remain."""
        text = re.sub("[¼-¾⅐-⅞]", _written_out_fraction, text)
        rules: list[tuple[str, str | Callable[[_Match], str]]] = [
            (r"^[(\[]?[-−](?=\W?\d)", "minus "),
            (_NUMBERED, " number "),
            (r"(?<![\d-])(?:\d-)?\d{3}-(?:\d{3}-\d{4}|\d{3}[1-9])(?![\d-])", self._code),
            (r"(?<!\d)(\d{4})-(0[1-9]|1[0-2])-([0-2]\d|3[01])(?!\d)", _month_day_year),
            (_MONEY, self._money),
            (_MONEY_SIGN_LAST, self._money),
            (_DATE, self._date),
            (r"(?<=\d):00(?= ?(?i:[ap]\.?m\b))", ""),
            (_HALF_OF_DAY, r" \g<half>.m. "),
            (_TIME, self._time),
            (_FRACTION, self._fraction),
            (r"(?<=[\d%])[-–](?=\d)", " to "),
            (_MEASURE, self._measure),
            (rf"({_NUMBER})[x×](?![^\W\d])", r"\1 times "),
            (r"(?<![\d.])([\d,]{0,11}\d)(?i:st|nd|rd|th)\b", self._ordinal),
            (r"(?<![\d.,])((?:\d\d)?\d0)'?s\b", self._decade),
            (rf"(?:{_NUMBER}(?:\.\d++)*|(?<![\w.])\.\d++)(?P<suffix>'s\b|%)?", self._number),
        ]
        for pattern, replacement in rules:
            text = re.sub(pattern, replacement, text)
        return text

    def amount(self, written: str) -> str:
        """Digits with any commas and decimal points, not taken for a year."""
        whole, *decimals = written.split(".")
        digits = whole.replace(",", "")
        most = MAX_GROUPED_DIGITS if "," in whole else MAX_UNGROUPED_DIGITS
        is_code = len(digits) > most or not digits or int(digits[0]) == 0
        parts = [self._digits(digits) if is_code else self._words(digits)]
        if len(decimals) > 1 or "".join(decimals) != "00":
            parts += map(self._digits, decimals)
        return " point ".join(parts)

    def _words(self, digits: str, kind: str = "cardinal") -> str:
        words = num2words(int(digits), to=kind).replace(",", "").replace("-", " ")
        return words if self.says_and else words.replace(" and ", " ")

    def _digits(self, digits: str) -> str:
        return " ".join(self._words(digit) for digit in digits)

    def _code(self, found: _Match) -> str:
        return f" {self._digits(found[0].replace('-', ''))} "

    def _number(self, found: _Match) -> str:
        suffix = found["suffix"] or ""
        written = found[0].removesuffix(suffix)
        if suffix == "%":
            return f" {self.amount(written)} percent "
        is_year = len(written) == 4 and written.isdecimal() and int(written) in YEARS
        return f" {self._words(written, 'year') if is_year else self.amount(written)}{suffix} "

    def _ordinal(self, found: _Match) -> str:
        return f" {self._words(found[1].replace(',', ''), 'ordinal')} "

    def _decade(self, found: _Match) -> str:
        return f" {re.sub('y$', 'ie', self._words(found[1], 'year'))}s "

    def _date(self, found: _Match) -> str:
        return f" {MONTHS[found['month'][:3]]} {self._words(found['day'], 'ordinal')} "

    def _time(self, found: _Match) -> str:
        minute = int(found["minute"])
        past = ("oh " if minute < 10 else "") + self._words(found["minute"])
        return " {} {} ".format(self._words(found["hour"]), past if minute else "o'clock")

    def _fraction(self, found: _Match) -> str:
        top, bottom = int(found["top"]), int(found["bottom"])
        if not 0 < top < bottom or not (bottom <= 10 or bottom in (16, 32, 64)):
            return found[0]
        part = {2: "half", 4: "quarter"}.get(bottom) or self._words(found["bottom"], "ordinal")
        whole = f"{self._words(found['whole'])} and" if found["whole"] else ""
        count = "a" if whole and top == 1 and bottom != 8 else self._words(found["top"])
        return f" {whole} {count} {part}{'s' if top > 1 else ''} "

    def _measure(self, found: _Match) -> str:
        unit = _UNITS[found["unit"]].replace("(s)", "" if found["count"] == "1" else "s")
        return f" {self.amount(found['count'])} {unit} "

    def _money(self, found: _Match) -> str:
        one, many, *hundredth = _CURRENCIES[found["sign"]]
        low, scale = found.groupdict().get("low"), found.groupdict().get("scale")
        if low or scale:
            amounts = " to ".join(self.amount(each) for each in (low, found["amount"]) if each)
            scale = (scale or "").strip().lower()
            return f" {amounts} {_SCALES.get(scale, scale)} {many} "
        whole, _, cents = found["amount"].partition(".")
        if len(cents) != 2 or cents == "00" or not hundredth:
            return f" {self._counted(found['amount'], one, many)} "
        parts = [self._counted(whole, one, many)] if whole.strip("0") else []
        return f" {' and '.join([*parts, self._counted(cents.lstrip('0'), *hundredth)])} "

    def _counted(self, written: str, one: str, many: str) -> str:
        amount = self.amount(written)
        return f"{amount} {one if amount == 'one' else many}"


def _written_out_fraction(found: _Match) -> str:
    return " " + unicodedata.normalize("NFKC", found[0]).replace("⁄", "/")


def _month_day_year(found: _Match) -> str:
    return f"{list(MONTHS)[int(found[2]) - 1]} {found[3]} {found[1]}"
