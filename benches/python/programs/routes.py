"""Searches a road map: breadth first, by Dijkstra's method, and for its cheapest spanning tree."""

import heapq
import math
import random
from collections import defaultdict, deque

type Town = tuple[int, int]

SIDE = 50


class RoadMap:
    def __init__(self) -> None:
        self.roads: defaultdict[Town, list[tuple[Town, int]]] = defaultdict(list)

    def connect(self, one: Town, other: Town, length: int) -> None:
        self.roads[one].append((other, length))
        self.roads[other].append((one, length))

    def hops_from(self, start: Town) -> dict[Town, int]:
        hops = {start: 0}
        queue = deque([start])
        while queue:
            town = queue.popleft()
            for neighbour, _ in self.roads[town]:
                if neighbour not in hops:
                    hops[neighbour] = hops[town] + 1
                    queue.append(neighbour)
        return hops

    def shortest_route(self, start: Town, goal: Town) -> list[Town]:
        distances = {start: 0}
        previous: dict[Town, Town] = {}
        frontier = [(0, start)]
        while frontier:
            distance, town = heapq.heappop(frontier)
            if town == goal:
                break
            if distance > distances[town]:
                continue
            for neighbour, length in self.roads[town]:
                candidate = distance + length
                if candidate < distances.get(neighbour, math.inf):
                    distances[neighbour] = candidate
                    previous[neighbour] = town
                    heapq.heappush(frontier, (candidate, neighbour))
        route = [goal]
        while route[-1] in previous:
            route.append(previous[route[-1]])
        return route[::-1]

    def spanning_length(self) -> int:
        parents = {town: town for town in self.roads}

        def find(town: Town) -> Town:
            while parents[town] != town:
                parents[town] = parents[parents[town]]
                town = parents[town]
            return town

        edges = [
            (length, town, neighbour)
            for town, roads in self.roads.items()
            for neighbour, length in roads
            if town < neighbour
        ]
        total = 0
        for length, town, neighbour in sorted(edges, key=lambda edge: edge[0]):
            one, other = find(town), find(neighbour)
            if one != other:
                parents[one] = other
                total += length
        return total


def run() -> object:
    chance = random.Random(3)
    road_map = RoadMap()
    for x in range(SIDE):
        for y in range(SIDE):
            for neighbour in (x + 1, y), (x, y + 1):
                if max(neighbour) < SIDE and chance.random() < 0.9:
                    road_map.connect((x, y), neighbour, chance.randint(1, 20))
    routes = [road_map.shortest_route((0, y), (SIDE - 1, SIDE - 1 - y)) for y in range(0, SIDE, 10)]
    return routes, max(road_map.hops_from((0, 0)).values()), road_map.spanning_length()
