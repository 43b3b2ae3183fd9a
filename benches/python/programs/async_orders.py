"""Takes orders through a pipeline of asyncio tasks, with queues, a lock and a semaphore."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

PRODUCTS = 40
WORKERS = 4


@dataclass
class Order:
    number: int
    quantities: dict[int, int]
    total: int = 0


class Shop:
    def __init__(self) -> None:
        self.stock = dict.fromkeys(range(PRODUCTS), 200)
        self.prices: dict[int, int] = {}
        self.connections = asyncio.Semaphore(2)
        self.stock_lock = asyncio.Lock()

    async def price_of(self, product: int) -> int:
        if product not in self.prices:
            async with self.connections:
                await asyncio.sleep(0)
                self.prices[product] = 199 + product * 37 % 500
        return self.prices[product]

    async def reserve(self, order: Order) -> bool:
        async with self.stock_lock:
            await asyncio.sleep(0)
            if any(self.stock[product] < count for product, count in order.quantities.items()):
                return False
            for product, count in order.quantities.items():
                self.stock[product] -= count
            return True


async def incoming(count: int) -> AsyncIterator[Order]:
    for number in range(count):
        lines = range(1, number % 4 + 2)
        yield Order(number, {(number * line + line) % PRODUCTS: line for line in lines})


async def fulfil(shop: Shop, orders: asyncio.Queue[Order], accepted: asyncio.Queue[Order]) -> None:
    while True:
        order = await orders.get()
        for product, count in order.quantities.items():
            order.total += count * await shop.price_of(product)
        if await shop.reserve(order):
            await accepted.put(order)
        orders.task_done()


async def bill(accepted: asyncio.Queue[Order], invoices: list[str]) -> None:
    while True:
        order = await accepted.get()
        invoices.append(f"#{order.number:05}: {order.total / 100:.2f}")
        accepted.task_done()


async def trade() -> list[str]:
    shop = Shop()
    orders: asyncio.Queue[Order] = asyncio.Queue(16)
    accepted: asyncio.Queue[Order] = asyncio.Queue(16)
    invoices: list[str] = []
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(fulfil(shop, orders, accepted)) for _ in range(WORKERS)]
        tasks.append(group.create_task(bill(accepted, invoices)))
        async for order in incoming(1500):
            await orders.put(order)
        await orders.join()
        await accepted.join()
        for task in tasks:
            task.cancel()
    return invoices


def run() -> object:
    return asyncio.run(trade())
