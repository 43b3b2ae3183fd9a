"""Validates sign-up forms, of which many are wrong, with exceptions and context managers."""

import random
from collections import Counter
from types import TracebackType


class ValidationError(Exception):
    def __init__(self, code: str, value: object = None) -> None:
        super().__init__(f"{code}: {value!r}")
        self.code = code


class Field:
    def __init__(self, *, required: bool = True) -> None:
        self.required = required

    def clean(self, text: str) -> object:
        text = text.strip()
        if self.required and not text:
            raise ValidationError("blank")
        return text


class Integer(Field):
    def __init__(self, least: int, most: int, *, required: bool = True) -> None:
        super().__init__(required=required)
        self.least, self.most = least, most

    def clean(self, text: str) -> object:
        super().clean(text)
        try:
            number = int(text)
        except ValueError as error:
            raise ValidationError("not a number", text) from error
        if not self.least <= number <= self.most:
            raise ValidationError("out of range", number)
        return number


class Email(Field):
    def clean(self, text: str) -> object:
        try:
            user, domain = str(super().clean(text)).split("@")
        except ValueError:
            raise ValidationError("not an address", text) from None
        if "." not in domain:
            raise ValidationError("bad domain", domain)
        return f"{user}@{domain.lower()}"


class Collecting:
    """Notes a field's validation error, and lets the form go on."""

    def __init__(self, errors: dict[str, str], name: str) -> None:
        self.errors = errors
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if isinstance(error, ValidationError):
            self.errors[self.name] = error.code
            return True
        return False


class FormError(Exception):
    def __init__(self, errors: dict[str, str]) -> None:
        super().__init__(errors)
        self.errors = errors


SCHEMA = {
    "name": Field(),
    "email": Email(),
    "age": Integer(13, 120),
    "guests": Integer(0, 8, required=False),
}
ANSWERS = {
    "name": ["Ada", " Grace ", "Edsger", "Barbara", "Donald", " "],
    "email": ["ada@Example.org", "g@example.com", "e@example.net", "nobody", "root@here"],
    "age": ["36", "85", " 41", "19", "7", "forty"],
    "guests": ["0", "1", "2", "3", "12"],
}


def make_form(chance: random.Random) -> dict[str, str]:
    return {name: chance.choice(texts) for name, texts in ANSWERS.items() if chance.random() < 0.93}


FORMS = [make_form(random.Random(number)) for number in range(5000)]


def validate(form: dict[str, str]) -> dict[str, object]:
    cleaned = {}
    errors: dict[str, str] = {}
    for name, field in SCHEMA.items():
        with Collecting(errors, name):
            try:
                text = form[name]
            except KeyError:
                if field.required:
                    raise ValidationError("missing") from None
            else:
                cleaned[name] = field.clean(text)
    if errors:
        raise FormError(errors)
    return cleaned


def run() -> object:
    accepted = []
    tally: Counter[str] = Counter()
    for form in FORMS:
        try:
            accepted.append(validate(form))
        except FormError as error:
            for name, code in error.errors.items():
                tally[f"{name}: {code}"] += 1
        finally:
            tally["forms"] += 1
    return accepted, tally
