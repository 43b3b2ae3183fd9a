"""Packs bytes by back references and a Huffman code, unpacks them, and checks their sum."""

import heapq
import random
from collections import Counter

WINDOW = 255
SHORTEST_MATCH = 4
ESCAPE = 0

type Tree = int | tuple[Tree, Tree]


def make_data() -> bytes:
    chance = random.Random(21)
    sensors = [b"boiler", b"attic", b"cellar", b"garden"]
    return b"".join(
        b"%d,%s,%.1f\n" % (1000 + minute, chance.choice(sensors), chance.gauss(18, 3))
        for minute in range(1500)
    )


DATA = make_data()


def adler_sum(data: bytes) -> int:
    low, high = 1, 0
    for byte in data:
        low = (low + byte) % 65521
        high = (high + low) % 65521
    return high << 16 | low


def shorten(data: bytes) -> bytes:
    output = bytearray()
    latest: dict[bytes, int] = {}
    position = 0
    while position < len(data):
        prefix = data[position : position + SHORTEST_MATCH]
        earlier = latest.get(prefix)
        latest[prefix] = position
        if earlier is None or position - earlier > WINDOW:
            output.append(data[position])
            position += 1
            continue
        length, longest = 0, min(WINDOW, len(data) - position)
        while length < longest and data[earlier + length] == data[position + length]:
            length += 1
        output.extend((ESCAPE, position - earlier, length))
        position += length
    return bytes(output)


def lengthen(data: bytes) -> bytes:
    output = bytearray()
    stream = iter(data)
    for byte in stream:
        if byte == ESCAPE:
            distance, length = next(stream), next(stream)
            for _ in range(length):
                output.append(output[-distance])
        else:
            output.append(byte)
    return bytes(output)


def build_tree(data: bytes) -> Tree:
    heap: list[tuple[int, int, Tree]] = [(n, byte, byte) for byte, n in Counter(data).items()]
    heapq.heapify(heap)
    while len(heap) > 1:
        left_count, order, left = heapq.heappop(heap)
        right_count, _, right = heapq.heappop(heap)
        heapq.heappush(heap, (left_count + right_count, order, (left, right)))
    return heap[0][2]


def codes_of(tree: Tree, bits: int = 0, width: int = 0) -> dict[int, tuple[int, int]]:
    if isinstance(tree, int):
        return {tree: (bits, width)}
    return codes_of(tree[0], bits << 1, width + 1) | codes_of(tree[1], bits << 1 | 1, width + 1)


class BitWriter:
    def __init__(self) -> None:
        self.output = bytearray()
        self.pending = 0
        self.width = 0

    def write(self, bits: int, width: int) -> None:
        self.pending = self.pending << width | bits
        self.width += width
        while self.width >= 8:
            self.width -= 8
            self.output.append(self.pending >> self.width)
            self.pending &= (1 << self.width) - 1

    def finish(self) -> bytes:
        self.write(0, -self.width % 8)
        return bytes(self.output)


def unpack(packed: bytes, root: Tree, count: int) -> bytes:
    output = bytearray()
    position = 0
    while len(output) < count:
        node = root
        while not isinstance(node, int):
            node = node[packed[position >> 3] >> (7 - position % 8) & 1]
            position += 1
        output.append(node)
    return bytes(output)


def run() -> object:
    short = shorten(DATA)
    tree = build_tree(short)
    codes = codes_of(tree)
    writer = BitWriter()
    for byte in short:
        writer.write(*codes[byte])
    packed = writer.finish()
    restored = lengthen(unpack(packed, tree, len(short)))
    return len(packed), adler_sum(restored), restored == DATA
