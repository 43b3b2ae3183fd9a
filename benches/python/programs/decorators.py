"""Routes requests to handlers that are wrapped in decorators, as a web framework does."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import wraps

type Handler = Callable[..., str]

ROLES = {"ada": {"reader", "editor"}, "bob": {"reader"}, "eve": set()}


def counted(calls: Counter[str]) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def wrapper(*arguments: object, **keywords: object) -> str:
            calls[handler.__name__] += 1
            return handler(*arguments, **keywords)

        return wrapper

    return decorate


def requires(role: str) -> Callable[[Handler], Handler]:
    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def wrapper(*arguments: object, user: str, **keywords: object) -> str:
            if role not in ROLES[user]:
                return "forbidden"
            return handler(*arguments, user=user, **keywords)

        return wrapper

    return decorate


def tagged(handler: Handler) -> Handler:
    @wraps(handler)
    def wrapper(*arguments: object, **keywords: object) -> str:
        return f"<p>{handler(*arguments, **keywords)}</p>"

    return wrapper


def memoized[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    results: dict[tuple[Hashable, ...], Result] = {}

    @wraps(function)
    def wrapper(*arguments: Hashable) -> Result:
        if arguments not in results:
            results[arguments] = function(*arguments)
        return results[arguments]

    return wrapper


class Application:
    def __init__(self) -> None:
        self.handlers: dict[str, Handler] = {}
        self.calls: Counter[str] = Counter()

    def route(self, name: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.handlers[name] = counted(self.calls)(handler)
            return handler

        return register

    def __call__(self, path: str, **keywords: object) -> str:
        name, *parts = path.strip("/").split("/")
        return self.handlers[name](*map(int, parts), **keywords)


def make_application() -> Application:
    application = Application()
    edits = 0

    @memoized
    def ways_to_pay(amount: int, coins: tuple[int, ...]) -> int:
        if amount < 0 or not coins:
            return 0
        if amount == 0:
            return 1
        return ways_to_pay(amount - coins[0], coins) + ways_to_pay(amount, coins[1:])

    @application.route("change")
    @tagged
    def change(amount: int, *, user: str) -> str:
        return f"{user} can pay in {ways_to_pay(amount, (50, 20, 10, 5, 2))} ways"

    @application.route("article")
    @requires("reader")
    @tagged
    def article(number: int, page: int = 1, *, user: str) -> str:
        return f"article {number}, page {page}, for {user}"

    @application.route("edit")
    @requires("editor")
    def edit(number: int, *, user: str) -> str:
        nonlocal edits
        edits += 1
        return f"edit {edits} of {number} by {user}"

    return application


def run() -> object:
    application = make_application()
    users = list(ROLES)
    sent = 0
    for number in range(4000):
        paths = f"/change/{number % 400}", f"/article/{number}", "/article/7/2", f"/edit/{number}"
        for path in paths:
            sent += len(application(path, user=users[number % len(users)]))
    return sent, application.calls
